"""A blend: a weighted sum of boosted trees and a network, fitted once for each fold of users."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from seqtab.data.ragged import Ints
from seqtab.predict.blend.losses import Loss
from seqtab.predict.blend.network import NormalScores, Perceptron
from seqtab.predict.blend.trees import BoostedTrees

# How firmly calibration keeps to a slope of 1 and no shift, so that a few rows cannot upset it.
_PRIOR = np.array([40.0, 2.0])


class Examples(NamedTuple):
    """What a blend reads of some rows."""

    table: np.ndarray  # [rows, columns] the feature table, with NaN
    embeddings: np.ndarray  # [rows, width]; the width may be 0

    def take(self, rows: Ints) -> "Examples":
        return Examples(self.table[rows], self.embeddings[rows])


class FoldModels(NamedTuple):
    """The models that were fitted without one fold of the users."""

    trees: Sequence[BoostedTrees]  # the first reads every kind of feature
    network: Perceptron


@dataclass(frozen=True)
class Blend:
    """Scores rows by the mean over its folds or, for a user of one fold, by that fold's models."""

    loss: Loss
    encoder: NormalScores
    centre: np.ndarray  # the mean embedding
    folds: Sequence[FoldModels]
    weights: np.ndarray  # of each of a fold's trees, and then of its network
    bias: float = 0

    def scores(self, examples: Examples, folds: Ints | None = None) -> np.ndarray:
        """Return each row's score. `folds` has each row's fold, or -1 if no model has seen it."""
        return self.parts(examples, folds) @ self.weights + self.bias

    def parts(self, examples: Examples, folds: Ints | None = None) -> np.ndarray:
        """Return [rows, models]: the score of each of the trees alone, and of the network."""
        parts = np.zeros((len(examples.table), len(self.weights)))
        for models, rows, share, table, inputs in self._by_fold(examples, folds):
            scores = [
                *(trees.scores(table) for trees in models.trees),
                models.network.scores(inputs),
            ]
            parts[rows] += share * np.stack(scores, 1)
        return parts

    def attributions(self, examples: Examples, folds: Ints | None = None) -> np.ndarray:
        """Return [rows, `used_columns` + 1]: how far each has moved the score from the usual one.

        The last column is the whole embedding.
        """
        used, origins = self.used_columns, self.encoder.origins
        result = np.zeros((len(examples.table), len(used) + 1), np.float32)
        of_inputs = np.zeros((len(result), len(origins) + len(self.centre)), np.float32)
        for models, rows, share, table, inputs in self._by_fold(examples, folds):
            for weight, trees in zip(self.weights, models.trees, strict=False):
                result[rows, :-1] += share * (weight * trees.attributions(table)[:, used]).toarray()
            of_inputs[rows] += share * self.weights[-1] * models.network.attributions(inputs)
        # A column that is often missing has two inputs, so each kind is added in turn.
        for part in np.split(np.arange(len(origins)), [len(self.encoder.columns)]):
            result[:, np.searchsorted(used, origins[part])] += of_inputs[:, part]
        result[:, -1] = of_inputs[:, len(origins) :].sum(1)
        return result

    @cached_property
    def used_columns(self) -> Ints:
        """The columns of the feature table that any model reads, in order."""
        of_trees = (trees.used_columns() for models in self.folds for trees in models.trees)
        return np.unique(np.concatenate([self.encoder.columns, *of_trees]))

    def calibrated(self, scores: np.ndarray, y: np.ndarray) -> Self:
        """Return the blend with the slope and shift that suit some of its out-of-fold scores."""
        slope, shift = calibration(self.loss, scores, y)
        return replace(self, weights=slope * self.weights, bias=slope * self.bias + shift)

    def _by_fold(
        self, examples: Examples, folds: Ints | None
    ) -> Iterator[tuple[FoldModels, Ints | slice, np.ndarray | float, np.ndarray, np.ndarray]]:
        """Yield each fold's models, the rows they score, their share, and those rows' data."""
        table, even = examples.table, 1 / len(self.folds)
        encoded = self.encoder(table.take(self.encoder.columns, 1))
        inputs = np.hstack([encoded, examples.embeddings - self.centre], dtype=np.float32)
        for fold, models in enumerate(self.folds):
            if folds is None:
                yield models, slice(None), even, table, inputs
            elif len(rows := np.flatnonzero((folds < 0) | (folds == fold))):
                share = np.where(folds[rows, None] < 0, even, 1.0)
                yield models, rows, share, table[rows], inputs[rows]


def calibration(loss: Loss, scores: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the slope and the shift of the scores that lower the loss the most."""
    y, offset, scale = loss.standardised(y)
    scores = (scores - offset) / scale
    middle = scores.mean()
    # The noisier amounts are, the less each row counts against the prior.
    noise = 1.0 if loss.name == "binary" else np.square(loss.slope(scores, y)).mean()

    def objective(change: np.ndarray) -> float:
        moved = scores + change[0] * (scores - middle) + change[1]
        return (loss.of(moved, y).sum() + noise * _PRIOR @ change**2 / 2) / len(y)

    steeper, shift = minimize(objective, np.zeros(2), bounds=[(-0.9, 2), (None, None)]).x
    return float(1 + steeper), float(scale * (shift - steeper * middle) - steeper * offset)
