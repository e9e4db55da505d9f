"""Presents a delimited file as rows of cells, and loads it with DuckDB where that is possible."""

import csv
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from seqtab.data.read.formats import headers, text
from seqtab.data.read.formats.delimited.dialects import DELIMITERS, RULE, find_dialect
from seqtab.data.read.formats.delimited.splitting import Records, records
from seqtab.data.read.formats.layout.cells import SEARCHED_ROWS, trimmed
from seqtab.data.read.formats.layout.footer import Footer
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

_LONGEST_NATIVE_DELIMITER = 4  # in bytes


class Delimited(RawTable):
    """A CSV or TSV file, whose delimiter and header are found from its first rows."""

    all_text = True

    def __init__(
        self, file: Path, wanted: Wanted, comments: bool = False, footer: bool = False
    ) -> None:
        """Open the file.

        With `comments`, lines that start with # may stand among the rows. With `footer`, notes may
        stand below them, and the caller has to show `notes`.
        """
        self.file, self.wanted, self.comments = file, wanted, comments
        csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
        lines = self._first_lines()
        if (dialect := find_dialect(lines, wanted)) is None:
            raise bad_input(file, "the file is empty", "Export it again, with a header and rows")
        self.dialect, self.delimiter, self.header = dialect, dialect.delimiter, dialect.top.header
        self.skipped = dialect.skipped
        check_width(file, len(self.header))
        self._footer = Footer(dialect.rows if footer else [], len(self.header))
        first_line = (dialect.header_line or "".join(lines[self.skipped :][:1])).strip()
        self.padded = self.delimiter.startswith(" ") or self.delimiter + " " in first_line
        # A program that quotes everything has only "" to write for a missing value.
        self.quotes_all = first_line.count('"') >= 2 * len(self.header)
        # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
        self.suggests_decimal_comma = self.delimiter == ";"

    @property
    def encoding(self) -> str:
        return self._survey.encoding

    @property
    def notes(self) -> list[str]:
        above = self.dialect.top.notes(self.file, self.wanted)
        return above + self._footer.notes(self.file, "line")

    def rows(self, columns: Sequence[int]) -> Rows:
        for line, record in self._footer.without(self._records()):
            cells = trimmed(record)
            if cells == self.header:  # joined files repeat the header
                continue
            fits = len(cells) <= len(self.header) <= len(record)
            # A row that fits the header may have an id that starts with "#".
            if self.comments and cells[0].startswith("#") and not (fits and any(columns[:1])):
                continue
            if not fits:
                raise self._wrong_width(f"line {line}", len(record))
            yield f"line {line}", [record[column].strip(SPACES) or None for column in columns]

    def load_natively(self, db: "Database", name: str, select: str) -> bool:
        """Load the file with DuckDB's reader, and return False if its rows are irregular.

        DuckDB is never allowed to sniff the dialect: a wrong guess must not pass unnoticed.
        """
        # Imported late, so that `seqtab predict` does not wait for DuckDB.
        import duckdb

        from seqtab.data import sql

        if self.padded or len(self.delimiter.encode()) > _LONGEST_NATIVE_DELIMITER:
            return False
        end = self._footer_start()
        cells = [f"c{number}" for number in range(1, len(self.header) + 1)]
        stripped = ", ".join(f"{without_spaces(cell)} AS {cell}" for cell in cells)
        # Blank rows and repeats of the header are left out. The first cell rules out most rows.
        tidy = f"list_transform([{', '.join(cells)}], lambda c: coalesce(trim(c, '{SPACES}'), ''))"
        unwanted = (
            f"[{', '.join(map(sql.text, row))}]" for row in (self.header, [""] * len(cells))
        )
        kept = f"""if(coalesce({without_spaces("c1")}, '') IN {sql.texts(["", self.header[0]])},
            {tidy} NOT IN ({", ".join(unwanted)}), true)"""
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=sql.spill_of(db)) as copy:
            file = self.file
            direct = self._survey.plain and self.skipped <= 1 and end is None
            if not direct:
                copy.writelines(islice(self._body(), end and end - self.skipped - 1))
                copy.flush()
                file = Path(copy.name)
            try:
                db.execute(f"""CREATE TABLE {name} AS SELECT {select} FROM (
                    SELECT {stripped} FROM read_csv(
                        {sql.path(file)}, auto_detect = false, new_line = '\\n',
                        header = {direct and self.skipped == 1},
                        delim = {sql.text(self.delimiter)}, quote = '"', escape = '"',
                        strict_mode = true, allow_quoted_nulls = {self.quotes_all},
                        hive_partitioning = false, max_line_size = {LONGEST_ROW},
                        compression = '{"gzip" if text.is_gzipped(file) else "none"}',
                        columns = {{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}})
                    WHERE {kept})""")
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

    def _records(self) -> Records:
        """Yield each row with the number of its first line. A blank row or a rule has no cells."""
        line = self.skipped + 1
        try:
            for end, record in records(
                self._body(), self.delimiter, self.dialect.header_line, True
            ):
                ruled = len(record) == 1 < len(self.header) and RULE.fullmatch(record[0][:10_000])
                yield line, record if any(map(str.strip, record)) and not ruled else []
                line = self.skipped + end + 1
        except csv.Error as error:
            cure = (
                "Close every quote and double those inside a cell, or remove it if it is a footer"
            )
            problem = f"this is not valid CSV ({error})"
            raise bad_input(self.file, problem, cure, row=f"line {line}") from None

    def _footer_start(self) -> int | None:
        """Return the footer's first line. Most files end with a row, and need not be searched."""
        _, last = next(records([self._survey.last_line], self.delimiter))
        if not self._footer.is_row(last):
            deque(self._footer.without(self._records()), 0)
        return self._footer.start

    def _wrong_width(self, place: str, cells: int) -> InputError:
        key = f"`{self.wanted.section}.header`"
        header = key if self.wanted.reading.header else "the header"
        header = "a row above" if headers.is_numbered(self.header) else header
        problem = f"{header} has {len(self.header):,} cells, but this row has {cells:,}"
        cure = f"Give each row the header's columns, and quote values that hold {self.delimiter!r}"
        if self.delimiter.startswith(" "):
            problem += ", as the columns are separated by spaces"
            cure = "Save it as CSV, or write NA in empty cells and quote values that hold spaces"
        elif cells == 1:
            cure += ". If this is a note or a footer, remove it"
        return bad_input(self.file, problem, cure, row=place)

    def _first_lines(self) -> list[str]:
        encoding = text.survey(self.file, self.wanted.reading.encoding, whole=False).encoding
        first: list[str] = []
        size = 0
        with closing(text.lines_of(self.file, encoding)) as lines:
            for line in islice(lines, SEARCHED_ROWS):
                if not first:  # refuse a hugely wide header before parsing it fills the memory
                    check_width(self.file, max(map(line.count, DELIMITERS)) // 10)
                first.append(line)
                if (size := size + len(line)) > LONGEST_ROW // 16:
                    break
        return first
