"""A predictor: the blends that answer one question or label, and what explains their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load, save

from seqtab.data.model_folder import BLENDS, NETWORKS
from seqtab.predict.blend.blend import Blend, FoldModels
from seqtab.predict.blend.losses import Loss
from seqtab.predict.blend.network import NormalScores, Perceptron
from seqtab.predict.blend.trees import BoostedTrees
from seqtab.predict.reasons.explainer import ReasonStatistics
from seqtab.schemas.blends import PredictorInputs, SavedBlend, SavedPredictor, SavedPredictors


class ExplainedBlend(NamedTuple):
    blend: Blend
    statistics: ReasonStatistics


@dataclass(frozen=True)
class Predictor:
    inputs: PredictorInputs
    blends: Sequence[ExplainedBlend]  # one, or one for each class

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """Turn scores, [rows, blends], into probabilities or amounts."""
        values = self.blends[0].blend.loss.prediction(scores) * self.inputs.factor
        if self.inputs.classes:
            return values / values.sum(1, keepdims=True)
        return values.clip(min=0) if self.inputs.never_negative else values


def predictor_files(predictors: Mapping[str, Predictor]) -> dict[str, bytes]:
    """Return the content of the files that store predictors, by file name."""
    described, tensors = {}, dict[str, np.ndarray]()
    for index, (name, predictor) in enumerate(predictors.items()):
        blends = []
        for output, (blend, statistics) in enumerate(predictor.blends):
            parts: dict[str, Any] = {"encoder": blend.encoder, "reasons": statistics}
            parts |= {f"network.{fold}": models.network for fold, models in enumerate(blend.folds)}
            arrays = {
                f"{part}.{key}": x for part in parts for key, x in parts[part]._asdict().items()
            }
            for key, array in (arrays | {"centre": blend.centre}).items():
                tensors[f"{index}.{output}.{key}"] = np.ascontiguousarray(array)
            trees = [[each.saved for each in models.trees] for models in blend.folds]
            weights = blend.weights.tolist()
            blends.append(
                SavedBlend(loss=blend.loss.name, trees=trees, weights=weights, bias=blend.bias)
            )
        described[name] = SavedPredictor(inputs=predictor.inputs, blends=blends)
    text = SavedPredictors(predictors=described).model_dump_json()
    return {BLENDS: text.encode(), NETWORKS: save(tensors)}


def predictors_in(files: Mapping[str, bytes]) -> dict[str, Predictor]:
    """Read what `predictor_files` has returned."""
    described, tensors = SavedPredictors.model_validate_json(files[BLENDS]), load(files[NETWORKS])

    def blend_of(saved: SavedBlend, prefix: str) -> ExplainedBlend:
        def part(kind: Any, name: str) -> Any:
            return kind(*(tensors[f"{prefix}.{name}.{key}"] for key in kind._fields))

        folds = [
            FoldModels(list(map(BoostedTrees, trees)), part(Perceptron, f"network.{fold}"))
            for fold, trees in enumerate(saved.trees)
        ]
        encoder, centre = part(NormalScores, "encoder"), tensors[f"{prefix}.centre"]
        blend = Blend(Loss(saved.loss), encoder, centre, folds, np.array(saved.weights), saved.bias)
        return ExplainedBlend(blend, part(ReasonStatistics, "reasons"))

    return {
        name: Predictor(
            saved.inputs, [blend_of(each, f"{index}.{i}") for i, each in enumerate(saved.blends)]
        )
        for index, (name, saved) in enumerate(described.predictors.items())
    }
