"""Computing users' bot scores from fitted parameters, during a run or from a model folder."""

from collections.abc import Iterable, Mapping

import numpy as np

from seqtab.bots.clusters import assign
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats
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
