"""The segments stage: fits the segments on a sample, names them, and assigns every user."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from seqtab.data.encode.arrays import Arrays
from seqtab.data.ids import id_batches
from seqtab.data.model_folder import SEGMENTS
from seqtab.data.outputs import Columns, read_embeddings, row_groups, write_columns
from seqtab.evaluate.features import feature_table
from seqtab.schemas.results.segments import ASSIGNMENTS, DESCRIPTIONS, Segment, Segmentation
from seqtab.segments.assign import assign, segment_columns
from seqtab.segments.clustering import fit_segments
from seqtab.segments.naming import describe_segments
from seqtab.train.rng import uniform

_MOST_USERS = 40_000


def find_segments(
    embeddings: Path, arrays: Path, count: int, user: str, most_users: int, out: Path
) -> None:
    """Write each user's segment, the tensors that assign new users, and the descriptions."""
    data = Arrays.open(arrays)
    users = data.typical_users
    # The sample does not depend on the training seed, so that the segments do so less.
    rows = np.sort(users[np.argsort(uniform(users))[: min(most_users, _MOST_USERS)]])
    vectors = read_embeddings(embeddings, rows)
    save_file(tensors := fit_segments(vectors, count), out / SEGMENTS)
    described = describe_segments(feature_table(arrays, rows), data, assign(tensors, vectors))
    names, sizes = [each.name for each in described], np.zeros(len(described), np.int64)

    def groups() -> Iterator[Columns]:
        both = zip(id_batches(arrays), row_groups(embeddings, "embedding"), strict=True)
        for ids, (_, group) in both:
            columns = segment_columns(names, tensors, group, "name")
            sizes[:] += np.bincount(columns["segment"], minlength=len(sizes))
            yield {user: ids, **columns}

    write_columns(groups(), out / ASSIGNMENTS)
    fewer = f"`segments` asks for {count}, but the users are too few or too alike for more than"
    Segmentation(
        segments=[
            Segment(name=each.name, users=size, profile=each.profile)
            for each, size in zip(described, sizes.tolist(), strict=True)
        ],
        warnings=[f"{fewer} {len(names)}."] if len(names) < count else [],
    ).write(out / DESCRIPTIONS)
