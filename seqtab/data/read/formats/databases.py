"""Reads a table or a query of a SQLite or a DuckDB file, which is opened read-only."""

import sqlite3
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from seqtab.data import sql
from seqtab.data.read.formats.choice import choose_table
from seqtab.data.read.formats.raw import RawTable, Rows, Wanted, check_width, numbered, unreadable
from seqtab.errors import bad_input

_ROWS_AT_ONCE = 10_000


class DatabaseTable(RawTable):
    """A table, view or query of a database file. `source` is its SQL for a FROM clause."""

    _TABLES: str  # a query for the names of the tables and views

    def __init__(self, file: Path, wanted: Wanted) -> None:
        self.file, self.wanted = file, wanted
        with self._connected() as db:
            if query := wanted.reading.query:
                self.source = f"(\n{query.strip().rstrip(';')}\n)"
            else:
                tables = [name for (name,) in db.execute(self._TABLES).fetchall()]
                if wanted.reading.table in tables:  # so that a broken view beside it does no harm
                    tables = [wanted.reading.table]
                found = {name: _header(db, self._quoted(name)) for name in tables}
                self.source = self._quoted(choose_table(file, found, wanted))
            self.header = _header(db, self.source)
        check_width(file, len(self.header))

    def rows(self, columns: Sequence[int]) -> Rows:
        return numbered([row[column] for column in columns] for row in self._fetched())

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            with closing(self._connect()) as db:
                yield db
        except (sqlite3.Error, duckdb.Error) as error:
            if self.wanted.reading.query:
                cure = f"Correct `{self.wanted.section}.query`: it must be a single SELECT"
                raise bad_input(self.file, sql.reason(error), cure) from None
            raise unreadable(self.file, error) from None

    def _fetched(self) -> Iterator[Sequence[object]]:
        with self._connected() as db:
            result = db.execute(f"SELECT * FROM {self.source}")
            while rows := result.fetchmany(_ROWS_AT_ONCE):
                yield from rows

    @abstractmethod
    def _connect(self) -> Any: ...

    def _quoted(self, table: str) -> str:
        return sql.name(table)


class SQLite(DatabaseTable):
    _TABLES = """SELECT name FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"""

    def _connect(self) -> Any:
        return sqlite3.connect(f"{self.file.resolve().as_uri()}?mode=ro", uri=True)


class DuckDB(DatabaseTable):
    _TABLES = """SELECT if(table_schema = 'main', '', table_schema || '.') || table_name
        FROM information_schema.tables WHERE table_catalog = 'source'"""

    def _connect(self) -> Any:
        db = duckdb.connect(config=sql.OFFLINE).cursor()  # a cursor draws no progress bar
        db.execute(f"ATTACH {sql.text(self.file)} AS source (READ_ONLY, TYPE duckdb); USE source")
        db.execute("SET TimeZone = 'UTC'")
        sql.seal(db)  # the cache knows this file alone, so no other may be read
        return db

    def _quoted(self, table: str) -> str:
        return ".".join(map(sql.name, table.split(".", 1)))

    def load_natively(self, db: sql.Database, name: str, select: str) -> bool:
        with self._connected() as file_db:
            rows = file_db.sql(f"SELECT {select} FROM {self.source}").to_arrow_reader()
            db.from_arrow(rows).to_table(name)
        return True

    def place(self, index: int) -> str:
        return f"row {index + 1}"


def _header(db: Any, source: str) -> list[str]:
    return [name for name, *_ in db.execute(f"SELECT * FROM {source} LIMIT 0").description]
