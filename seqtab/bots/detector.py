"""Fitting the bot score to known humans. Known bots are never read here.

The score estimates ln(share of known humans overall / their share among users like this one). With
the method `combined`, 60% of it comes from a logistic regression on the embedding, and 40% from the
user's clusters. `clusters` uses one clustering alone, and `rate limit` only the number of events.
Without known humans, the score says how automated a user's behaviour looks.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from seqtab.bots.calibration import (
    calibrate,
    calibrate_at_random,
    humans_needed,
    uneven_humans_needed,
)
from seqtab.bots.clusters import Clustering
from seqtab.bots.heuristics import (
    UNFITTED_WEIGHTS,
    ClusterScores,
    Mask,
    cluster_means,
    score_clusters,
)
from seqtab.bots.learning import Reviewed, verdict_weights
from seqtab.bots.scoring import apply_event_limit, embedding_scores
from seqtab.bots.weights import HumanWeights, human_weights
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats
from seqtab.evaluate.l2 import L2Regression

Method = Literal["combined", "clusters", "rate limit"]
MIN_TRAINING_HUMANS = 4
_LIMIT_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75)  # of the false-positive rate, for the event limit
_LINEAR_SHARE = 0.6
_PENALTY = 50.0
_AMPLE = 8  # times the smallest calibration set; further humans help more in training
_CROSS_FITS = 5
_MAX_ROWS_PER_CLASS = 50_000


class BotScorer(NamedTuple):
    """The fitted parameters of the score."""

    clusters: list[ClusterScores]  # one for each clustering; a user gets their sum
    linear: Floats  # [width + 1] weights of the standardised embedding, then the bias
    event_limit: float  # users with more events outscore all others
    from_verdicts: Floats | None = None  # the part of `linear` that verdicts have added


class FittedScore(NamedTuple):
    scorer: BotScorer
    scores: Floats  # [users]
    calibration_set: Mask  # [users] the known humans that set the threshold
    held_out_scores: Floats  # [users] as `scores`, but for those from fits that have not seen them
    weights: HumanWeights | None  # None if the known humans are taken as they are
    random_humans: Mask  # [users] drawn at random and judged human; no fit has seen them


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
    # See `weights.activity_basis`. It is None if the known humans are representative.
    activity: Floats | None = None
    automation: Floats | None = None  # [users] the sum of the heuristics, for a lack of humans

    def fit(self, humans: Mask, method: Method, reviewed: Reviewed | None = None) -> FittedScore:
        """Fit the score, and hold known humans out of it to calibrate the threshold.

        Training humans score lower than unseen ones, so they would give too low a threshold.
        """
        reviewed = reviewed or Reviewed.nobody(len(humans))
        weights = self.weights(humans, method)
        shuffled = np.random.default_rng(self.seed).permutation(np.flatnonzero(humans))
        if weights:
            # Weights leave too few humans to spare any, so each calibrates in turn.
            parts = np.array_split(shuffled, min(_CROSS_FITS, len(shuffled)))
        else:
            parts = [shuffled[: self._calibration_size(len(shuffled))]]
        usable, each = (
            shuffled[~(reviewed.bots | reviewed.random)[shuffled]],
            weights and weights.each,
        )
        trainings = [usable[~np.isin(usable, part)] for part in parts]
        limit = 0 if method == "rate limit" else np.inf
        # A verdict on a known human must not let a fit see the humans that calibrate it.
        taught = reviewed.without(humans & reviewed.humans & ~reviewed.random)
        if method == "combined" and len(trainings[0]) >= 2:
            limit = self._best_limit(usable if weights else trainings[0], each)
            limit = np.inf if taught.refute(self.events > limit) else limit
        scorers = [self._fit_scorer(some, method, each, limit, taught) for some in trainings]
        scores = self.scores(scorer := _mean_of(scorers))
        held_out = scores.copy()
        for part, own in zip(parts, scorers, strict=True):
            held_out[part] = self.scores(own)[part]
        calibration_set = self._mask(np.concatenate(parts)) & ~reviewed.bots
        at_random = reviewed.humans & reviewed.random & (self.sizes > 0)
        return FittedScore(scorer, scores, calibration_set, held_out, weights, at_random)

    def thresholds(self, fitted: FittedScore, rates: list[float]) -> Floats:
        """Return the threshold for each false-positive rate. Scores above it are flagged."""
        _, _, known, scores, weights, at_random = fitted
        if not at_random.any():
            return calibrate(scores, self.sizes, known, rates, weights)
        weights = weights and weights._replace(each=np.where(at_random, 1, weights.each))
        together = calibrate(scores, self.sizes, known | at_random, rates, weights)
        return np.maximum(together, calibrate_at_random(scores, self.sizes, at_random, rates))

    def scores(self, scorer: BotScorer) -> Floats:
        pairs = zip(self.clusterings, scorer.clusters, strict=False)
        of_clusters = (table.scores[clustering.cluster] for clustering, table in pairs)
        scores = embedding_scores(self.vectors, scorer.linear, of_clusters)
        return apply_event_limit(scores, self.events, scorer.event_limit)

    def weights(self, humans: Mask, method: Method) -> HumanWeights | None:
        """Return how many humans each known one stands for. The paper's method has no weights."""
        if self.activity is None or method == "clusters" or not humans.any():
            return None
        return human_weights(self.activity, self.events, humans)

    def _calibration_size(self, humans: int) -> int:
        """Take a third to a half of the humans, or more if the rate cannot be kept with fewer."""
        ample = _AMPLE * uneven_humans_needed(self.fpr, self.sizes)
        needed = min(humans_needed(self.fpr), humans - MIN_TRAINING_HUMANS)
        return max(int(np.clip(ample, humans // 3, humans // 2)), needed)

    def _fit_scorer(
        self,
        training: Ints,
        method: Method,
        weights: Floats | None,
        limit: float,
        reviewed: Reviewed,
    ) -> BotScorer:
        no_linear = np.zeros(self.vectors.shape[1] + 1)
        if method == "rate limit":
            return BotScorer([], no_linear, limit)
        if not len(training):
            scorer, training = self._fit_without_humans(method), np.flatnonzero(~reviewed.random)
        elif method == "clusters":
            scorer = BotScorer([self._score_clusters(0, training, None)], no_linear, limit)
        else:
            scorer = self._fit_combined(training, weights)._replace(event_limit=limit)
        if method == "clusters":
            return scorer
        added = verdict_weights(self.vectors, self.scores(scorer), training, reviewed)
        return scorer._replace(linear=scorer.linear + added, from_verdicts=added)

    def _fit_without_humans(self, method: Method) -> BotScorer:
        """Score by the heuristics: their mean in each cluster, and their fit on the embedding."""
        assert self.automation is not None
        count, target = len(self.clusterings), self.automation
        linear, share = np.zeros(self.vectors.shape[1] + 1), 1.0
        if method == "combined":
            fitted = self._regression.solve(np.arange(len(target)), target, True, _PENALTY, linear)
            linear, share = _LINEAR_SHARE * fitted, 1 - _LINEAR_SHARE
        clusters = [
            ClusterScores(
                (share * np.nan_to_num(cluster_means(target[:, None], clustering)[:, 0]) + rules)
                / count,
                np.array(UNFITTED_WEIGHTS),
            )
            for clustering, rules in zip(self.clusterings, self.rule_scores, strict=True)
        ]
        return BotScorer(clusters, linear, np.inf)

    def _fit_combined(self, training: Ints, weights: Floats | None) -> BotScorer:
        """Fit the cluster scores, and a regression of the training humans against all others."""
        count = len(self.clusterings)
        share = (1 - _LINEAR_SHARE) / count
        clusters = [
            self._score_clusters(i, training, weights, share, 1 / count) for i in range(count)
        ]
        known = self._mask(training)
        order = np.random.default_rng(self.seed).permutation(len(known))
        rows = np.concatenate([order[y[order]][:_MAX_ROWS_PER_CLASS] for y in (known, ~known)])
        # Weighted humans stand for everyone, so they are set against everyone, themselves included.
        counts = np.ones(len(rows)) if weights is None else 1 + (known * weights)[rows]
        y = known[rows].astype(float) if weights is None else 1 - 1 / counts
        # The overall log-odds minus the user's own are on the same scale as a cluster's score.
        overall = np.zeros(self.vectors.shape[1] + 1)
        overall[-1] = np.log(counts @ y / (counts @ (1 - y)))
        own = self._regression.solve(rows, y, False, _PENALTY, overall, counts)
        return BotScorer(clusters, _LINEAR_SHARE * (overall - own), np.inf)

    @cached_property
    def _regression(self) -> L2Regression:
        return L2Regression(self.vectors)

    def _score_clusters(
        self,
        index: int,
        training: Ints,
        weights: Floats | None,
        share: float = 1,
        rules_share: float = 1,
    ) -> ClusterScores:
        cluster, humans = self.clusterings[index].cluster, self._mask(training)
        scores, slopes = score_clusters(self.heuristics[index], cluster, humans, weights)
        return ClusterScores(share * scores + rules_share * self.rule_scores[index], slopes)

    def _best_limit(self, training: Ints, weights: Floats | None) -> float:
        """Choose the event limit that flags the most, by two-fold cross-validation.

        At the same false-positive rate, the score that flags more has caught more bots.
        """
        halves = training[::2], training[1::2]
        scores = [self.scores(self._fit_combined(half, weights)) for half in halves]
        sizes = self.sizes if weights is None else self.sizes * weights

        busiest = training[np.argsort(-self.events[training], kind="stable")]
        fprs = sizes[busiest].cumsum() / sizes[busiest].sum()
        shares = {np.inf: 0.0, 0.0: 1.0}  # each limit, and the share of the rate that it uses up
        for share in _LIMIT_SHARES:
            shares[float(self.events[busiest[np.searchsorted(fprs, share * self.fpr)]])] = share
        # A limit that uses more of the rate has to gain more than sampling noise would give it.
        noise = np.sqrt(self.fpr * np.square(np.diff(fprs, prepend=0)).sum())

        def gain(limit: float) -> float:
            flagged = [
                self._flagged_share(
                    apply_event_limit(half_scores, self.events, limit), held_out, sizes
                )
                for half_scores, held_out in zip(scores, halves[::-1], strict=True)
            ]
            return float(np.mean(flagged) - noise * shares[limit])

        return max(shares, key=gain)

    def _flagged_share(self, scores: Floats, humans: Ints, sizes: np.ndarray) -> float:
        """Return the share that is flagged, averaged over false-positive rates near `fpr`."""
        order = humans[np.argsort(-scores[humans], kind="stable")]
        fprs = sizes[order].cumsum() / sizes[order].sum()
        rates = np.minimum(self.fpr * np.linspace(0.5, 1.5, 9), 0.999)
        thresholds = scores[order[np.searchsorted(fprs, rates)]]
        return float(np.mean([np.average(scores > t, weights=self.sizes) for t in thresholds]))

    def _mask(self, users: Ints) -> Mask:
        mask = np.zeros(len(self.events), bool)
        mask[users] = True
        return mask


def _mean_of(scorers: list[BotScorer]) -> BotScorer:
    """Return the scorer whose scores are the mean of these scorers' scores."""
    clusters = [
        ClusterScores(*(np.mean(arrays, 0) for arrays in zip(*fits, strict=True)))
        for fits in zip(*(scorer.clusters for scorer in scorers), strict=True)
    ]
    learned = [scorer.from_verdicts for scorer in scorers if scorer.from_verdicts is not None]
    linear = np.mean([scorer.linear for scorer in scorers], 0)
    return BotScorer(
        clusters, linear, scorers[0].event_limit, np.mean(learned, 0) if learned else None
    )
