"""The neural network of a blend: one hidden layer on the features and the embedding.

It is written in NumPy, because several are fitted at once in threads, which would share torch's
random numbers and so never give the same result twice.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, ndtr

from seqtab.data.ragged import Ints
from seqtab.predict.blend.losses import Loss

_NORMAL_KNOTS = np.linspace(-2.6, 2.6, 27)
_ROWS_FOR_KNOTS, _OFTEN_MISSING = 5000, 0.01
_LEARNING_RATE, _WEIGHT_DECAY, _DROPOUT, _AVERAGING = 2e-3, 0.05, 0.3, 0.97
_BETAS, _LARGEST_SLOPE = (0.9, 0.999), 20.0
_CHECK_EVERY, _PATIENCE, _CHECKED_ROWS = 25, 100, 6000


class NormalScores(NamedTuple):
    """Maps some columns of the feature table to a normal distribution, by their quantiles."""

    columns: Ints
    knots: np.ndarray  # [columns, knots]
    scores: np.ndarray  # [columns, knots], centred
    marked: Ints  # those of `columns` that get another input, for whether they are missing
    missing: np.ndarray  # [marked] how often they are

    @classmethod
    def fit(cls, values: np.ndarray, columns: Ints) -> Self:
        sample = values[:: 1 + len(values) // _ROWS_FOR_KNOTS]
        knots, scores = np.zeros((2, len(columns), len(_NORMAL_KNOTS)))
        for i, column in enumerate(sample.T):
            if len(known := column[np.isfinite(column)]):
                knots[i] = np.quantile(known, ndtr(_NORMAL_KNOTS), method="nearest")
                ties = np.unique(knots[i], return_inverse=True)[1]
                scores[i] = (np.bincount(ties, _NORMAL_KNOTS) / np.bincount(ties))[ties]
                scores[i] -= np.interp(known, knots[i], scores[i]).mean()
        missing = np.isnan(sample).mean(0)
        marked = np.flatnonzero((missing > _OFTEN_MISSING) & (missing < 1))
        return cls(columns, knots, scores, marked, missing[marked])

    @property
    def origins(self) -> Ints:
        """For each input of a network, the column of the feature table that it comes from."""
        return np.concatenate([self.columns, self.columns[self.marked]])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return a network's inputs. `values` has only this encoder's columns."""
        inputs = np.empty((len(self.columns) + len(self.marked), len(values)), np.float32)
        for i, column in enumerate(np.ascontiguousarray(values.T)):
            inputs[i] = np.interp(column, self.knots[i], self.scores[i])
        inputs[len(self.columns) :] = (np.isnan(values[:, self.marked]) - self.missing).T
        return np.nan_to_num(inputs, copy=False).T


class Perceptron(NamedTuple):
    """Its score is `silu(x @ inward + shift) @ outward + x @ linear + bias`."""

    inward: np.ndarray  # [inputs, hidden]
    shift: np.ndarray  # [hidden]
    outward: np.ndarray  # [hidden]
    linear: np.ndarray  # [inputs]
    bias: np.ndarray  # [1]

    def scores(self, x: np.ndarray) -> np.ndarray:
        return _silu(x @ self.inward + self.shift) @ self.outward + x @ self.linear + self.bias

    def attributions(self, x: np.ndarray) -> np.ndarray:
        """Return [rows, inputs]: how far each input has moved the score from that of all zeros.

        This is DeepLIFT's rescale rule, so a row's attributions add up to the whole difference.
        """
        moves = x @ self.inward
        moves[np.abs(moves) < 1e-4] = 1e-4
        slopes = (_silu(moves + self.shift) - _silu(self.shift)) / moves
        return x * ((slopes * self.outward) @ self.inward.T + self.linear)

    @classmethod
    def sum_of(cls, parts: Sequence[tuple[float, "Perceptron"]]) -> "Perceptron":
        """Return one wider network whose score is a weighted sum of these networks' scores."""
        return cls(
            np.hstack([each.inward for _, each in parts]),
            np.concatenate([each.shift for _, each in parts]),
            np.concatenate([weight * each.outward for weight, each in parts]),
            np.sum([weight * each.linear for weight, each in parts], 0),
            np.sum([weight * each.bias for weight, each in parts], 0),
        )


class PerceptronFitter(NamedTuple):
    """Fits networks on any rows of one table of centred inputs."""

    x: np.ndarray
    y: np.ndarray
    loss: Loss
    hidden: int
    steps: int
    input_dropout: float = 0

    def fit(self, rows: Ints, held_out: Ints, emphasis: np.ndarray, seed: int) -> Perceptron:
        """Train with AdamW, and keep the moving average of the weights that is best on `held_out`.

        Each input is multiplied by its `emphasis`, so those with a larger one are learned sooner.
        """
        rng, (y, offset, scale) = np.random.default_rng(seed), self.loss.standardised(self.y[rows])
        held_out = held_out[:: 1 + len(held_out) // _CHECKED_ROWS]
        used, emphasis = np.flatnonzero(emphasis), emphasis.astype(np.float32)
        checked = self.x[held_out][:, used] * emphasis[used]
        shapes = (len(used), self.hidden), (self.hidden,), (self.hidden,), (len(used),), (1,)
        bounds = np.cumsum([np.prod(shape) for shape in shapes])
        # The weights are views of flat arrays, so that the optimiser takes few calls.
        weights, gradient, momentum, variance = np.zeros((4, bounds[-1]), np.float32)

        def network_in(flat: np.ndarray) -> Perceptron:
            parts = zip(np.split(flat, bounds[:-1]), shapes, strict=True)
            return Perceptron(*(part.reshape(shape) for part, shape in parts))

        network, gradients = network_in(weights), network_in(gradient)
        network.inward[:] = rng.uniform(-0.3, 0.3, shapes[0]) / max(1, len(used)) ** 0.5
        network.outward[:] = rng.uniform(-1, 1, self.hidden) / self.hidden**0.5
        network.bias[:] = self.loss.start(y)
        average, best = weights.copy(), (np.inf, 0, weights.copy())
        size = min(256, max(32, len(rows) // 40))
        for step in range(1, self.steps + 1):
            batch = rng.integers(len(rows), size=size)
            x = self.x[rows[batch]]
            x = (x if len(used) == len(emphasis) else x.take(used, 1)) * emphasis[used]
            self._backpropagate(network, gradients, x, y[batch], rng)
            momentum += (1 - _BETAS[0]) * (gradient - momentum)
            variance += (1 - _BETAS[1]) * (gradient * gradient - variance)
            rate = _LEARNING_RATE * (1 - _BETAS[1] ** step) ** 0.5 / (1 - _BETAS[0] ** step)
            weights *= 1 - _LEARNING_RATE * _WEIGHT_DECAY
            weights -= rate * momentum / (np.sqrt(variance) + 1e-8)
            average += (1 - _AVERAGING) * (weights - average)
            if step % _CHECK_EVERY == 0:
                scores = offset + scale * network_in(average).scores(checked).astype(np.float64)
                if (loss := float(self.loss.of(scores, self.y[held_out]).sum())) < best[0]:
                    best = loss, step, average.copy()
                elif step >= best[1] + _PATIENCE:
                    break
        found, inward = network_in(best[2]), np.zeros((len(emphasis), self.hidden), np.float32)
        inward[used] = found.inward * emphasis[used, None]
        bias = offset + scale * found.bias.astype(np.float64)
        return Perceptron(inward, found.shift, scale * found.outward, 0 * emphasis, bias)

    def _backpropagate(
        self,
        network: Perceptron,
        gradients: Perceptron,
        x: np.ndarray,
        y: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Write the gradients of one batch's mean loss, with dropout, into `gradients`."""
        if self.input_dropout:
            x = x * _kept(rng, x.shape, self.input_dropout)
        before = x @ network.inward + network.shift  # [rows, hidden]
        gate, kept = expit(before), _kept(rng, before.shape, _DROPOUT)
        hidden = before * gate * kept
        slopes = self.loss.slope(hidden @ network.outward + network.bias, y)
        # One huge amount must not throw the weights off.
        slopes = (slopes.clip(-_LARGEST_SLOPE, _LARGEST_SLOPE) / len(y)).astype(np.float32)
        back = slopes[:, None] * network.outward * kept * gate * (1 + before * (1 - gate))
        gradients.inward[:], gradients.shift[:] = x.T @ back, back.sum(0)
        gradients.outward[:], gradients.bias[:] = slopes @ hidden, slopes.sum()


def _silu(x: np.ndarray) -> np.ndarray:
    return x * expit(x)


def _kept(rng: np.random.Generator, shape: tuple[int, ...], dropout: float) -> np.ndarray:
    """Return a dropout mask whose mean is 1."""
    dropped = round(256 * dropout)
    return (rng.integers(256, size=shape, dtype=np.uint8) >= dropped) * np.float32(
        256 / (256 - dropped)
    )
