"""Which format a file has."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from seqtab.data.read.formats.delimited import Delimited
from seqtab.data.read.formats.jsonl import JsonLines
from seqtab.data.read.formats.parquet import Parquet
from seqtab.data.read.formats.raw import RawTable, Wanted, unreadable
from seqtab.data.read.formats.workbook import Sheet
from seqtab.errors import bad_input

Format = Literal["csv", "jsonl", "parquet", "xlsx", "sqlite", "duckdb"]
_SUFFIXES: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
}


def format_of(file: Path) -> Format | None:
    """By its first bytes, or else by its name."""
    try:
        with file.open("rb") as raw:
            start = raw.read(16)
    except OSError as error:
        raise unreadable(file, error) from None
    if start.startswith(b"PAR1"):
        return "parquet"
    if start == b"SQLite format 3\0":
        return "sqlite"
    if start[8:12] == b"DUCK" and start.endswith(b"\0"):
        return "duckdb"
    return _SUFFIXES.get(Path(file.name.lower().removesuffix(".gz")).suffix)


def open_table(file: Path, wanted: Wanted, format: Format | None = None) -> RawTable:
    format, reading = format or format_of(file), wanted.reading
    if format is None:
        raise bad_input(
            file,
            "not a kind of file that seqtab reads",
            "Give .csv, .tsv or .jsonl (also with .gz), .parquet, .xlsx, SQLite or DuckDB; "
            "a glob such as *.csv leaves other files out",
        )
    if reading.query and format not in ("sqlite", "duckdb"):
        raise bad_input(file, "this is no database", f"Remove `{wanted.section}.query`")
    if format == "parquet":
        return Parquet(file)
    if format in ("sqlite", "duckdb"):
        from seqtab.data.read.formats.databases import (  # late: `predict` needs neither
            DuckDB,
            SQLite,
        )

        return SQLite(file, wanted) if format == "sqlite" else DuckDB(file, wanted)
    kinds: dict[str, Callable[[Path, Wanted], RawTable]] = {
        "csv": Delimited,
        "jsonl": JsonLines,
        "xlsx": Sheet,
    }
    return kinds[format](file, wanted)
