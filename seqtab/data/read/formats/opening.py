"""Lists the file formats, recognises which one a file has, and opens it."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from seqtab.data.read.formats import text
from seqtab.data.read.formats.delimited import Delimited
from seqtab.data.read.formats.jsonl import JsonLines
from seqtab.data.read.formats.parquet import Parquet
from seqtab.data.read.formats.raw import RawTable, Wanted, unreadable
from seqtab.data.read.formats.web_logs import AccessLog, W3cLog, is_access_log, is_w3c_log
from seqtab.data.read.formats.workbook import Sheet
from seqtab.errors import InputError, bad_input

Format = str  # a key of FORMATS
SNAPSHOT = "seqtab-snapshot.parquet"  # a copy of a table, to which any `query` was applied already
_FIRST_LINES = 20
_UNKNOWN = "this is not a kind of file that seqtab reads"
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_NO_TABLE = re.compile(r"\A\s*(<|%PDF|\x01)|[\0\x02-\x08]")  # markup, or bytes that no text has


class FileFormat(NamedTuple):
    """How files of one format are recognised and opened."""

    title: str  # for messages
    open: Callable[[Path, Wanted], RawTable]
    suffixes: tuple[str, ...] = ()
    signature: bytes | None = None  # a regular expression for the start of the first 16 bytes
    takes_query: bool = False
    has_lines: Callable[[Sequence[str]], bool] | None = None  # recognises it by its first lines


def _open_database(file: Path, wanted: Wanted) -> RawTable:
    # Imported late, so that `seqtab predict` does not wait for DuckDB.
    from seqtab.data.read.formats.databases import DuckDB, SQLite

    return SQLite(file, wanted) if format_of(file) == "sqlite" else DuckDB(file, wanted)


def _open_delimited(file: Path, wanted: Wanted) -> RawTable:
    table, reading = Delimited(file, wanted, footer=True), wanted.reading
    expected = _suffix(file) in FORMATS["csv"].suffixes or reading.delimiter or reading.header
    if not (expected or table.dialect.convincing):
        problem = "it is text, but nothing seems to separate its lines into the same columns"
        cure = f"Set `{wanted.section}.delimiter` if it is a table, or leave it out with a glob"
        raise bad_input(file, f"{_UNKNOWN}: {problem}", cure)
    return table


FORMATS = {
    "csv": FileFormat(
        ".csv or .tsv (also with .gz)", _open_delimited, (".csv", ".tsv", ".txt", ".tab", ".psv")
    ),
    "jsonl": FileFormat(".jsonl (also with .gz)", JsonLines, (".jsonl", ".ndjson", ".json")),
    "w3c": FileFormat("a W3C log", W3cLog, has_lines=is_w3c_log),
    "access-log": FileFormat("a common or combined log", AccessLog, has_lines=is_access_log),
    "parquet": FileFormat(".parquet", Parquet, (".parquet", ".pq"), signature=b"PAR1"),
    "xlsx": FileFormat(".xlsx", Sheet, (".xlsx", ".xlsm")),
    "sqlite": FileFormat(
        "SQLite", _open_database, signature=b"SQLite format 3\0", takes_query=True
    ),
    "duckdb": FileFormat("DuckDB", _open_database, signature=b".{8}DUCK...\0", takes_query=True),
}


def format_of(file: Path) -> Format | None:
    """Return the file's format, as its start or else its name shows it."""
    try:
        with file.open("rb") as stream:
            start = stream.read(16)
    except OSError as error:
        raise unreadable(file, error) from None
    for name, format in FORMATS.items():
        if format.signature and re.match(format.signature, start, re.DOTALL):
            return name
    glimpse = text.glimpse(file)
    lines = list(filter(None, map(str.strip, glimpse.splitlines()[:_FIRST_LINES])))
    for name, format in FORMATS.items():
        if format.has_lines and format.has_lines(lines):
            return name
    for name, format in FORMATS.items():
        if _suffix(file) in format.suffixes:
            return name
    if _NO_TABLE.search(glimpse):
        return None
    return "jsonl" if _JSON.match(glimpse) else "csv"


def open_table(file: Path, wanted: Wanted, format: Format | None = None) -> RawTable:
    """Open the file as the given format, or else as the one that it is recognised to have."""
    format = format or format_of(file)
    if format is None:
        raise _unknown_format(file)
    if wanted.reading.query and not (FORMATS[format].takes_query or file.name == SNAPSHOT):
        raise bad_input(file, "this is not a database", f"Remove `{wanted.section}.query`")
    return FORMATS[format].open(file, wanted)


def _suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _unknown_format(file: Path) -> InputError:
    *titles, last = (known.title for known in FORMATS.values())
    cure = f"Give {', '.join(titles)} or {last}. A glob such as *.csv leaves other files out"
    return bad_input(file, _UNKNOWN, cure)
