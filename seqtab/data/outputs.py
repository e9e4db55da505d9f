"""The Parquet files that a run hands to the user."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

_METADATA = {"seqtab.format_version": "1"}
_GROUP_ROWS = 65_536


def write_embeddings(name: str, ids: pa.Array, parts: Sequence[Path], file: Path) -> None:
    """`parts` are the ranks' .npy files, which in order have a row for each id."""
    arrays = [np.load(part, mmap_mode="r") for part in parts]
    if sum(map(len, arrays)) != len(ids):
        raise RuntimeError(f"the ranks embedded {sum(map(len, arrays))} of {len(ids)} rows")
    width, done = arrays[0].shape[1], 0
    schema = pa.schema({name: ids.type, "embedding": pa.list_(pa.float32(), width)}, _METADATA)
    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for array in arrays:
            for start in range(0, len(array), _GROUP_ROWS):
                rows = np.asarray(array[start : start + _GROUP_ROWS])
                vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), width)
                writer.write_table(pa.table([ids.slice(done, len(rows)), vectors], schema=schema))
                done += len(rows)


def read_embeddings(file: Path) -> NDArray[np.float32]:
    column = pq.ParquetFile(file).read(["embedding"])["embedding"].combine_chunks()
    return column.flatten().to_numpy().reshape(len(column), -1)


def write_columns(columns: dict[str, pa.Array | np.ndarray], file: Path) -> None:
    pq.write_table(pa.table(columns, metadata=_METADATA), file)
