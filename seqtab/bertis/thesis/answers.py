"""Implements the `Network` interface for the `bertis-thesis` model.

That model predicts one number, not a distribution. To make it comparable with `bertis`, the
nearest integer gets a probability of 1/3, and each step away from it halves that.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch

from seqtab.bertis.answering.predictor import Network, Parts
from seqtab.bertis.terms import term_records
from seqtab.bertis.thesis.network import ThesisBertis
from seqtab.bertis.thesis.views import Floats, features

_FARTHEST = 10**9  # keeps a log-probability finite
_LARGEST_LOG = 700.0


class ThesisNetwork(Network):
    model: ThesisBertis

    def __init__(self, model: ThesisBertis) -> None:
        self.model, self.recipe = model.eval(), model.recipe

    def _estimates(self, gaps: Sequence[Parts]) -> Floats:
        """Predict each gap. Its window is paired with the next, else the previous, else itself."""
        window = self.recipe.window
        values = np.zeros((len(gaps), 2 * window))
        masked = np.zeros(values.shape, bool)
        for row, (before, after) in enumerate(gaps):
            terms = [*before, 0, *after]
            start = len(before) // window * window
            if start > 0 and len(terms) <= start + window:
                start -= window
            shown = term_records(terms[start : start + 2 * window])["value"]
            values[row, : len(shown)] = shown
            masked[row, len(before) - start] = True
            if len(terms) <= window:  # training never shows a window of nothing but padding
                values[row, window:] = values[row, :window]
                masked[row, window:] = masked[row, :window]
        inputs = torch.from_numpy(features(values, masked, self.recipe))
        predicted = self.model.predict(inputs)[0].numpy()
        estimates = predicted[np.arange(len(gaps)), masked.argmax(1)]
        if self.recipe.log_targets:
            return np.sign(estimates) * np.expm1(np.abs(estimates).clip(max=_LARGEST_LOG))
        return estimates

    def _candidates(self, gaps: Sequence[Parts], k: int) -> list[list[tuple[int, float]]]:
        steps = [(n + 1) // 2 * (-1) ** (n + 1) for n in range(k)]  # 0, 1, -1, 2, ...
        return [
            [(round(x) + (step if x >= round(x) else -step), _log_prob(step)) for step in steps]
            for x in self._estimates(gaps).tolist()
        ]

    def _log_probs(
        self, gaps: Sequence[Parts], values: Sequence[Sequence[int]]
    ) -> list[list[float]]:
        estimates = zip(self._estimates(gaps).tolist(), values, strict=True)
        return [[_log_prob(int(value) - round(x)) for value in each] for x, each in estimates]

    def _follows(self, pairs: Sequence[Parts]) -> list[float]:
        window = self.recipe.window
        values = np.zeros((len(pairs), 2 * window))
        for row, (first, second) in zip(values, pairs, strict=True):
            seam = min(len(first), window)
            shown = term_records(first[-window:] + second[:window])["value"]
            row[window - seam : window - seam + len(shown)] = shown
        inputs = features(values, np.zeros(values.shape, bool), self.recipe)
        return self.model.predict(torch.from_numpy(inputs))[1].tolist()


def _log_prob(distance: int) -> float:
    return -math.log(3) - math.log(2) * min(abs(distance), _FARTHEST)
