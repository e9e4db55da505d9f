"""Fitting the bot score to known humans. Known bots are never read here.

The score estimates ln(share of known humans overall / their share among users like this one). With
the method `combined`, 60% of it comes from a logistic regression on the embedding, and 40% from the
user's clusters. `clusters` uses one clustering alone, and `rate limit` only the number of events.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from seqtab.bots.calibration import calibrate, humans_needed, uneven_humans_needed
from seqtab.bots.clusters import Clustering
from seqtab.bots.heuristics import ClusterScores, Mask, score_clusters
from seqtab.bots.scoring import apply_event_limit, embedding_scores
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats
from seqtab.evaluate.l2 import L2Regression

Method = Literal["combined", "clusters", "rate limit"]
MIN_TRAINING_HUMANS = 4
_LIMIT_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75)  # of the false-positive rate, for the event limit
_LINEAR_SHARE = 0.6
_PENALTY = 50.0
_AMPLE = 8  # times the smallest calibration set; further humans help more in training
_MAX_ROWS_PER_CLASS = 50_000


class BotScorer(NamedTuple):
    """The fitted parameters of the score."""

    clusters: list[ClusterScores]  # one for each clustering; a user gets their sum
    linear: Floats  # [width + 1] weights of the standardised embedding, then the bias
    event_limit: float  # users with more events outscore all others


class FittedScore(NamedTuple):
    scorer: BotScorer
    scores: Floats  # [users]
    calibration_set: Mask  # [users] the known humans that the scorer has not seen


@dataclass(frozen=True)
class BotDetector:
    """What is known of each user, from which `fit` makes a score and `thresholds` calibrates it."""

    vectors: np.ndarray  # [users, width] standardised embeddings
    clusterings: list[Clustering]
    heuristics: list[Floats]  # [clusters, heuristics] for each clustering
    rule_scores: list[Floats]  # [clusters] for each clustering, from `bots.rules`
    events: Ints  # [users]
    sizes: Ints  # [users] what each counts for in the false-positive rate: its events, or 1
    fpr: float
    seed: int

    def fit(self, humans: Mask, method: Method) -> FittedScore:
        """Split the known humans into a calibration set and a training set, and fit the score.

        Training humans score lower than unseen ones, so they would give too low a threshold.
        """
        shuffled = np.random.default_rng(self.seed).permutation(np.flatnonzero(humans))
        training = shuffled[self._calibration_size(len(shuffled)) :]
        no_linear = np.zeros(self.vectors.shape[1] + 1)
        if method == "rate limit":
            scorer = BotScorer([], no_linear, 0)
        elif method == "clusters" or len(training) < 2:
            scorer = BotScorer([self._score_clusters(0, training)], no_linear, np.inf)
        else:
            scorer = self._fit_combined(training)._replace(event_limit=self._best_limit(training))
        return FittedScore(scorer, self.scores(scorer), humans & ~self._mask(training))

    def thresholds(self, fitted: FittedScore, rates: list[float]) -> Floats:
        """Return the threshold for each false-positive rate. Scores above it are flagged."""
        return calibrate(fitted.scores, self.sizes, fitted.calibration_set, rates)

    def scores(self, scorer: BotScorer) -> Floats:
        pairs = zip(self.clusterings, scorer.clusters, strict=False)
        of_clusters = (table.scores[clustering.cluster] for clustering, table in pairs)
        scores = embedding_scores(self.vectors, scorer.linear, of_clusters)
        return apply_event_limit(scores, self.events, scorer.event_limit)

    def _calibration_size(self, humans: int) -> int:
        """Take a third to a half of the humans, or more if the rate cannot be kept with fewer."""
        ample = _AMPLE * uneven_humans_needed(self.fpr, self.sizes)
        needed = min(humans_needed(self.fpr), humans - MIN_TRAINING_HUMANS)
        return max(int(np.clip(ample, humans // 3, humans // 2)), needed)

    def _fit_combined(self, training: Ints) -> BotScorer:
        """Fit the cluster scores, and a regression of the training humans against all others."""
        count = len(self.clusterings)
        share = (1 - _LINEAR_SHARE) / count
        clusters = [self._score_clusters(i, training, share, 1 / count) for i in range(count)]
        known = self._mask(training)
        order = np.random.default_rng(self.seed).permutation(len(known))
        rows = np.concatenate([order[y[order]][:_MAX_ROWS_PER_CLASS] for y in (known, ~known)])
        # The overall log-odds minus the user's own are on the same scale as a cluster's score.
        overall = np.zeros(self.vectors.shape[1] + 1)
        overall[-1] = np.log(known[rows].sum() / (~known[rows]).sum())
        own = self._regression.solve(rows, known[rows].astype(float), False, _PENALTY, overall)
        return BotScorer(clusters, _LINEAR_SHARE * (overall - own), np.inf)

    @cached_property
    def _regression(self) -> L2Regression:
        return L2Regression(self.vectors)

    def _score_clusters(
        self, index: int, training: Ints, share: float = 1, rules_share: float = 1
    ) -> ClusterScores:
        cluster = self.clusterings[index].cluster
        scores, weights = score_clusters(self.heuristics[index], cluster, self._mask(training))
        return ClusterScores(share * scores + rules_share * self.rule_scores[index], weights)

    def _best_limit(self, training: Ints) -> float:
        """Choose the event limit that flags the most, by two-fold cross-validation.

        At the same false-positive rate, the score that flags more has caught more bots.
        """
        halves = training[::2], training[1::2]
        scores = [self.scores(self._fit_combined(half)) for half in halves]

        busiest = training[np.argsort(-self.events[training], kind="stable")]
        fprs = self.sizes[busiest].cumsum() / self.sizes[busiest].sum()
        shares = {np.inf: 0.0, 0.0: 1.0}  # each limit, and the share of the rate that it uses up
        for share in _LIMIT_SHARES:
            shares[float(self.events[busiest[np.searchsorted(fprs, share * self.fpr)]])] = share
        # A limit that uses more of the rate has to gain more than sampling noise would give it.
        noise = np.sqrt(self.fpr * np.square(np.diff(fprs, prepend=0)).sum())

        def gain(limit: float) -> float:
            flagged = [
                self._flagged_share(apply_event_limit(half_scores, self.events, limit), held_out)
                for half_scores, held_out in zip(scores, halves[::-1], strict=True)
            ]
            return float(np.mean(flagged) - noise * shares[limit])

        return max(shares, key=gain)

    def _flagged_share(self, scores: Floats, humans: Ints) -> float:
        """Return the share that is flagged, averaged over false-positive rates near `fpr`."""
        order = humans[np.argsort(-scores[humans], kind="stable")]
        fprs = self.sizes[order].cumsum() / self.sizes[order].sum()
        rates = np.minimum(self.fpr * np.linspace(0.5, 1.5, 9), 0.999)
        thresholds = scores[order[np.searchsorted(fprs, rates)]]
        return float(np.mean([np.average(scores > t, weights=self.sizes) for t in thresholds]))

    def _mask(self, users: Ints) -> Mask:
        mask = np.zeros(len(self.events), bool)
        mask[users] = True
        return mask
