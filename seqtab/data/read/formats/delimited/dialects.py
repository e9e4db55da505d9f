"""Works out from a file's first lines what separates its cells, and where its table starts."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from seqtab.data.read.formats import headers
from seqtab.data.read.formats.delimited.splitting import ANY_SPACES, WIDE_GAPS, records
from seqtab.data.read.formats.layout.cells import is_value, trimmed
from seqtab.data.read.formats.layout.top import TableTop, find_top
from seqtab.data.read.formats.raw import Wanted

DELIMITERS = ",;\t|"
_UNUSUAL = ("::", "||", "\x01", "^", "~")  # Hive writes the byte 1
_WITH_COMMA = re.compile(r"[-+]?(\d[\d.]*,\d+|\d\d?\d?(,\d\d\d)+(\.\d+)?)")
RULE = re.compile(r"(?=.*[-=]{3})[-=+|:\s]*")  # as database shells draw it around the rows


class Dialect(NamedTuple):
    """How the file's first lines read with one delimiter."""

    delimiter: str
    top: TableTop
    header_line: str
    skipped: int  # the lines above the first row
    rows: list[list[str]]  # the first ones
    wanted: int  # how many of the wanted columns it has
    agreeing: int  # how many rows, the header among them, have a cell for every column

    @property
    def filled(self) -> int:
        """How many columns hold anything."""
        return len({column for row in self.rows for column, cell in enumerate(row) if cell})

    @property
    def convincing(self) -> bool:
        """Whether this looks like a table that was split in the right places."""
        return bool(self.wanted) or 3 * self.agreeing > 2 * (sum(map(any, self.rows)) + 1)


def find_dialect(lines: list[str], wanted: Wanted) -> Dialect | None:
    """Return the dialect that reads the lines best, or None if they are all blank."""
    if stated := wanted.reading.delimiter:
        return _spaced(lines, wanted) if stated == " " else _dialect(lines, stated, wanted)
    text = "".join(lines)
    best = _best(_dialect(lines, d, wanted) for d in [d for d in DELIMITERS if d in text] or ",")
    if best is None or _is_plain(best):
        return best
    unusual = (_dialect(lines, d, wanted) for d in _UNUSUAL if d in text)
    # Cells hold bars and commas more often than they hold these, so these win a tie.
    best = _best([*(other for other in unusual if other and other.convincing), best])
    spaced = _spaced(lines, wanted) if " " in text else None
    if not (best and spaced and spaced.convincing):
        return best
    # Cells often hold spaces, so these need more than agreement to beat a delimiter that fits.
    if best.convincing and best.agreeing > 1 and best.wanted >= spaced.wanted:
        words = [cell for row in spaced.rows for cell in row if best.delimiter in cell]
        in_numbers = words and all(map(_WITH_COMMA.fullmatch, words))
        has_header = spaced.top.written and spaced.agreeing > best.agreeing
        return spaced if in_numbers or has_header else best
    return _best([best, spaced])


def _spaced(lines: list[str], wanted: Wanted) -> Dialect | None:
    return _best(_dialect(lines, d, wanted) for d in (WIDE_GAPS, ANY_SPACES))


def _is_plain(dialect: Dialect) -> bool:
    """Tell whether the dialect finds an ordinary header, so that no other needs to be tried."""
    if not dialect.top.written or "||" in dialect.header_line:
        return False
    ordinary = dialect.agreeing > 1 and not re.search(r"\d\d|::", dialect.header_line)
    return ordinary or bool(dialect.wanted)


def _best(dialects: Iterable[Dialect | None]) -> Dialect | None:
    found = filter(None, dialects)
    return max(found, key=lambda d: (d.wanted, d.agreeing, d.filled), default=None)


def _is_aside(line: str) -> bool:
    """Tell whether a line is a comment, a rule, or the one that tells Excel the delimiter."""
    return line.lstrip('" ').startswith(("# ", "sep=")) or bool(RULE.fullmatch(line[:10_000]))


def _commented_header(line: str, delimiter: str, top: TableTop) -> TableTop | None:
    """Take a comment above the rows for their header if it has a name for each, as NumPy's has."""
    if not line.startswith("# "):
        return None
    with suppress(csv.Error):
        names = trimmed(next(records([line[2:]], delimiter), (0, []))[1])
        if len(names) == len(top.header) and not any(map(is_value, names)):
            return TableTop(names, top.start, written=True)
    return None


def _dialect(lines: list[str], delimiter: str, wanted: Wanted) -> Dialect | None:
    rows, ends = [], [0]
    with suppress(csv.Error):
        for end, row in records(lines, delimiter):
            rows.append(row)
            ends.append(end)
    uncommented: list[list[str]] = [
        [] if _is_aside(lines[start]) else row for start, row in zip(ends, rows, strict=False)
    ]
    if (top := find_top(uncommented, wanted)) is None:
        return None
    if not (top.written or wanted.reading.header):
        top = _commented_header(lines[ends[max(top.start - 1, 0)]], delimiter, top) or top
    start, width = top.start, len(top.header)
    header_line = "".join(lines[ends[start - 1] : ends[start]]) if top.written else ""
    if top.written and start < len(rows) and RULE.fullmatch(lines[ends[start]][:10_000]):
        start += 1
    body = rows[start:]
    if delimiter == WIDE_GAPS:
        body = [row for _, row in records(lines[ends[start] :], delimiter, header_line)]
    if wanted.reading.header:  # it may name too few columns or too many, and says nothing of these
        width = len(rows[start])
    # Elsewhere a delimiter at the end of a line adds an empty cell.
    exact = delimiter in (WIDE_GAPS, ANY_SPACES) or not top.written
    fitting = sum(len(row) >= width and not (exact and any(row[width:])) for row in body)
    agreeing = fitting + top.written if width > 1 else 0
    named = top.written or agreeing  # names that were not read from the file prove nothing alone
    found = headers.count_wanted(top.header, wanted.names) if named else 0
    return Dialect(delimiter, top, header_line, ends[start], body, found, agreeing)
