"""Computing users' bot scores from fitted parameters, during a run or from a model folder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from seqtab.bots.clusters import assign
from seqtab.bots.reasons import BotExplainer, Contrasts
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats
from seqtab.schemas.features import Vocabularies
from seqtab.schemas.model_folder import SavedBotRule

_MAX_SCORE = 100.0  # only users over the event limit score higher


def embedding_scores(vectors: np.ndarray, linear: Floats, of_clusters: Iterable[Floats]) -> Floats:
    """Add the linear score of each standardised embedding to the scores of its clusters."""
    scores = vectors @ linear[:-1].astype(np.float32) + linear[-1]
    return sum(of_clusters, scores.astype(np.float64))


def apply_event_limit(scores: Floats, events: Ints, limit: float) -> Floats:
    """Rank users with over `limit` events first, busiest first, and those with no events last."""
    scores = np.where(events > 0, scores.clip(-_MAX_SCORE, _MAX_SCORE), -_MAX_SCORE)
    return np.where(events > limit, _MAX_SCORE + np.log1p(events), scores)


def saved_flags(
    vectors: np.ndarray, events: Ints, tensors: Mapping[str, np.ndarray], rule: SavedBotRule
) -> dict[str, np.ndarray]:
    """Return each user's cluster, score and flag under a saved rule, as in bots.parquet."""
    standard = (vectors - tensors["mean"]) / tensors["scale"]
    count = sum(name.startswith("centres.") for name in tensors)
    clusters = [assign(standard, tensors[f"centres.{i}"]).cluster for i in range(count)]
    of_clusters = (tensors[f"scores.{i}"][cluster] for i, cluster in enumerate(clusters))
    scores = embedding_scores(standard, tensors["linear"], of_clusters)
    scores = apply_event_limit(scores, events, np.inf if rule.limit is None else rule.limit)
    flagged = scores > (np.inf if rule.cut is None else rule.cut)
    return {"cluster": clusters[0].astype(np.int32), "score": scores, "flagged": flagged}


@dataclass(frozen=True)
class AppliedRule:
    """A saved bot rule together with a log, from which any hidden events are already taken."""

    rule: SavedBotRule
    tensors: Mapping[str, np.ndarray]
    arrays: Arrays
    vocabularies: Vocabularies

    def flags(self, users: Ints, vectors: np.ndarray) -> dict[str, np.ndarray]:
        return saved_flags(vectors, self.arrays.lengths_of(users), self.tensors, self.rule)

    def columns(self, users: Ints, vectors: np.ndarray) -> dict[str, Any]:
        """Return the columns of bots.parquet. Model folders of format 1 have no `reasons`."""
        flags = self.flags(users, vectors)
        if not self._contrasts:
            return flags
        cut = np.inf if self.rule.explained is None else self.rule.explained
        rows = np.flatnonzero(flags["flagged"] | (flags["score"] > cut))
        found = dict(zip(rows.tolist(), self.reasons(users[rows]), strict=True))
        reasons = [found.get(row, []) for row in range(len(users))]
        return flags | {"reasons": pa.array(reasons, pa.list_(pa.string()))}

    def reasons(self, users: Ints) -> list[list[str]]:
        assert self._contrasts
        return self._explainer.explain(self._contrasts, users, self.rule.limit)

    @cached_property
    def _contrasts(self) -> Contrasts | None:
        return Contrasts.saved_in(self.tensors)

    @cached_property
    def _explainer(self) -> BotExplainer:
        assert self._contrasts
        return BotExplainer(
            self.arrays, self.vocabularies, tuple(self._contrasts.horizons.tolist())
        )
