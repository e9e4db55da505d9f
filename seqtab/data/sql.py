"""DuckDB, set up to download nothing and to ignore the machine's time zone."""

import glob
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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


_LEAST_MEMORY, _THREAD_MEMORY, _COLUMN_MEMORY = 256 << 20, 128 << 20, 8 << 20


@contextmanager
def database(
    folder: Path | None = None, timezone: str = "UTC", memory: int | None = None, columns: int = 0
) -> Iterator[Database]:
    """A database in memory that spills to a temporary folder inside `folder`.

    It gets half of `memory`, since not all that it uses counts towards its limit.
    """
    config = dict(OFFLINE)
    if memory:
        row_group = max(_THREAD_MEMORY, columns * _COLUMN_MEMORY)
        limit = max(memory // 2, _LEAST_MEMORY, row_group)
        config |= {"memory_limit": f"{limit}B", "threads": min(cores(), limit // row_group)}
    with (
        tempfile.TemporaryDirectory(dir=folder) as spill,
        duckdb.connect(config=config | {"temp_directory": spill}) as db,
    ):
        db.execute(f"SET TimeZone = {text(timezone)}; SET enable_progress_bar = false")
        yield db


def spill_of(db: Database) -> str:
    return one_row(db, "SELECT current_setting('temp_directory')")[0]


def seal(db: Database) -> None:
    """Before a user's SQL runs: it may read the tables that are there, and no file."""
    db.execute("SET enable_external_access = false; SET lock_configuration = true")


def reason(error: Exception) -> str:
    return (
        str(error)
        .splitlines()[0]
        .rstrip(".!")
        .removeprefix("Binder Error: ")
        .removesuffix(" in FROM clause")
    )


def text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def path(file: Path) -> str:
    """DuckDB reads every path as a glob."""
    return text(glob.escape(str(file)))


def parquet(*files: Path) -> str:
    return f"read_parquet([{', '.join(map(path, files))}], hive_partitioning = false)"


def table(folder: Path) -> str:
    """An ingested table."""
    return parquet(*shards_of(folder))


def count(db: Database, rows: str) -> int:
    return one_row(db, f"SELECT count(*) FROM {rows}")[0]


def write_parquet(db: Database, query: str, file: Path) -> None:
    db.execute(f"COPY ({query}) TO {text(file)} (FORMAT parquet)")


def one_row(db: Database, query: str, parameters: Sequence[object] = ()) -> tuple[Any, ...]:
    return db.execute(query, parameters).fetchall()[0]
