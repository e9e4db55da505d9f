"""The parts of a blend, on tables whose truth is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from seqtab.data.encode.arrays import Rows
from seqtab.predict.blend.blend import Blend, Examples, FoldModels, calibration
from seqtab.predict.blend.losses import Loss
from seqtab.predict.blend.network import NormalScores, PerceptronFitter
from seqtab.predict.blend.trees import FEW_COLUMNS, TreeFitter
from seqtab.predict.fitting import network_inputs, split_by_user
from seqtab.predict.questions.fit import _earliest_cut_off

LOSSES = [Loss(name) for name in ("binary", "tweedie", "regression")]


def answers(loss, scores, rng):
    if loss.name == "binary":
        return 1.0 * (rng.random(len(scores)) < expit(scores))
    if loss.name == "tweedie":
        return 1.0 * rng.poisson(np.exp(scores))
    return scores + rng.normal(size=len(scores))


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss.name)
def test_attributions_add_up_to_the_score_and_go_to_the_columns_that_matter(loss):
    rng = np.random.default_rng(0)
    table, embeddings = np.split(rng.normal(size=(3000, 8)).astype(np.float32), [5], 1)
    table[::4, 3] = np.nan
    truth = table[:, 1] + np.isnan(table[:, 3]) - embeddings[:, 0] / 2
    y, columns = answers(loss, truth, rng), np.array([1, 3, 4])
    encoder = NormalScores.fit(table[:, columns], columns)
    inputs = network_inputs(encoder, table[:, columns], embeddings)
    trees = TreeFitter(table[:, 1:], np.arange(1, 5), y, loss, FEW_COLUMNS)
    networks, halves = PerceptronFitter(inputs, y, loss, 16, 1000), np.split(np.arange(3000), 2)
    models = [
        FoldModels([trees.fit(*rows, 0)], networks.fit(*rows, np.ones(inputs.shape[1]), 0))
        for rows in (halves[::-1], halves)
    ]
    blend = Blend(loss, encoder, embeddings.mean(0), models, np.array([0.3, 0.7]))
    examples, folds = Examples(table, embeddings), np.repeat([0, 1, -1], 1000)
    scores, attributions = blend.scores(examples, folds), blend.attributions(examples, folds)
    assert np.corrcoef(scores, truth)[0, 1] > 0.95
    for rest in np.split(scores - attributions.sum(1), 3):
        assert np.ptp(rest) < 1e-3
    sizes = dict(zip([*blend.used_columns, "embedding"], np.abs(attributions).mean(0), strict=True))
    assert min(sizes[1], sizes[3], sizes["embedding"]) > 2 * sizes[4] and 0 not in sizes


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss.name)
def test_calibration_finds_the_slope_and_the_shift(loss):
    rng = np.random.default_rng(0)
    scores = rng.normal(0.5, 1, 40_000)
    found = calibration(loss, scores, answers(loss, 0.7 * scores + 1, rng))
    assert found == pytest.approx((0.7, 1), abs=0.04)


@pytest.mark.parametrize(("changes_at", "earliest"), [(0, 0), (7, 8)])
def test_cut_offs_from_before_a_change_in_behaviour_are_left_out(changes_at, earliest):
    rng, loss = np.random.default_rng(0), Loss("binary")
    rows = Rows(np.tile(np.arange(500), 12), np.repeat(np.arange(12), 500))
    table = rng.normal(size=(6000, 4)).astype(np.float32)
    y = answers(loss, 2 * np.where(rows.moments >= changes_at, table[:, 0], table[:, 1]), rng)
    reader = SimpleNamespace(about=SimpleNamespace(horizon=1))
    data = SimpleNamespace(
        reader=reader, examples=Examples(table, table), y=y, rows=rows, loss=loss
    )
    trees = TreeFitter(table, np.arange(4), y, loss, FEW_COLUMNS)
    assert _earliest_cut_off(data, trees, split_by_user(rows.users, 3)) == earliest


def test_trees_of_amounts_learn_nothing_from_a_fold_of_zeros():
    table, rows = np.random.default_rng(0).normal(size=(200, 2)), np.split(np.arange(200), 2)
    fitter = TreeFitter(table, np.arange(2), np.repeat([0.0, 3], 100), Loss("tweedie"), FEW_COLUMNS)
    trees = fitter.fit(*rows, 0)
    assert np.ptp(trees.scores(table)) == 0 and trees.attributions(table).nnz == 0
