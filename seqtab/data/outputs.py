"""Writes and reads the Parquet files that a run hands to the user, one row group at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from seqtab.data.ragged import Ints, offsets_of

_METADATA = {"seqtab.format_version": "1"}
Columns = Mapping[str, pa.Array | np.ndarray]


def write_embeddings(
    name: str, ids: Iterable[pa.Array], parts: Sequence[Path | np.ndarray], file: Path
) -> None:
    """Write ids and embeddings. `parts` are arrays or .npy files, which are joined end to end."""
    arrays = [np.load(part, mmap_mode="r") if isinstance(part, Path) else part for part in parts]
    starts = offsets_of(np.array([len(array) for array in arrays]))

    def groups() -> Iterator[Columns]:
        done = 0
        for batch in ids:
            # The range of this batch's rows within each part. It is empty for most parts.
            low, high = (done - starts).clip(min=0), (done + len(batch) - starts).clip(min=0)
            rows = np.concatenate([array[low[i] : high[i]] for i, array in enumerate(arrays)])
            done += len(batch)
            if done <= starts[-1]:
                yield {name: batch, "embedding": as_lists(rows)}
        if done != starts[-1]:
            raise RuntimeError(f"There are {starts[-1]} embeddings for {done} ids.")

    write_columns(groups(), file)


def as_lists(vectors: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(np.ravel(vectors), vectors.shape[1])


def write_columns(groups: Iterable[Columns], file: Path) -> None:
    """Write each group of columns as a row group of one Parquet file."""
    tables = (pa.table(with_id_columns(columns), metadata=_METADATA) for columns in groups)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema, use_dictionary=False) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def with_id_columns(columns: Columns) -> dict[str, pa.Array]:
    """Return the columns, of which the first has the ids, with those as users get them.

    Ids of several columns come as a struct, whose fields then become columns.
    """
    (_, ids), *others = columns.items()
    if isinstance(ids, np.ndarray) or not pa.types.is_struct(ids.type):
        return dict(columns)
    return dict([*zip(ids.type.names, ids.flatten(), strict=True), *others])


def row_groups(file: Path, column: str) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index of each row group's first row, and the group's values of one column."""
    table, start = pq.ParquetFile(file), 0
    for group in range(table.num_row_groups):
        values = table.read_row_group(group, [column])[column].combine_chunks()
        if pa.types.is_fixed_size_list(values.type):
            yield start, values.flatten().to_numpy().reshape(len(values), -1)
        else:
            yield start, values.to_numpy(zero_copy_only=False)
        start += len(values)


def count_rows(file: Path) -> int:
    return pq.ParquetFile(file).metadata.num_rows


def read_rows(file: Path, column: str, rows: Ints | None = None) -> np.ndarray:
    """Read a column at the sorted `rows`. A file with just that many rows holds only those."""
    if rows is None or len(rows) == count_rows(file):
        return np.concatenate([values for _, values in row_groups(file, column)])
    return np.concatenate(
        [
            values[rows[(start <= rows) & (rows < start + len(values))] - start]
            for start, values in row_groups(file, column)
        ]
    )


def read_embeddings(file: Path, rows: Ints | None = None) -> NDArray[np.float32]:
    return read_rows(file, "embedding", rows)
