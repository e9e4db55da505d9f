"""Writing every user's flag to bots.parquet, and listing the clusters that are mostly flagged."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from seqtab.bots.describe import Describer
from seqtab.bots.heuristics import Mask
from seqtab.bots.scoring import AppliedRule
from seqtab.bots.verdicts import reviewed_among
from seqtab.data.ids import id_batches
from seqtab.data.outputs import Columns, row_groups, write_columns
from seqtab.data.prepare.samples import Sample
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats
from seqtab.predict.reasons.explainer import MOST_REASONS
from seqtab.schemas.results.ads import FlaggedCluster

_EXAMPLES = 3
_JUDGED = "Judged to be a bot in a review"


def flag_everyone(
    embeddings: Path, arrays: Path, rule: AppliedRule, verdicts: pl.DataFrame, user: str, file: Path
) -> Floats:
    """Write `file` in batches, and return [4, clusters] sums of users, flags, events and scores."""
    totals = np.zeros((4, len(rule.tensors["centres.0"])))

    def batches() -> Iterator[Columns]:
        both = zip(id_batches(arrays), row_groups(embeddings, "embedding"), strict=True)
        for ids, (start, vectors) in both:
            users = start + np.arange(len(vectors))
            columns = _overruled(rule.columns(users, vectors), rule, users, verdicts)
            sums = None, columns["flagged"], rule.arrays.lengths_of(users), columns["score"]
            for row, values in enumerate(sums):
                totals[row] += np.bincount(columns["cluster"], values, totals.shape[1])
            yield {user: ids, **columns}

    write_columns(batches(), file)
    return totals


def _overruled(
    columns: dict[str, Any], rule: AppliedRule, users: Ints, verdicts: pl.DataFrame
) -> dict[str, Any]:
    """Make the flags of the users who have a verdict follow it, whatever their scores are."""
    bots, humans, _ = reviewed_among(users, verdicts)
    if not (bots | humans).any():
        return columns
    reasons = columns["reasons"].to_pylist()
    for row in np.flatnonzero(humans):
        reasons[row] = []
    for row, texts in zip(np.flatnonzero(bots), rule.reasons(users[bots]), strict=True):
        reasons[row] = texts if columns["flagged"][row] else [_JUDGED, *texts][:MOST_REASONS]
    flagged = (columns["flagged"] | bots) & ~humans
    return columns | {"flagged": flagged, "reasons": pa.array(reasons, columns["reasons"].type)}


def flagged_clusters(
    totals: Floats,
    sample: Sample,
    cluster: Ints,
    scores: Floats,
    threshold: float,
    humans: Mask,
    describer: Describer,
) -> tuple[list[FlaggedCluster], dict[int, list[str]]]:
    """Return the clusters that are at least half flagged, highest score first, and example ids."""
    clusters, examples = [], {}
    for index in np.unique(cluster[scores > threshold]).tolist():
        users, flagged, events, score = totals[:, index]
        if 2 * flagged >= users > 0:
            members = cluster == index
            rows = np.flatnonzero(members & (scores > threshold))
            highest = rows[np.argsort(-scores[rows], kind="stable")[:_EXAMPLES]]
            examples[index] = sample.ids["id"][highest].to_list()
            clusters.append(
                FlaggedCluster(
                    cluster=index,
                    users=int(users),
                    flagged=int(flagged),
                    events=int(events),
                    known_humans=round(sample.weights[members & humans].sum()),
                    score=score / users,
                    description=describer.traits(members),
                )
            )
    return sorted(clusters, key=lambda each: -each.score), examples
