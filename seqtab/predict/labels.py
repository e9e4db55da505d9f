"""The stage that fits a blend for each of the user's own labels, on the label's own folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import logit

from seqtab.ads.features.horizons import horizons_of
from seqtab.data.outputs import read_embeddings
from seqtab.data.prepare.labels import Label, read_labels
from seqtab.data.prepare.samples import sample_of, true_shares
from seqtab.data.ragged import Ints
from seqtab.data.tables import Tables
from seqtab.evaluate.baselines.inputs import ModelInputs, model_inputs
from seqtab.evaluate.baselines.stage import trees_path
from seqtab.evaluate.folds import score
from seqtab.evaluate.linear import fit_linear
from seqtab.evaluate.threads import in_threads
from seqtab.predict.blend.blend import Blend, Examples, FoldModels
from seqtab.predict.blend.losses import Loss
from seqtab.predict.blend.network import NormalScores, Perceptron, PerceptronFitter
from seqtab.predict.blend.trees import MANY_COLUMNS, BoostedTrees, TreeFitter
from seqtab.predict.context import EncodedLog
from seqtab.predict.fitting import (
    emphasis_of,
    explained,
    network_inputs,
    split_by_user,
    write_predictors,
)
from seqtab.predict.predictor import Predictor
from seqtab.schemas.blends import PredictorInputs, SavedTrees
from seqtab.schemas.results.ads import BLEND_SCORES, BlendResult

# Of the baseline's trees, trees with random thresholds, and the network. They are fixed, because
# fitting them on the folds would flatter the cross-validated score.
_WEIGHTS = np.array([0.35, 0.2, 0.45])
_PROBE_SHARE = 0.3  # of the network's weight, what goes to a linear path from the embedding
_NETWORKS, _INNER_PARTS = 2, 6
_HIDDEN, _STEPS, _INPUT_DROPOUT = 96, 800, 0.2
_SCREENED_VALUES = 64
_USUAL_SIZE = 0.5  # of the statistics and the embedding, beside the screened value counts
_ROWS_AT_ONCE = 2500


def folds_path(folder: Path, label: int) -> Path:
    """Return the file with [2, users]: the rows of the labelled users, and their folds."""
    return folder / f"folds-{label}.npy"


def fit_labels(
    arrays: Path,
    trained: Path,
    embeddings: Path | None,
    tables: Tables,
    samples: Path,
    trees: Path,
    out: Path,
) -> None:
    """Write the predictors and their cross-validated scores.

    `trees` is the folder of the baseline. Labels with dates come without `embeddings`, and read
    only the part of the embedding that has not seen what followed them.
    """
    log, (ids, rows, _) = EncodedLog.open(arrays, trained), sample_of(arrays, samples)
    horizons, inputs, shares = (
        horizons_of(log.arrays),
        model_inputs(arrays, rows),
        true_shares(samples),
    )
    if embeddings:
        vectors = read_embeddings(embeddings, rows)
    else:
        chunks = log.in_chunks(log.arrays.final_rows(rows))
        vectors = np.concatenate([described.summary for _, described in chunks])
    predictors, scores = {}, {}
    for index, (name, label) in enumerate(read_labels(ids, tables.labels, tables.outcomes).items()):
        many = label.kind == "multiclass"
        reader = log.reader(
            PredictorInputs(
                classes=[output[len(name) + 1 :] for output in label.outputs] if many else [],
                horizons=horizons,
                reads="embedding" if embeddings else "summary",
                never_negative=label.numeric and bool(label.targets.min() >= 0),
            )
        )
        own = ModelInputs(inputs.statistics[label.rows], inputs.value_counts[label.rows])
        data, blends = LabelledRows(label, own, vectors[label.rows]), []
        held_out = np.empty(label.targets.shape)
        for output, y in enumerate(label.targets.T):
            files = (
                trees_path(trees, index, output, fold) for fold in range(label.folds.max() + 1)
            )
            # A sample holds more of a rare class, so correct the bias to the class's true share.
            share = shares.get(label.outputs[output])
            blend = data.fit(y, [BoostedTrees(SavedTrees.read(file)) for file in files])
            held_out[:, output] = data.scores(blend)
            found = explained(blend, reader, data.examples, y, data.users, label.folds)
            bias = float(logit(share) - logit(y.mean())) if share else 0.0
            blends.append(found._replace(blend=replace(blend, bias=bias)))
        predictors[name] = Predictor(reader.inputs, blends)
        scores[name] = score(predictors[name].predictions(held_out), label)
        if label.users is None:
            np.save(folds_path(out, index), np.stack([rows[label.rows], label.folds]))
    write_predictors(predictors, out)
    BlendResult(labels=scores).write(out / BLEND_SCORES)


@dataclass(frozen=True)
class LabelledRows:
    """The rows that have one label."""

    label: Label
    inputs: ModelInputs
    embeddings: np.ndarray

    @cached_property
    def users(self) -> Ints:
        return self.label.rows if self.label.users is None else self.label.users

    def examples(self, rows: Ints) -> Examples:
        statistics, counts = self.inputs
        return Examples(
            np.hstack([statistics[rows], counts[rows].toarray()]), self.embeddings[rows]
        )

    def scores(self, blend: Blend) -> np.ndarray:
        """Return every row's out-of-fold score."""
        folds = self.label.folds
        parts = np.array_split(np.arange(len(folds)), -(-len(folds) // _ROWS_AT_ONCE))
        return np.concatenate(
            in_threads(lambda some: blend.scores(self.examples(some), folds[some]), parts)
        )

    def fit(self, y: np.ndarray, baseline: list[BoostedTrees]) -> Blend:
        """Fit each fold's other models. Nothing that goes into them has seen its labels."""
        (statistics, counts), embeddings, label = self.inputs, self.embeddings, self.label
        width, loss = statistics.shape[1], Loss("regression" if label.numeric else "binary")
        training = [np.flatnonzero(label.folds != fold) for fold in range(len(baseline))]
        screened = [width + _screened(counts[rows], y[rows]) for rows in training]
        columns = np.concatenate([np.arange(width), np.unique(np.concatenate(screened))])
        values = np.hstack([statistics, counts[:, columns[width:] - width].toarray()])
        encoder = NormalScores.fit(values, columns)
        inputs = network_inputs(encoder, values, embeddings)
        networks = PerceptronFitter(inputs, y, loss, _HIDDEN, _STEPS, _INPUT_DROPOUT)

        def fit_fold(fold: int) -> FoldModels:
            rows, own = (
                training[fold],
                np.flatnonzero((columns < width) | np.isin(columns, screened[fold])),
            )
            parts = split_by_user(self.users[rows], _INNER_PARTS)
            fitter = TreeFitter(
                values[np.ix_(rows, own)], columns[own], y[rows], loss, MANY_COLUMNS
            )
            trees = fitter.fit(np.flatnonzero(parts > 0), np.flatnonzero(parts == 0), fold)
            sizes = np.where(
                encoder.origins < width, _USUAL_SIZE, np.isin(encoder.origins, screened[fold])
            )
            emphasis = np.append(sizes, emphasis_of(embeddings, _USUAL_SIZE))
            share = (1 - _PROBE_SHARE * bool(embeddings.size)) / _NETWORKS
            members = [
                (share, networks.fit(rows[parts != i], rows[parts == i], emphasis, seed=i))
                for i in range(_NETWORKS)
            ]
            if embeddings.size:
                members.append((_PROBE_SHARE, self._probe(inputs, rows, y)))
            return FoldModels([baseline[fold], trees], Perceptron.sum_of(members))

        models = in_threads(
            fit_fold, range(len(baseline)), values.nbytes, f"fits for {label.name!r}"
        )
        return Blend(loss, encoder, embeddings.mean(0), models, _WEIGHTS)

    def _probe(self, inputs: np.ndarray, rows: Ints, y: np.ndarray) -> Perceptron:
        """Fit a probe, as a network with no hidden unit."""
        start, label = inputs.shape[1] - self.embeddings.shape[1], self.label
        weights, bias = fit_linear(
            inputs[rows, start:], y[rows], label.numeric, label.users_of(rows)
        )
        nothing, linear = np.zeros(0, np.float32), np.pad(weights, (start, 0)).astype(np.float32)
        return Perceptron(
            nothing.reshape(len(linear), 0), nothing, nothing, linear, np.array([bias])
        )


def _screened(counts: sparse.csr_matrix, y: np.ndarray) -> Ints:
    """Return the value counts that correlate most with the label."""
    means, squares = (
        np.asarray(each.mean(0)).ravel() for each in (counts, counts.multiply(counts))
    )
    strengths = np.abs(counts.T @ (y - y.mean())) / (
        np.sqrt((squares - means**2).clip(min=0)) + 1e-3
    )
    return np.argsort(-strengths, kind="stable")[:_SCREENED_VALUES]
