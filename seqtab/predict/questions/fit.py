"""The stage that fits a blend for each question, on rows at earlier cut-offs."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from seqtab.data.ragged import Ints
from seqtab.evaluate.threads import in_threads
from seqtab.predict.blend.blend import Blend, FoldModels, calibration
from seqtab.predict.blend.network import NormalScores, PerceptronFitter
from seqtab.predict.blend.trees import FEW_COLUMNS, MANY_COLUMNS, TreeFitter
from seqtab.predict.fitting import (
    emphasis_of,
    explained,
    network_inputs,
    run_all,
    split_by_user,
    write_predictors,
)
from seqtab.predict.predictor import ExplainedBlend, Predictor
from seqtab.predict.questions.training_sets import TrainingSet, training_sets
from seqtab.schemas.results.questions import CUT_OFFS_USED

# Of the trees on all columns, the trees on the own history, and the network. Weights that were
# fitted, on held-out users or on the latest cut-off, did no better forward in time.
_WEIGHTS, _WEIGHTS_FOR_AMOUNTS = np.array([0.4, 0.2, 0.4]), np.full(3, 1 / 3)
_FOLDS = 3
_HIDDEN, _STEPS, _EMBEDDING_SIZE = 64, 600, 0.3
_QUICK_RATE = 0.25


def fit_questions(arrays: Path, trained: Path, plan: Path, out: Path) -> None:
    """Write the predictors, and how many cut-offs each was trained on."""
    predictors, used = {}, {}
    for name, data in training_sets(arrays, trained, plan):
        blend, used[name] = fit_blend(data)
        predictors[name] = Predictor(data.reader.inputs, [blend])
        del data  # or it would stay in memory while the next question's rows are described
    write_predictors(predictors, out)
    (out / CUT_OFFS_USED).write_text(json.dumps(used), encoding="utf-8")


def fit_blend(data: TrainingSet) -> tuple[ExplainedBlend, int]:
    """Return the calibrated blend, and the number of cut-offs that it was fitted on."""
    (table, embeddings), y, loss = data.examples, data.y, data.loss
    encoder = NormalScores.fit(table[:, data.for_network], data.for_network)
    every, own, inputs = run_all(
        [
            partial(TreeFitter, table, np.arange(table.shape[1]), y, loss, MANY_COLUMNS),
            partial(TreeFitter, table[:, data.own], data.own, y, loss, FEW_COLUMNS),
            partial(network_inputs, encoder, table.take(data.for_network, 1), embeddings),
        ],
        "tables",
    )
    folds, moments = split_by_user(data.rows.users, _FOLDS), data.rows.moments
    kept = moments >= _earliest_cut_off(data, every, folds)
    emphasis = np.append(np.ones(len(encoder.origins)), emphasis_of(embeddings, _EMBEDDING_SIZE))
    network = partial(PerceptronFitter(inputs, y, loss, _HIDDEN, _STEPS).fit, emphasis=emphasis)
    jobs = [
        partial(fit, *(np.flatnonzero(kept & part) for part in (folds != i, folds == i)), seed=i)
        for fit in (every.fit, network, own.fit)  # the slowest first
        for i in range(_FOLDS)
    ]
    fitted = run_all(jobs, "fits")
    by_fold = (fitted[i::_FOLDS] for i in range(_FOLDS))
    models = [FoldModels([wide, narrow], perceptron) for wide, perceptron, narrow in by_fold]
    weights = _WEIGHTS if loss.name == "binary" else _WEIGHTS_FOR_AMOUNTS
    blend = Blend(loss, encoder, embeddings.mean(0), models, weights)
    latest = np.flatnonzero(moments == moments.max())
    scores = blend.scores(data.examples.take(latest), folds[latest])
    blend, rows = blend.calibrated(scores, y[latest]), np.flatnonzero(kept)
    found = explained(
        blend,
        data.reader,
        lambda some: data.examples.take(rows[some]),
        y[rows],
        data.rows.users[rows],
        folds[rows],
    )
    return found, len(np.unique(moments[rows]))


def _earliest_cut_off(data: TrainingSet, trees: TreeFitter, folds: Ints) -> int:
    """Choose how far back to train, by predicting the latest cut-off from those before it.

    All cut-offs are kept, unless the latest one or the latest third clearly predict better.
    """
    assert data.reader.about
    moments, loss, horizon = data.rows.moments, data.loss, data.reader.about.horizon
    cut_offs = np.unique(moments)[::-1]
    known = cut_offs[cut_offs <= cut_offs[0] - horizon]  # their horizons end by the latest
    if len(known) < 2:
        return cut_offs[-1]
    latest = np.flatnonzero(moments == cut_offs[0])
    table, y = data.examples.table[latest], data.y[latest]

    def losses(count: int) -> np.ndarray:
        kept = (moments <= known[0]) & (moments >= known[count - 1])
        rows, held_out = (np.flatnonzero(kept & part) for part in (folds > 0, folds == 0))
        if min(len(rows), len(held_out)) < 2:
            return np.full(len(y), np.nan)
        scores = trees.fit(rows, held_out, 0, learning_rate=_QUICK_RATE).scores(table)
        slope, shift = calibration(loss, scores, y)
        return loss.of(slope * scores + shift, y)

    # From a number of the known cut-offs to the like number of all.
    choices = {-(-len(known) // 3): -(-len(cut_offs) // 3), 1: 1}
    of_all, *of_fewer = in_threads(losses, [len(known), *choices], what="trial fits")
    gains = of_all - np.array(of_fewer)
    clear = np.nan_to_num(gains.mean(1) - 2 * gains.std(1) / len(y) ** 0.5)
    return cut_offs[[*choices.values()][clear.argmax()] - 1 if clear.max() > 0 else -1]
