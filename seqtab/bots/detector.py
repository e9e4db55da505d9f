"""From known humans to a score and a cut. Known bots are never shown here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from seqtab.bots.calibration import calibrate, humans_needed, uneven_humans_needed
from seqtab.bots.clusters import Clustering
from seqtab.bots.heuristics import ClusterRanking, Mask, rank_clusters
from seqtab.bots.scoring import summed, with_limit
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats

Method = Literal["combined", "clusters", "rate limit"]
# The shares of the false-positive rate that a limit on the number of events may get.
_LIMIT_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75)
_LINEAR_SHARE = 0.6
_INVERSE_STRENGTH = 0.02
_PLENTY = 8  # times the humans that a cut needs: more gain less there than in the ranking
_MOST_FITTED = 50_000


class Scorer(NamedTuple):
    rankings: list[ClusterRanking]  # each user gets the sum of its clusters' scores
    linear: Floats  # [width + 1] on the standardised embedding; the last is the bias
    limit: float  # users with more events come first, in the order of their events


class Rule(NamedTuple):
    scorer: Scorer
    scores: Floats  # [users]
    calibrating: Mask  # the humans that took no part in the scores


@dataclass(frozen=True)
class BotDetector:
    standard: np.ndarray  # [users, width]
    clusterings: list[Clustering]
    traits: list[Floats]  # for each clustering: [clusters, heuristics]
    opinions: list[Floats]  # for each clustering: [clusters] from the user's rules
    events: Ints  # [users]
    sizes: Ints  # [users] what each counts for: its events, or 1
    fpr: float
    seed: int

    def fit(self, humans: Mask, method: Method) -> Rule:
        """Some of the humans rank, and the others set the cut.

        Humans that did both would find themselves too human, and the cut too loose.
        """
        order = np.random.default_rng(self.seed).permutation(np.flatnonzero(humans))
        ranking = order[self._for_the_cut(len(order)) :]
        if method == "rate limit":
            scorer = Scorer([], self._nothing, 0)
        elif method == "clusters" or len(ranking) < 2:
            scorer = Scorer([self._ranked(0, ranking, 1)], self._nothing, np.inf)
        else:
            scorer = self._evidence(ranking)._replace(limit=self._best_limit(ranking))
        return Rule(scorer, self.scores(scorer), humans & ~self._marked(ranking))

    def cuts(self, rule: Rule, rates: list[float]) -> Floats:
        return calibrate(rule.scores, self.sizes, rule.calibrating, rates)

    def scores(self, scorer: Scorer) -> Floats:
        pairs = zip(self.clusterings, scorer.rankings, strict=False)
        of_clusters = (ranking.scores[clustering.cluster] for clustering, ranking in pairs)
        return with_limit(
            summed(self.standard, scorer.linear, of_clusters), self.events, scorer.limit
        )

    def _for_the_cut(self, humans: int) -> int:
        """Half, or down to a third where that is plenty; more if needed, but a few must rank."""
        needed = humans_needed(self.fpr)
        plenty = _PLENTY * uneven_humans_needed(self.fpr, self.sizes)
        return max(int(np.clip(plenty, humans // 3, humans // 2)), min(needed, humans - 4))

    def _best_limit(self, ranking: Ints) -> float:
        """Two halves each fit the evidence. Each then shows how far the other's can be trusted."""
        halves = ranking[::2], ranking[1::2]
        scores = [self.scores(self._evidence(half)) for half in halves]

        busiest = ranking[np.argsort(-self.events[ranking], kind="stable")]
        spent = self.sizes[busiest].cumsum() / self.sizes[busiest].sum()
        limits = {np.inf: 0.0, 0.0: 1.0}  # with the share of the rate that each takes
        for share in _LIMIT_SHARES:
            limits[float(self.events[busiest[np.searchsorted(spent, share * self.fpr)]])] = share
        # A larger share has to earn more than luck in the sample of humans would give it.
        luck = np.sqrt(self.fpr * np.square(np.diff(spent, prepend=0)).sum())

        def catch(limit: float) -> float:
            pairs = zip(scores, halves[::-1], strict=True)
            caught = [
                self._catch(with_limit(own, self.events, limit), others) for own, others in pairs
            ]
            return float(np.mean(caught) - luck * limits[limit])

        return max(limits, key=catch)

    def _catch(self, scores: Floats, humans: Ints) -> float:
        """How much is flagged near the asked rate. Of two rules, more flagged is more bots."""
        order = humans[np.argsort(-scores[humans], kind="stable")]
        spent = self.sizes[order].cumsum() / self.sizes[order].sum()
        rates = np.minimum(self.fpr * np.linspace(0.5, 1.5, 9), 0.999)
        cuts = scores[order[np.searchsorted(spent, rates)]]
        return float(np.mean([np.average(scores > cut, weights=self.sizes) for cut in cuts]))

    def _evidence(self, humans: Ints) -> Scorer:
        """Both parts estimate the logarithm of how much rarer than overall known humans are."""
        count = len(self.clusterings)
        share = (1 - _LINEAR_SHARE) / count
        rankings = [self._ranked(index, humans, share, 1 / count) for index in range(count)]
        known = self._marked(humans)
        order = np.random.default_rng(self.seed).permutation(len(known))
        rows = np.concatenate([order[mask[order]][:_MOST_FITTED] for mask in (known, ~known)])
        model = LogisticRegression(C=_INVERSE_STRENGTH, solver="newton-cholesky", tol=1e-3)
        model.fit(self.standard[rows].astype(np.float64), known[rows])
        odds = np.log(known[rows].sum() / (~known[rows]).sum())
        linear = np.append(-model.coef_[0], odds - model.intercept_[0])
        return Scorer(rankings, _LINEAR_SHARE * linear, np.inf)

    def _ranked(self, index: int, humans: Ints, share: float, rules: float = 1) -> ClusterRanking:
        cluster = self.clusterings[index].cluster
        scores, weights = rank_clusters(self.traits[index], cluster, self._marked(humans))
        return ClusterRanking(share * scores + rules * self.opinions[index], weights)

    def _marked(self, users: Ints) -> Mask:
        marks = np.zeros(len(self.events), bool)
        marks[users] = True
        return marks

    @cached_property
    def _nothing(self) -> Floats:
        return np.zeros(self.standard.shape[1] + 1)
