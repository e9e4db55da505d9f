"""The loss of each kind of answer, and the link between a model's score and its prediction."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from seqtab.schemas.blends import LossName

_LARGEST_LOG = 60.0


class Loss(NamedTuple):
    """Log loss for a probability, squared error for a number, and else Tweedie's with power 1.5.

    The last suits counts and amounts, which are often 0. Its score is a logarithm, so it never
    predicts a negative amount.
    """

    name: LossName

    def of(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return each row's loss, up to a term that the scores do not change."""
        if self.name == "binary":
            return np.logaddexp(0, scores) - y * scores
        if self.name == "tweedie":
            root = self.prediction(scores / 2)
            return 2 * y / root + 2 * root
        return np.square(scores - y) / 2

    def slope(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the derivative of each row's loss by its score."""
        if self.name == "tweedie":
            root = self.prediction(scores / 2)
            return root - y / root
        return self.prediction(scores) - y

    def prediction(self, scores: np.ndarray) -> np.ndarray:
        if self.name == "tweedie":
            return np.exp(scores.clip(-_LARGEST_LOG / 2, _LARGEST_LOG))
        return expit(scores) if self.name == "binary" else scores

    def standardised(self, y: np.ndarray) -> tuple[np.ndarray, float, float]:
        """Return targets of an ordinary size, with the offset and scale that a score then needs."""
        if self.name == "tweedie":
            mean = float(y.mean()) or 1.0
            return y / mean, float(np.log(mean)), 1.0
        if self.name == "regression":
            mean, spread = float(y.mean()), float(y.std()) or 1.0
            return (y - mean) / spread, mean, spread
        return y, 0.0, 1.0

    def start(self, y: np.ndarray) -> float:
        """Return the best constant score for standardised targets. It is finite for one class."""
        return float(logit((y.sum() + 0.5) / (len(y) + 1))) if self.name == "binary" else 0.0
