"""Parquet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seqtab.data.read.formats.raw import RawTable, Rows, check_width, numbered, unreadable


class Parquet(RawTable):
    def __init__(self, file: Path) -> None:
        self.file = file
        with self._opened() as table:
            self.header = table.schema_arrow.names
        check_width(file, len(self.header))

    def rows(self, columns: Sequence[int]) -> Rows:
        names = [self.header[column] for column in columns]
        with self._opened() as table:
            rows = (row for batch in table.iter_batches(columns=names) for row in batch.to_pylist())
            yield from numbered([row[name] for name in names] for row in rows)

    def place(self, number: int) -> str:
        return f"row {number + 1}"

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        # Imported late, so that reading text does not wait for it.
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with pq.ParquetFile(self.file) as table:
                yield table
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise unreadable(self.file, error) from None
