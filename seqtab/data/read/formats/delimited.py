"""Reads CSV and TSV files, however they were saved."""

import csv
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from seqtab.data.read.formats import headers, text
from seqtab.data.read.formats.raw import (
    LONGEST_ROW,
    SPACES,
    RawTable,
    Rows,
    Wanted,
    check_width,
    without_spaces,
)
from seqtab.errors import InputError, bad_input

if TYPE_CHECKING:
    from seqtab.data.sql import Database

DELIMITERS = ",;\t|"


class _Dialect(NamedTuple):
    """How the file's first rows read with one delimiter."""

    score: tuple[int, int, int]  # wanted columns found, rows as wide as the header, its width
    delimiter: str
    header: list[str]
    header_start: int  # in lines
    header_end: int


class Delimited(RawTable):
    """A CSV or TSV file, whose delimiter and header are found from its first rows."""

    all_text = True

    def __init__(self, file: Path, wanted: Wanted, comments: bool = False) -> None:
        """Open the file. With `comments`, lines that start with # may stand among the rows."""
        self.file, self.wanted, self.comments = file, wanted, comments
        csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
        lines = self._first_lines()
        tried = (_dialect(lines, d, wanted.names) for d in wanted.reading.delimiter or DELIMITERS)
        best = max(filter(None, tried), key=lambda dialect: dialect.score, default=None)
        if best is None:
            raise bad_input(file, "the file is empty", "Export it again, with a header and rows")
        self.delimiter, self.header, self.skipped = best.delimiter, best.header, best.header_end
        check_width(file, len(self.header))
        header_line = "".join(lines[best.header_start : best.header_end]).strip()
        self.padded = self.delimiter + " " in header_line
        # A program that quotes everything has only "" to write for a missing value.
        self.quotes_all = header_line.count('"') >= 2 * len(self.header)
        # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
        self.suggests_decimal_comma = self.delimiter == ";"

    @property
    def encoding(self) -> str:
        return self._survey.encoding

    def rows(self, columns: Sequence[int]) -> Rows:
        reader, line = _reader(self._body(), self.delimiter, strict=True), self.skipped + 1
        try:
            for record in reader:
                place = f"line {line}"
                line = self.skipped + reader.line_num + 1
                cells = headers.trimmed(record)
                if not cells or cells == self.header:  # joined files repeat the header
                    continue
                fits = len(cells) <= len(self.header) <= len(record)
                # A row that fits the header may have an id that starts with "#".
                if self.comments and cells[0].startswith("#") and not (fits and any(columns[:1])):
                    continue
                if not fits:
                    raise self._wrong_width(place, len(record))
                yield place, [record[column].strip(SPACES) or None for column in columns]
        except csv.Error as error:
            cure = "Close every quote, and double those inside a cell"
            problem = f"this is not valid CSV ({error})"
            raise bad_input(self.file, problem, cure, row=f"line {line}") from None

    def load_natively(self, db: "Database", name: str, select: str) -> bool:
        """Load the file with DuckDB's reader, and return False if its rows are irregular.

        DuckDB is never allowed to sniff the dialect: a wrong guess must not pass unnoticed.
        """
        # Imported late, so that `seqtab predict` does not wait for DuckDB.
        import duckdb

        from seqtab.data import sql

        if self.padded:
            return False
        cells = [f"c{number}" for number in range(1, len(self.header) + 1)]
        trimmed = ", ".join(f"{without_spaces(cell)} AS {cell}" for cell in cells)
        blank = " AND ".join(f"coalesce({cell}, '') = ''" for cell in cells)
        titled = zip(cells, map(sql.text, self.header), strict=True)
        header_again = " AND ".join(f"coalesce({cell}, '') = {title}" for cell, title in titled)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=sql.spill_of(db)) as copy:
            file = self.file
            direct = self._survey.plain and self.skipped == 1
            if not direct:
                copy.writelines(self._body())
                copy.flush()
                file = Path(copy.name)
            try:
                db.execute(f"""CREATE TABLE {name} AS SELECT {select} FROM (
                    SELECT {trimmed} FROM read_csv(
                        {sql.path(file)}, auto_detect = false, header = {direct}, new_line = '\\n',
                        delim = {sql.text(self.delimiter)}, quote = '"', escape = '"',
                        strict_mode = true, allow_quoted_nulls = {self.quotes_all},
                        hive_partitioning = false, max_line_size = {LONGEST_ROW},
                        compression = '{"gzip" if text.is_gzipped(file) else "none"}',
                        columns = {{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}}))
                    WHERE NOT ({blank}) AND NOT ({header_again})""")
            except (duckdb.InvalidInputException, duckdb.ConversionException):
                return False
        return True

    @cached_property
    def _survey(self) -> text.TextSurvey:
        return text.survey(self.file, self.wanted.reading.encoding)

    def _body(self) -> Iterator[str]:
        """Return the lines below the header."""
        key = f"{self.wanted.section}.encoding"
        return islice(text.lines_of(self.file, self.encoding, key), self.skipped, None)

    def _wrong_width(self, place: str, cells: int) -> InputError:
        problem = f"the header has {len(self.header):,} cells, but this row has {cells:,}"
        cure = f"Give each row the header's columns, and quote values that hold {self.delimiter!r}"
        return bad_input(self.file, problem, cure, row=place)

    def _first_lines(self) -> list[str]:
        encoding = text.survey(self.file, self.wanted.reading.encoding, whole=False).encoding
        first: list[str] = []
        with closing(text.lines_of(self.file, encoding)) as lines:
            for line in islice(lines, headers.SEARCHED_ROWS):
                if not first:  # refuse a hugely wide header before parsing it fills the memory
                    check_width(self.file, max(map(line.count, DELIMITERS)) // 10)
                first.append(line)
                if sum(map(len, first)) > LONGEST_ROW // 16:
                    break
        return first


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _dialect(lines: list[str], delimiter: str, names: Sequence[str]) -> _Dialect | None:
    reader = _reader(lines, delimiter, strict=False)
    rows, ends = [], [0]
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    # Comments, and the line by which Excel is told the delimiter, cannot be the header.
    uncommented: list[list[str]] = [
        [] if row and row[0].startswith(("# ", "sep=")) else row for row in rows
    ]
    if (index := headers.find_header(uncommented, names)) is None:
        return None
    header = headers.trimmed(rows[index])
    agreeing = sum(len(row) >= len(header) > 1 for row in rows[index:])
    score = (headers.count_wanted(header, names), agreeing, len(header))
    return _Dialect(score, delimiter, header, ends[index], ends[index + 1])
