"""Writes the rows of a Postgres or Delta table to one Parquet file, which is then read as usual."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from seqtab.data.read.formats.headers import folded


def needed_columns(header: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the columns that `names` may mean, or all if it is empty or names one that is absent.

    The message about an absent column then lists those that the table has.
    """
    titles = list(map(folded, header))
    # A name such as `device.category` may be a field of a struct.
    meant = [
        {i for i, title in enumerate(titles) if f"{folded(name)}.".startswith(f"{title}.")}
        for name in names
    ]
    return sorted(set[int]().union(*meant) if meant and all(meant) else range(len(header)))


def write_snapshot(
    file: Path | IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> None:
    """Write batches as they arrive, so that a table of any size takes little memory."""
    with pq.ParquetWriter(file, schema.remove_metadata(), store_schema=False) as writer:
        for batch in batches:
            writer.write_batch(batch)
