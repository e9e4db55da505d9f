"""Picks the users to review, and lets the bot score learn from the verdicts on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from seqtab.bots.heuristics import Mask
from seqtab.bots.scoring import apply_event_limit, embedding_scores
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats

_PENALTY = 1.0  # of the squared weights, beside the mean loss of each of the two classes
_MOST_HUMANS = 2000
_SPREAD, _HALF_TRUSTED = 3.0, 3  # see `verdict_weights`
_HUMAN_VERDICTS = 0.25  # the most that judged humans weigh, beside the other humans
_RANDOM_EVERY = 5  # one user in so many is drawn at random


class Reviewed(NamedTuple):
    """Which users a reviewer has judged. Those who were drawn at random never train the score."""

    bots: Mask
    humans: Mask
    random: Mask

    @classmethod
    def nobody(cls, users: int) -> Self:
        return cls(*np.zeros((3, users), bool))

    def without(self, users: Mask) -> "Reviewed":
        return Reviewed(*(mask & ~users for mask in self))

    def refute(self, suspects: Mask) -> bool:
        """Tell whether the verdicts among `suspects` are mostly human, by at least two."""
        counted = suspects & ~self.random
        return bool((counted & self.humans).sum() >= (counted & self.bots).sum() + 2)


class Pick(NamedTuple):
    user: int
    at_random: bool


@dataclass(frozen=True)
class Picker:
    """Picks whom to review next: the highest score so far, and now and then anyone at all."""

    vectors: np.ndarray  # [users, width] standardised embeddings
    base: Floats  # [users] the scores before any verdict, and without the event limit
    of_clusters: Floats  # [users] the part of `base` that comes from the clusters
    known: Mask  # [users] the known humans
    events: Ints  # [users]
    event_limit: float

    def scores(self, reviewed: Reviewed) -> Floats:
        """Rank everyone again, by what the verdicts teach."""
        compared = np.flatnonzero((self.known | ~self.known.any()) & ~reviewed.random)
        added = verdict_weights(self.vectors, self.base, compared, reviewed)
        limit = np.inf if reviewed.refute(self.events > self.event_limit) else self.event_limit
        scores = self.base + embedding_scores(self.vectors, added, ())
        return apply_event_limit(scores, self.events, limit)

    def pick(self, scores: Floats, reviewed: Reviewed, wanted: Mask) -> Pick | None:
        """Pick one of the `wanted` users who has no verdict yet, if there is one."""
        judged = reviewed.bots | reviewed.humans
        waiting = wanted & ~judged
        if not waiting.any():
            return None
        due = judged.sum() + 1 >= _RANDOM_EVERY * (reviewed.random.sum() + 1)
        if due or not (waiting & ~self.known).any():
            return Pick(int(self._order[waiting[self._order].argmax()]), at_random=True)
        if judged.sum() % 2:
            # The highest scores are often lone oddities. Rare bots show sooner in whole clusters.
            scores = (
                scores
                - self.base
                + self.of_clusters * _spread(self.base) / _spread(self.of_clusters)
            )
        return Pick(int(np.where(waiting & ~self.known, scores, -np.inf).argmax()), at_random=False)

    @cached_property
    def _order(self) -> Ints:
        return np.random.default_rng(0).permutation(len(self.base))


def verdict_weights(
    vectors: np.ndarray, scores: Floats, humans: Ints, reviewed: Reviewed
) -> Floats:
    """Return the weights and the bias of a linear term that the verdicts add to `scores`.

    A regression tells the judged bots from the judged humans and from `humans`, which may be any
    users if none is known. The more bots there are, the more it outweighs the score so far: by up
    to `_SPREAD` times its standard deviation, and by half of that with `_HALF_TRUSTED` bots.
    """
    bots, judged = (np.flatnonzero(mask & ~reviewed.random) for mask in reviewed[:2])
    others = humans[~(reviewed.bots | reviewed.humans)[humans]]
    others = others[:: 1 + len(others) // _MOST_HUMANS]
    if not len(bots) or not len(others) + len(judged):
        return np.zeros(vectors.shape[1] + 1)
    share = _HUMAN_VERDICTS * len(judged) / (len(judged) + 10) if len(others) else 1
    groups = (bots, 1.0), (judged, share), (others, 1 - share)
    x = vectors[np.concatenate([rows for rows, _ in groups])]
    weights = np.concatenate(
        [np.full(len(rows), each / max(1, len(rows))) for rows, each in groups]
    )
    y = np.arange(len(x)) < len(bots)

    def objective(w: Floats) -> tuple[float, Floats]:
        logits = x @ w[:-1].astype(np.float32) + w[-1]
        slopes = weights * (expit(logits) - y)
        loss = weights @ (np.logaddexp(0, logits) - y * logits) + _PENALTY * w[:-1] @ w[:-1] / 2
        return loss, np.append(slopes.astype(np.float32) @ x + _PENALTY * w[:-1], slopes.sum())

    start = np.zeros(x.shape[1] + 1)
    direction = minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-5).x[:-1]
    some = slice(None, None, 1 + len(vectors) // 5000)
    added = vectors[some] @ direction.astype(np.float32)
    size = _SPREAD * len(bots) / (len(bots) + _HALF_TRUSTED) * _spread(scores)
    return np.append(direction, -added.mean()) * size / max(added.std(), 1e-9)


def _spread(scores: Floats) -> float:
    """Return a standard deviation that ignores the users over the event limit, who score 100."""
    low, high = np.quantile(scores[:: 1 + len(scores) // 5000], [0.16, 0.84])
    return max(float(high - low) / 2, 0.01)
