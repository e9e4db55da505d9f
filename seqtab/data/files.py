"""Finding the user's files and reading their headers. No table is loaded here."""

import csv
import glob
import gzip
import os
import zlib
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from seqtab.errors import bad_input

PARQUET, CSV = (".parquet", ".pq"), (".csv", ".csv.gz")
# Both Python's reader and DuckDB's are given this limit, in bytes.
LONGEST_ROW = 2**24


def is_parquet(file: Path) -> bool:
    return file.name.lower().endswith(PARQUET)


def is_gzipped(file: Path) -> bool:
    return file.name.lower().endswith(".gz")


def find_files(location: Path) -> list[Path]:
    """The file, the files below a folder, or those that match a glob."""
    if location.is_file():
        return [location]
    if location.is_dir():
        # Spark and Hive leave _SUCCESS and .crc files beside the data.
        found = [
            path
            for path in location.rglob("*")
            if not any(part[0] in "._" for part in path.relative_to(location).parts)
        ]
    else:
        # The project's own folder may have a bracket in its name.
        root = next(parent for parent in (*location.parents, Path()) if parent.is_dir())
        pattern = os.path.relpath(location, root)
        found = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    files = sorted(path for path in found if path.is_file())
    if not files:
        problem = "the folder has no files" if location.is_dir() else "no such file"
        raise bad_input(location, problem, "Correct the path; it is relative to the project file")
    return files


def find_tables(location: Path) -> list[Path]:
    files = find_files(location)
    for file in files:
        if not file.name.lower().endswith(PARQUET + CSV):
            cure = "Give .parquet, .csv or .csv.gz files; a glob such as *.csv leaves others out"
            raise bad_input(file, "not a kind of file that seqtab reads", cure)
    return files


def csv_header(file: Path) -> list[str]:
    with closing(_records(file)) as records:
        for line, fields in records:
            if line > 1:
                raise bad_input(file, "no header", "Put the column names first", row="line 1")
            if any("\0" in field or "\ufffd" in field for field in fields):
                raise bad_input(file, "not UTF-8 text", "Save it as UTF-8", row="line 1")
            return fields
    raise bad_input(file, "the file is empty", "Export it again, with a header and rows")


def describe_row(file: Path, row: int) -> str:
    """Where data row number `row` is, counting from 1, as an editor would show it."""
    if not is_parquet(file):
        with closing(_records(file)) as records:
            for number, (line, _) in enumerate(records):
                if number == row:
                    return f"row {row} (line {line})"
    return f"row {row}"


def _records(file: Path) -> Generator[tuple[int, list[str]], None, None]:
    """Each record with the line it starts on."""
    csv.field_size_limit(LONGEST_ROW)
    opener = gzip.open if is_gzipped(file) else open
    try:
        with opener(file, "rt", encoding="utf-8-sig", errors="replace", newline="") as text:
            reader, line = csv.reader(text), 1
            for fields in reader:
                if fields:
                    yield line, fields
                line = reader.line_num + 1
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise bad_input(file, f"cannot be read ({error})", "Export it again as CSV") from None
