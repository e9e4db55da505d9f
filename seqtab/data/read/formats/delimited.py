"""CSV and TSV, however they were saved."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from seqtab.data.read.formats import headers, text
from seqtab.data.read.formats.raw import LONGEST_ROW, SPACES, RawTable, Rows, Wanted, check_width
from seqtab.errors import InputError, bad_input

DELIMITERS = ",;\t|"


class _Start(NamedTuple):
    """The file's first rows under one delimiter."""

    merit: tuple[int, int, int]
    delimiter: str
    header: list[str]
    before: int  # lines above the header
    after: int  # the same, with the header's own


class Delimited(RawTable):
    def __init__(self, file: Path, wanted: Wanted, comments: bool = False) -> None:
        """`comments` allows lines that start with # among the rows."""
        self.file, self.wanted, self.comments = file, wanted, comments
        csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
        first = self._first_lines()
        starts = [_start(first, d, wanted.names) for d in wanted.reading.delimiter or DELIMITERS]
        if not (found := [start for start in starts if start]):
            raise bad_input(file, "the file is empty", "Export it again, with a header and rows")
        _, self.delimiter, self.header, before, self.skipped = max(found, key=lambda s: s.merit)
        check_width(file, len(self.header))
        line = "".join(first[before : self.skipped]).strip()
        self.padded = self.delimiter + " " in line
        # A program that quotes everything has only "" to write for a missing value.
        self.quotes_all = line.count('"') >= 2 * len(self.header)

    @cached_property
    def survey(self) -> text.Survey:
        return text.survey(self.file, self.wanted.reading.encoding)

    def body(self) -> Iterator[str]:
        """The lines below the header."""
        key = f"{self.wanted.section}.encoding"
        return islice(text.lines_of(self.file, self.survey.encoding, key), self.skipped, None)

    def rows(self, columns: Sequence[int]) -> Rows:
        reader, line = _reader(self.body(), self.delimiter, strict=True), self.skipped + 1
        try:
            for record in reader:
                place, line = f"line {line}", self.skipped + reader.line_num + 1
                cells = headers.trimmed(record)
                if not cells or cells == self.header:  # joined files repeat the header
                    continue
                fits = len(cells) <= len(self.header) <= len(record)
                # A row that fits the header may have an id that starts with "#".
                if self.comments and cells[0].startswith("#") and not (fits and any(columns[:1])):
                    continue
                if not fits:
                    raise self.misfit(place, len(record))
                yield place, [record[column].strip(SPACES) or None for column in columns]
        except csv.Error as error:
            cure = "Close every quote, and double those inside a cell"
            problem = f"this is not valid CSV ({error})"
            raise bad_input(self.file, problem, cure, row=f"line {line}") from None

    def misfit(self, place: str, cells: int) -> InputError:
        problem = f"there are {cells:,} cells, but the header has {len(self.header):,}"
        cure = f"Give each row the header's columns, and quote values that hold {self.delimiter!r}"
        return bad_input(self.file, problem, cure, row=place)

    def _first_lines(self) -> list[str]:
        encoding = text.survey(self.file, self.wanted.reading.encoding, whole=False).encoding
        first: list[str] = []
        with closing(text.lines_of(self.file, encoding)) as lines:
            for line in islice(lines, headers.SEARCHED_ROWS):
                check_width(self.file, 0 if first else max(map(line.count, DELIMITERS)) // 10)
                first.append(line)
                if sum(map(len, first)) > LONGEST_ROW // 16:
                    break
        return first


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _start(lines: list[str], delimiter: str, names: Sequence[str]) -> _Start | None:
    reader, rows, ends = _reader(lines, delimiter, strict=False), [], [0]
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    # Comments, and the line by which Excel is told the delimiter, are no header.
    uncommented: list[list[str]] = [
        [] if row and row[0].startswith(("# ", "sep=")) else row for row in rows
    ]
    if (index := headers.find_header(uncommented, names)) is None:
        return None
    header = headers.trimmed(rows[index])
    agreeing = sum(len(row) >= len(header) > 1 for row in rows[index:])
    merit = (headers.count_wanted(header, names), agreeing, len(header))
    return _Start(merit, delimiter, header, ends[index], ends[index + 1])
