"""Reads a Delta table through its log, so that removed files and deleted rows stay out."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from seqtab.data.integrity import hash_file
from seqtab.data.read.places.globs import DELTA_LOG
from seqtab.data.read.places.snapshots import needed_columns, write_snapshot
from seqtab.errors import bad_input

_ROWS_AT_ONCE = 100_000  # the library's own batches would make row groups that are too small


class DeltaVersion:
    """The version of a table that was the latest when it was opened. `name` is for messages."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder.absolute(), name
        with self._explaining_errors():
            self._table = DeltaTable(self.folder)

    @property
    def identity(self) -> list[str]:
        """What tells this version from any other: the table's id, and its latest commit."""
        latest = sorted((self.folder / DELTA_LOG).glob(f"{self._table.version():020}.*"))
        return [str(self._table.metadata().id), latest[-1].name, hash_file(latest[-1])]

    def data_files(self) -> list[Path]:
        """Return the files that hold this version's rows."""
        with self._explaining_errors():
            return list(map(Path, self._table.file_uris()))

    def copy_to(self, file: Path, columns: Sequence[str], with_rows: bool = True) -> None:
        """Write the columns that the names in `columns` may mean to a Parquet file."""
        with self._explaining_errors():
            header = [field.name for field in self._table.schema().fields]
            scan = self._table.scan([header[i] for i in needed_columns(header, columns)])
            rows = pa.RecordBatchReader.from_stream(scan)
            write_snapshot(file, rows.schema, _larger(rows) if with_rows else ())

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (DeltaError, pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise
            reason = " ".join(str(error).split())[:300].rstrip(".")
            cure = f"Give the whole table, with its {DELTA_LOG} and every file that this lists"
            problem = f"this Delta table cannot be read ({reason})"
            raise bad_input(self.name, problem, cure) from None


def _larger(batches: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    waiting: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        waiting.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= _ROWS_AT_ONCE or size >= 64 << 20:
            yield pa.concat_batches(waiting)
            waiting, rows, size = [], 0, 0
    if waiting:
        yield pa.concat_batches(waiting)
