"""What fitting a blend takes, whether for a question or for a label."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seqtab.data.ragged import Ints
from seqtab.evaluate.threads import in_threads
from seqtab.predict.blend.blend import Blend, Examples
from seqtab.predict.blend.network import NormalScores
from seqtab.predict.predictor import ExplainedBlend, Predictor, predictor_files
from seqtab.predict.reader import FeatureReader
from seqtab.train.rng import uniform

_JUDGED_ROWS, _ROWS_AT_ONCE = 15_000, 2500


def network_inputs(encoder: NormalScores, values: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """Return the centred inputs on which a blend's networks are fitted."""
    return np.hstack([encoder(values), embeddings - embeddings.mean(0)], dtype=np.float32)


def emphasis_of(embeddings: np.ndarray, size: float) -> np.ndarray:
    """Return the factors that give an average dimension this standard deviation."""
    spread = np.sqrt(embeddings.var(0).sum() / max(1, embeddings.shape[1]))
    return np.full(embeddings.shape[1], size / max(spread, 1e-6))


def split_by_user(users: Ints, parts: int) -> Ints:
    """Assign each row to one of some parts of equal size, with all rows of a user together."""
    distinct, owners = np.unique(users, return_inverse=True)
    return (np.argsort(np.argsort(uniform(distinct))) % parts)[owners]


def explained(
    blend: Blend,
    reader: FeatureReader,
    examples_of: Callable[[Ints], Examples],
    y: np.ndarray,
    users: Ints,
    folds: Ints,
) -> ExplainedBlend:
    """Learn from the out-of-fold attributions of the training rows what may be a reason."""
    rows = np.sort(np.argsort(uniform(np.arange(len(y))))[:_JUDGED_ROWS])

    def judge(some: Ints) -> tuple[np.ndarray, ...]:
        examples, own = examples_of(some), folds[some]
        scores = blend.scores(examples, own)
        return blend.attributions(examples, own), reader.activity(examples.table), scores

    parts = in_threads(judge, np.array_split(rows, -(-len(rows) // _ROWS_AT_ONCE)), what="reasons")
    attributions, activity, scores = map(np.concatenate, zip(*parts, strict=True))
    explainer = reader.explainer(blend)
    found = explainer.fit((attributions, activity), scores, y[rows], users[rows], blend.loss)
    return ExplainedBlend(blend, found)


def write_predictors(predictors: Mapping[str, Predictor], out: Path) -> None:
    for name, content in predictor_files(predictors).items():
        (out / name).write_bytes(content)


def run_all(jobs: Sequence[Callable[[], Any]], what: str) -> list[Any]:
    """Run some functions side by side, and return their results in order."""
    return in_threads(lambda job: job(), jobs, what=what)
