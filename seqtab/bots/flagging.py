"""Writing every user's flag to bots.parquet, and listing the clusters that are mostly flagged."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from seqtab.bots.describe import Describer
from seqtab.bots.heuristics import Mask
from seqtab.bots.scoring import saved_flags
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ids import id_batches
from seqtab.data.outputs import Columns, row_groups, write_columns
from seqtab.data.prepare.samples import Sample
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats
from seqtab.schemas.model_folder import SavedBotRule
from seqtab.schemas.results.ads import FlaggedCluster

_EXAMPLES = 3


def flag_everyone(
    embeddings: Path,
    arrays: Path,
    tensors: Mapping[str, np.ndarray],
    rule: SavedBotRule,
    user: str,
    file: Path,
) -> Floats:
    """Write `file` in batches, and return [4, clusters] sums of users, flags, events and scores."""
    data = Arrays.open(arrays)
    totals = np.zeros((4, len(tensors["centres.0"])))

    def batches() -> Iterator[Columns]:
        both = zip(id_batches(arrays), row_groups(embeddings, "embedding"), strict=True)
        for ids, (start, vectors) in both:
            events = data.lengths_of(start + np.arange(len(vectors)))
            flags = saved_flags(vectors, events, tensors, rule)
            for row, values in enumerate((None, flags["flagged"], events, flags["score"])):
                totals[row] += np.bincount(flags["cluster"], values, totals.shape[1])
            yield {user: ids, **flags}

    write_columns(batches(), file)
    return totals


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
