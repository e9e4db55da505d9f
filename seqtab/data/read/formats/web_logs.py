"""Reads web servers' logs: the common and combined layouts, and the W3C's extended one.

Real logs have damaged lines, so a line that does not parse is skipped and reported by its number.
"""

import csv
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from seqtab.data.read.formats import headers, text
from seqtab.data.read.formats.raw import RawTable, Rows, Wanted, check_width
from seqtab.errors import bad_input, excerpt

_Entries = Iterator[tuple[int, str, Sequence[str | None] | None]]  # number, line, cells if any

_MOST_NAMED = 10  # lines in a warning
_MONTHS = {
    "Jan": "01", "Feb": "02", "Mar": "03", "Apr": "04", "May": "05", "Jun": "06",
    "Jul": "07", "Aug": "08", "Sep": "09", "Oct": "10", "Nov": "11", "Dec": "12",
}  # fmt: skip
_QUOTED = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
# Older servers do not escape quotes. The bound keeps a line full of them from taking long.
_LOOSELY_QUOTED = rf'{_QUOTED}(?:"{_QUOTED}){{0,4}}?'
_ACCESS = re.compile(
    rf"""(?:([\w.-]++(?::\d++)?)\ (?=[\da-f]*+[.:]))?  # the virtual host, if an address follows
    ([\w.:%-]++)(?:,\ [\da-f.:]++)*+                   # the client, and any proxies
    \ \S++\ ([^\[]{{1,200}}?)                          # the identity, and the login
    \ \[(\d\d/\w\w\w/\d{{4}}:[^\]]{{8,30}}+|\d{{4}}-\d\d-\d\d[^\]]*+)\]
    \ ++"({_LOOSELY_QUOTED})"\ (\d\d\d|-)\ (\d++|-)    # the request, the status and the bytes
    (?:\ "({_LOOSELY_QUOTED})"\ "({_LOOSELY_QUOTED})")?  # the referrer and the agent
    (?:\s((?:[^"]++|"{_QUOTED}")*+))?                  # whatever else the server appends""",
    re.VERBOSE,
)
_SPACE = r" (?!HTTP/[\d.]+$)"  # one that a careless client left in the address
_REQUEST = re.compile(
    rf"([A-Z][A-Z_-]*+) ((?:[^ ?]++|{_SPACE})*+)(?:\?((?:[^ ]++|{_SPACE})*+))?(?: (.*))?"
)
_STAMP = re.compile(r':\d\d:\d\d[^\]]{0,16}\] "')
_FORWARDED = re.compile(r'"(\d{1,3}(?:\.\d{1,3}){3}|[\da-f]*:[\da-f:.]+)[",]')  # the first address
_FIELDS = re.compile(r"#Fields:(.*\S)", re.IGNORECASE)


def is_access_log(lines: Sequence[str]) -> bool:
    """Tell whether a file's first lines are in the common or the combined layout."""
    return 0 < len(lines) <= 4 * sum(bool(_ACCESS.fullmatch(line)) for line in lines)


def is_w3c_log(lines: Sequence[str]) -> bool:
    """Tell whether a file starts with directives, one of which names the fields."""
    return any(map(_FIELDS.match, takewhile(lambda line: line.startswith("#"), lines)))


class WebLog(RawTable):
    """A log with one event on each line, in which `-` stands for a missing value."""

    layout: str  # for messages

    def __init__(self, file: Path, wanted: Wanted) -> None:
        self.file = file
        self._encoding = text.survey(file, wanted.reading.encoding).encoding
        self._notes: list[str] = []

    @property
    def encoding(self) -> str:
        return self._encoding

    @property
    def notes(self) -> list[str]:
        return self._notes

    def rows(self, columns: Sequence[int]) -> Rows:
        parsed, skipped, example = 0, 0, ""
        numbers: list[int] = []
        for number, line, cells in self._entries():
            if cells is not None:
                parsed += 1
                yield (
                    f"line {number}",
                    [None if cells[i] in ("", "-") else cells[i] for i in columns],
                )
            elif (skipped := skipped + 1) <= _MOST_NAMED:
                numbers.append(number)
                example = example or line
        if skipped:
            self._report(skipped, parsed, numbers, example)

    @abstractmethod
    def _entries(self) -> _Entries:
        """Yield each line that should be an event, with None for its cells if it does not parse."""

    def _report(self, skipped: int, parsed: int, numbers: list[int], example: str) -> None:
        named = ", ".join(map(str, numbers))
        named += f" and {skipped - len(numbers):,} more" if skipped > len(numbers) else ""
        lines = f"line {named} does" if skipped == 1 else f"lines {named} do"
        problem = f"{lines} not fit {self.layout}"
        if skipped > max(parsed, _MOST_NAMED):
            cure = "That is most of the file. Keep one layout in it, or convert it to CSV"
            raise bad_input(self.file, problem, cure)
        self._notes = [
            f"In {self.file.name!r}, {problem}, and {'is' if skipped == 1 else 'are'} skipped. "
            f"Line {numbers[0]} reads {excerpt(example)}."
        ]


class AccessLog(WebLog):
    """A log as Apache and nginx write it by default."""

    layout = "the common or the combined layout of logs"

    def __init__(self, file: Path, wanted: Wanted) -> None:
        super().__init__(file, wanted)
        self.header = [
            "ip", "time", "method", "path", "query", "protocol", "status", "bytes",
            "referrer", "agent", "login", "host", "extra", "forwarded",
        ]  # fmt: skip

    def _entries(self) -> _Entries:
        for number, line in text.log_lines(self.file, self.encoding):
            if not (found := _ACCESS.fullmatch(line)) or _is_glued(line):
                yield number, line, None
                continue
            host, ip, login, time, request, status, size, referrer, agent, extra = found.groups()
            # What is no HTTP request, such as a TLS handshake, is kept whole as the path.
            asked = _REQUEST.fullmatch(request)
            parts = asked.groups() if asked else (None, request, None, None)
            size = "0" if size == "-" else size  # as Apache writes it
            cells = ip, _iso(time), *parts, status, size, referrer, agent, login, host, extra
            forwarded = _FORWARDED.match(extra or "")
            yield number, line, (*cells, forwarded and forwarded[1])


class W3cLog(WebLog):
    """A log whose line `#Fields:` names its columns, as IIS and CloudFront write it."""

    layout = "the `#Fields:` of the log"

    def __init__(self, file: Path, wanted: Wanted) -> None:
        super().__init__(file, wanted)
        self.header = []
        # IIS names the fields again when it restarts, and they may have changed by then.
        for _, line in text.log_lines(file, self.encoding):
            if names := _field_names(line):
                self.header = list(dict.fromkeys([*self.header, *names]))
                check_width(file, len(self.header))
                if headers.suffices(self.header, wanted):
                    break

    def _entries(self) -> _Entries:
        names: list[str] = []
        places: list[int] = []
        clock = None
        for number, line in text.log_lines(self.file, self.encoding):
            if line.startswith("#"):
                names = _field_names(line) or names
                places = [names.index(name) if name in names else -1 for name in self.header]
                clock = names.index("time") if "time" in names else None
                continue
            cells = _w3c_cells(line)
            if len(cells) != len(names):
                yield number, line, None
                continue
            if clock is not None and cells[clock][-1:].isdigit() and ":" in cells[clock][:3]:
                cells[clock] += "Z"  # the standard has all times in UTC
            cells.append("-")  # for the columns that this part of the log lacks
            yield number, line, [cells[place] for place in places]


def _is_glued(line: str) -> bool:
    """Tell whether two requests share a line, as when a server has stopped in the middle of one."""
    return line.count('] "') > 1 and len(_STAMP.findall(line)) > 1


def _iso(time: str) -> str:
    """Rewrite 01/Mar/2024:06:35:01 +0000, since ISO times are read many times faster."""
    if month := _MONTHS.get(time[3:6]):
        return f"{time[7:11]}-{month}-{time[:2]} {time[12:].replace(' ', '')}"
    return time


def _field_names(line: str) -> list[str]:
    found = _FIELDS.match(line)
    return found[1].split() if found else []


def _w3c_cells(line: str) -> list[str]:
    separator = "\t" if "\t" in line else " "
    if f'{separator}"' in line:
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=separator, strict=True))
    return line.split(separator)
