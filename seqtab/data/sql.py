"""DuckDB, set up to download nothing and to ignore the machine's time zone."""

import glob
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

Database = duckdb.DuckDBPyConnection
OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


@contextmanager
def database(folder: Path | None = None, timezone: str = "UTC") -> Iterator[Database]:
    """A database in memory that spills to a temporary folder inside `folder`."""
    with (
        tempfile.TemporaryDirectory(dir=folder) as spill,
        duckdb.connect(config=OFFLINE | {"temp_directory": spill}) as db,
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


def write_parquet(db: Database, query: str, file: Path) -> None:
    db.execute(f"COPY ({query}) TO {text(file)} (FORMAT parquet)")


def one_row(db: Database, query: str, parameters: Sequence[object] = ()) -> tuple[Any, ...]:
    return db.execute(query, parameters).fetchall()[0]
