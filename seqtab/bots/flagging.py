"""The fitted rule applied to every user, a row group at a time."""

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
    """Returns [4, clusters]: the sums of their users, flags, events and scores."""
    data, totals = Arrays.open(arrays), np.zeros((4, len(tensors["centres.0"])))

    def groups() -> Iterator[Columns]:
        both = zip(id_batches(arrays), row_groups(embeddings, "embedding"), strict=True)
        for ids, (start, vectors) in both:
            events = data.lengths_of(start + np.arange(len(vectors)))
            flags = saved_flags(vectors, events, tensors, rule)
            for total, each in zip(
                totals, (None, flags["flagged"], events, flags["score"]), strict=True
            ):
                total += np.bincount(flags["cluster"], each, len(total))
            yield {user: ids, **flags}

    write_columns(groups(), file)
    return totals


def flagged_clusters(
    totals: Floats,
    sample: Sample,
    cluster: Ints,
    scores: Floats,
    cut: float,
    humans: Mask,
    words: Describer,
) -> tuple[list[FlaggedCluster], dict[int, list[str]]]:
    """Those of which half is flagged, worst first, and some ids of each from the sample."""
    clusters, examples = [], {}
    for index in np.unique(cluster[scores > cut]).tolist():
        (users, flagged, events, score), members = totals[:, index], cluster == index
        if 2 * flagged >= users > 0:
            worst = np.flatnonzero(members)[np.argsort(-scores[members], kind="stable")]
            examples[index] = sample.ids["id"][worst[scores[worst] > cut][:_EXAMPLES]].to_list()
            clusters.append(
                FlaggedCluster(
                    cluster=index,
                    users=int(users),
                    flagged=int(flagged),
                    events=int(events),
                    known_humans=round(sample.weights[members & humans].sum()),
                    score=score / users,
                    description=words.traits(members),
                )
            )
    return sorted(clusters, key=lambda each: -each.score), examples
