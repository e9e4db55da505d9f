"""Reads Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqtab.data.read.formats.raw import RawTable, Rows, Wanted, check_width, numbered, unreadable

if TYPE_CHECKING:
    from seqtab.data.sql import Database


class Parquet(RawTable):
    loads_as_view = True

    def __init__(self, file: Path, wanted: Wanted) -> None:
        self.file = file
        with self._opened() as table:
            self.header = table.schema_arrow.names
        check_width(file, len(self.header))

    def rows(self, columns: Sequence[int]) -> Rows:
        names = [self.header[column] for column in columns]
        with self._opened() as table:
            rows = (row for batch in table.iter_batches(columns=names) for row in batch.to_pylist())
            yield from numbered([row[name] for name in names] for row in rows)

    def load_natively(self, db: "Database", name: str, select: str) -> bool:
        from seqtab.data import sql  # late, so that `seqtab predict` does not wait for DuckDB

        db.execute(f"CREATE VIEW {name} AS SELECT {select} FROM {sql.parquet(self.file)}")
        return True

    def place(self, index: int) -> str:
        return f"row {index + 1}"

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
