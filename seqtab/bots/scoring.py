"""A user's score under a rule, whether that was just fitted or comes from a model folder."""

from collections.abc import Iterable, Mapping

import numpy as np

from seqtab.bots.clusters import assign
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats
from seqtab.schemas.model_folder import SavedBotRule

OVER_LIMIT = 100.0  # the score of a user just over the limit: above any other evidence


def summed(standard: np.ndarray, linear: Floats, of_clusters: Iterable[Floats]) -> Floats:
    own = standard @ linear[:-1].astype(np.float32) + linear[-1]
    return sum(of_clusters, own.astype(np.float64))


def with_limit(scores: Floats, events: Ints, limit: float) -> Floats:
    """Whoever did nothing is no bot, however unlike the known humans that is."""
    scores = np.where(events > 0, scores.clip(-OVER_LIMIT, OVER_LIMIT), -OVER_LIMIT)
    return np.where(events > limit, OVER_LIMIT + np.log1p(events), scores)


def saved_flags(
    vectors: np.ndarray, events: Ints, tensors: Mapping[str, np.ndarray], rule: SavedBotRule
) -> dict[str, np.ndarray]:
    """The columns of bots.parquet."""
    standard = (vectors - tensors["mean"]) / tensors["scale"]
    count = sum(name.startswith("centres.") for name in tensors)
    clusters = [assign(standard, tensors[f"centres.{index}"]).cluster for index in range(count)]
    of_clusters = (tensors[f"scores.{index}"][own] for index, own in enumerate(clusters))
    limit, cut = (np.inf if bound is None else bound for bound in (rule.limit, rule.cut))
    scores = with_limit(summed(standard, tensors["linear"], of_clusters), events, limit)
    return {"cluster": clusters[0].astype(np.int32), "score": scores, "flagged": scores > cut}
