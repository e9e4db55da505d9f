"""The user's Parquet and CSV files as one typed DuckDB table. Nothing is sniffed or guessed."""

import difflib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import duckdb

from seqtab.data import sql
from seqtab.data.files import LONGEST_ROW, csv_header, describe_row, is_gzipped, is_parquet
from seqtab.errors import InputError, bad_input, excerpt
from seqtab.schemas.tables import Column, Form


class _Parsing(NamedTuple):
    type: str
    expected: str
    cure: str


_FORMS: dict[Form, _Parsing] = {
    "id": _Parsing("VARCHAR", "an id", "Fill it in, or remove the row"),
    "text": _Parsing("VARCHAR", "text", "Correct the value"),
    "time": _Parsing(
        "BIGINT", "a time", "Write times as 2024-03-01, 2024-03-01 14:30:00 or with +02:00 after it"
    ),
    "number": _Parsing(
        "DOUBLE",
        "a finite number",
        "Write it as 1234.5, leave it empty if it is missing, or make the feature categorical",
    ),
    "label": _Parsing(
        "DOUBLE",
        "a label",
        "Write 0 or 1, false or true, or leave it empty if it is not known; or give its kind, "
        "as in `columns: {spend: numeric, plan: multiclass}`",
    ),
}


@dataclass
class Loaded:
    """Where the rows of the table `source` came from."""

    files: Sequence[Path]
    first_rows: list[int] = field(default_factory=list)
    id_types: set[str] = field(default_factory=set)

    def place(self, rowid: int) -> tuple[Path, str]:
        index = bisect_right(self.first_rows, rowid) - 1
        file = self.files[index]
        return file, describe_row(file, rowid - self.first_rows[index] + 1)


def load(db: sql.Database, files: Sequence[Path], columns: Sequence[Column]) -> Loaded:
    """Create the table `source`, with times in microseconds. The first bad value raises."""
    definitions = ", ".join(f"{column.alias} {_FORMS[column.form].type}" for column in columns)
    db.execute(f"CREATE TABLE source ({definitions}, fault STRUCT(i INTEGER, value VARCHAR))")
    loaded = Loaded(files)
    for file in files:
        loaded.first_rows.append(sql.one_row(db, "SELECT count(*) FROM source")[0])
        with _blaming(file):
            relation, types = _open(db, file, columns)
            db.execute(f"INSERT INTO source {_typed(relation, types, columns)}")
        if not is_parquet(file):
            _raise_rejected_line(db, file)
        loaded.id_types.add(types[0])
    _raise_bad_value(db, loaded, columns)
    return loaded


def check_columns(db: sql.Database, files: Sequence[Path], columns: Sequence[Column]) -> None:
    """Raise what the headers alone show."""
    for file in files:
        with _blaming(file):
            _open(db, file, columns)


def header_of(db: sql.Database, file: Path) -> list[str]:
    if not is_parquet(file):
        return csv_header(file)
    with _blaming(file):
        return [row[0] for row in db.execute(f"DESCRIBE FROM {sql.parquet(file)}").fetchall()]


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        ours = isinstance(error, duckdb.OutOfMemoryException | duckdb.InterruptException)
        if ours or "No space left" in str(error):
            raise
        if "invalid state" in str(error):
            problem = "its quotes or line ends are inconsistent"
            raise bad_input(file, problem, "Save it with one kind of line end") from None
        problem = f"cannot be read ({str(error).splitlines()[0]})"
        raise bad_input(file, problem, "Export it again as Parquet or UTF-8 CSV") from None


def _open(db: sql.Database, file: Path, columns: Sequence[Column]) -> tuple[str, list[str]]:
    """A query for the wanted columns as raw0, raw1 and so on, and their types."""
    if is_parquet(file):
        relation = sql.parquet(file)
        described = db.execute(f"DESCRIBE FROM {relation}").fetchall()
        header, types = [row[0] for row in described], [row[1] for row in described]
    else:
        header = csv_header(file)
        types = ["VARCHAR"] * len(header)
        relation = f"""read_csv(
            {sql.path(file)}, auto_detect = false, header = true, delim = ',', quote = '"',
            escape = '"', allow_quoted_nulls = false, hive_partitioning = false,
            store_rejects = true, rejects_limit = 1000, max_line_size = {LONGEST_ROW},
            compression = '{"gzip" if is_gzipped(file) else "none"}',
            columns = {{{", ".join(f"c{i}: 'VARCHAR'" for i in range(len(header)))}}})"""
        if len(header) == 1:  # where DuckDB takes a blank line for a missing value
            relation += " WHERE trim(c0) <> ''"
    places = [_find(file, header, column) for column in columns]
    for column, place in zip(columns, places, strict=True):
        if types[place].endswith("]") or types[place].startswith(("STRUCT", "MAP", "UNION")):
            problem = f"holds nested values ({types[place]})"
            raise bad_input(file, problem, "Flatten it, or leave it out", column=column.name)
    picks = ", ".join(f"#{place + 1} AS raw{i}" for i, place in enumerate(places))
    return f"SELECT {picks} FROM {relation}", [types[place] for place in places]


def _find(file: Path, header: list[str], column: Column) -> int:
    if header.count(column.name) == 1:
        return header.index(column.name)
    if column.name in header:
        raise bad_input(file, "the header has it twice", "Rename one", column=column.name)
    folded = {name.strip().lower(): name for name in header}
    close = difflib.get_close_matches(column.name.lower(), folded, 1)
    if len(header) == 1 and any(mark in header[0] for mark in ";\t|"):
        cure = "Save the file with commas between its columns"
    elif close:
        cure = f"Did you mean {folded[close[0]]!r}? Correct `{column.key}`"
    else:
        cure = f"Add the column, or correct `{column.key}`"
    found = ", ".join(map(excerpt, header[:20])) + (", ..." if len(header) > 20 else "")
    raise bad_input(file, f"not among the columns ({found})", cure, column=column.name)


def _typed(relation: str, types: list[str], columns: Sequence[Column]) -> str:
    parsed, values, faults = [], [], []
    for i, (column, type_) in enumerate(zip(columns, types, strict=True)):
        raw, value = f"raw{i}", f"value{i}"
        parsed.append(f"{_parse(raw, type_, column.form)} AS {value}")
        # pandas writes a missing number as NaN.
        numeric = column.form in ("number", "label")
        values.append(f"nullif({value}, 'NaN'::DOUBLE)" if numeric else value)
        unread = f"({value} IS NULL AND trim({raw}::VARCHAR) <> '')"
        bad = {
            "id": f"coalesce(trim({value}), '') = ''",
            "time": f"{value} IS NULL",
            "text": "false",
            "number": f"{unread} OR isinf({value})",
            "label": f"{unread} OR {values[-1]} NOT IN (0, 1)",
        }[column.form]
        faults.append(f"WHEN {bad} THEN {{i: {i}, value: {raw}::VARCHAR}}")
    return f"""SELECT {", ".join(values)}, CASE {" ".join(faults)} END
        FROM (SELECT *, {", ".join(parsed)} FROM ({relation}))"""


def _parse(raw: str, type_: str, form: Form) -> str:
    """SQL for the value, NULL where it does not parse."""
    if form in ("id", "text"):
        return f"{raw}::VARCHAR"
    if form == "time":
        if type_.startswith(("TIMESTAMP", "DATE")):
            return f"epoch_us(TRY_CAST({raw} AS TIMESTAMPTZ))"
        # A bare cast reads 01/02/24 as a day in the year 1.
        iso = rf"regexp_matches({raw}::VARCHAR, '^\s*\d{{4}}-\d\d-\d\d')"
        return f"CASE WHEN {iso} THEN epoch_us(TRY_CAST({raw}::VARCHAR AS TIMESTAMPTZ)) END"
    if type_ == "VARCHAR":
        return number_in(raw)
    return f"TRY_CAST({raw} AS DOUBLE)"


def number_in(text: str) -> str:
    """SQL for the number or boolean that a text spells. A bare cast reads 1_0 as 10."""
    return f"""CASE lower(trim({text})) WHEN 'true' THEN 1 WHEN 'false' THEN 0
        ELSE CASE WHEN NOT contains({text}, '_') THEN TRY_CAST({text} AS DOUBLE) END END"""


def _raise_rejected_line(db: sql.Database, file: Path) -> None:
    query = "SELECT line, error_type, error_message FROM reject_errors ORDER BY line LIMIT 1"
    for line, kind, message in db.execute(query).fetchall():
        cure = "Give each row the header's columns, and quote values that hold commas or quotes"
        if kind == "INVALID ENCODING":
            message, cure = "not UTF-8 text", "Save the file as UTF-8"
        raise bad_input(file, message.splitlines()[0].rstrip("."), cure, row=f"line {line}")


def _raise_bad_value(db: sql.Database, loaded: Loaded, columns: Sequence[Column]) -> None:
    count, rowid = sql.one_row(db, "SELECT count(*), min(rowid) FROM source WHERE fault NOTNULL")
    if count:
        index, value = sql.one_row(db, "SELECT fault.* FROM source WHERE rowid = ?", [rowid])
        raise _bad_value(columns[index], value, count, *loaded.place(rowid))


def _bad_value(column: Column, value: str | None, count: int, file: Path, row: str) -> InputError:
    parsing = _FORMS[column.form]
    problem = f"expected {parsing.expected}, found {excerpt(value) if value else 'nothing'}"
    if count > 1:
        problem += f" (the first of {count:,} rows with a bad value)"
    return bad_input(file, problem, parsing.cure, column=column.name, row=row)
