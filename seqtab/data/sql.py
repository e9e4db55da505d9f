"""Opens DuckDB so that it downloads nothing and ignores the machine's time zone, and quotes SQL."""

import glob
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from seqtab.data.tables import shards_of
from seqtab.machine import cores

Database = duckdb.DuckDBPyConnection
OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_LEAST_MEMORY = 256 << 20
# Each thread holds a row group, which takes the larger of these.
_THREAD_MEMORY = 128 << 20
_COLUMN_MEMORY = 8 << 20  # for each column


@contextmanager
def database(
    folder: Path | None = None, timezone: str = "UTC", memory: int | None = None, columns: int = 0
) -> Iterator[Database]:
    """Open a database in memory that spills to a temporary folder inside `folder`.

    It gets half of `memory`, since not all that it uses counts towards its limit.
    """
    config = dict(OFFLINE)
    if memory:
        row_group = max(_THREAD_MEMORY, columns * _COLUMN_MEMORY)
        limit = max(memory // 2, _LEAST_MEMORY, row_group)
        config |= {"memory_limit": f"{limit}B", "threads": min(cores(), limit // row_group)}
    with (
        tempfile.TemporaryDirectory(dir=folder) as spill,
        duckdb.connect(config=config | {"temp_directory": spill}) as first,
        # The first connection draws progress bars, which in Jupyter it may refuse to turn off.
        first.cursor() as db,
    ):
        db.execute(f"SET TimeZone = {text(timezone)}")
        yield db


def spill_of(db: Database) -> str:
    """Return the database's temporary folder."""
    return one_row(db, "SELECT current_setting('temp_directory')")[0]


def seal(db: Database) -> None:
    """Prepare for a user's SQL, which may then read the existing tables but no file."""
    db.execute("SET enable_external_access = false; SET lock_configuration = true")


def sealed_connection(timezone: str) -> Database:
    """Connect to a sealed database with one thread, for a user's SQL on a few registered rows.

    The process keeps that database, because opening one takes longer than such a query.
    """
    return _sealed_database(os.getpid(), timezone).cursor()


@cache
def _sealed_database(process: int, timezone: str) -> Database:
    """Keep one for each process, since a forked child must not use its parent's."""
    db = duckdb.connect(config=OFFLINE | {"threads": 1, "temp_directory": ""})
    db.execute(f"SET GLOBAL TimeZone = {text(timezone)}")
    seal(db)
    return db


def reason(error: Exception) -> str:
    """Return the part of a database's error that is worth showing to the user."""
    first_line = str(error).splitlines()[0].rstrip(".!")
    return first_line.removeprefix("Binder Error: ").removesuffix(" in FROM clause")


def text(value: object) -> str:
    """Quote a value as a string literal."""
    return "'" + str(value).replace("'", "''") + "'"


def texts(values: Iterable[object]) -> str:
    """Quote the values as a list for IN."""
    return f"({', '.join(map(text, values))})"


def name(identifier: str) -> str:
    """Quote the name of a table or column."""
    return '"' + identifier.replace('"', '""') + '"'


def path(file: Path) -> str:
    """Quote a path, escaped because DuckDB reads every path as a glob."""
    return text(glob.escape(str(file)))


def parquet(*files: Path) -> str:
    """Return SQL that reads Parquet files."""
    # A file's statistics leave out NaN, so by default DuckDB optimises every test for it away.
    options = "hive_partitioning = false, can_have_nan = true"
    return f"read_parquet([{', '.join(map(path, files))}], {options})"


def table(folder: Path) -> str:
    """Return SQL that reads an ingested table."""
    return parquet(*shards_of(folder))


def count(db: Database, rows: str) -> int:
    """Count the rows of a FROM clause, which may have a WHERE after it."""
    return one_row(db, f"SELECT count(*) FROM {rows}")[0]


def write_parquet(db: Database, query: str, file: Path) -> None:
    db.execute(f"COPY ({query}) TO {text(file)} (FORMAT parquet)")


def one_row(db: Database, query: str, parameters: Sequence[object] = ()) -> tuple[Any, ...]:
    return db.execute(query, parameters).fetchall()[0]
