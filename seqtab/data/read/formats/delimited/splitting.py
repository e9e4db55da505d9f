"""Splits lines into cells: at a delimiter as in CSV, or at the spaces that align columns."""

import csv
import re
from collections.abc import Iterable, Iterator

# Cells are separated by any spaces, or else by two or more, and then may hold single ones.
ANY_SPACES, WIDE_GAPS = " ", "  "
_WORD = re.compile(
    r"""\d\S{5,}+\ \d\d?:\d\d\S*+(?:\ (?:[AP]M|UTC|[+-]\d\d:?00|[+-]\d\d:?30)\b)?  # day and clock
    |"(?:[^"]|"")*+"(?!\S)
    |\S+""",
    re.VERBOSE,
)
_PHRASE = re.compile(r"\S+(?: \S+)*")
_STAND_IN = "\udcfe"  # for a delimiter of several characters; no valid text holds it

Records = Iterator[tuple[int, list[str]]]  # how many lines have been read, and the cells of a row


def records(
    lines: Iterable[str], delimiter: str, header: str = "", strict: bool = False
) -> Records:
    """Split the lines. With wide gaps, the line `header` shows which cells of a row are empty."""
    if delimiter == ANY_SPACES:
        return enumerate(([*map(_unquoted, _WORD.findall(line))] for line in lines), 1)
    if delimiter == WIDE_GAPS:
        titles = [title.span() for title in _PHRASE.finditer(header.expandtabs())]
        return enumerate((_aligned(line, titles) for line in lines), 1)
    if len(delimiter) > 1:
        marked = (line.replace(delimiter, _STAND_IN) for line in lines)
        return (
            (end, [cell.replace(_STAND_IN, delimiter) for cell in row])
            for end, row in records(marked, _STAND_IN, strict=strict)
        )
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return ((reader.line_num, row) for row in reader)


def _unquoted(word: str) -> str:
    return word[1:-1].replace('""', '"') if word[0] == '"' == word[-1] else word


def _aligned(line: str, titles: list[tuple[int, int]]) -> list[str]:
    """Return a line's phrases. If some are missing, each goes under the one title above it."""
    phrases: list[str] = _PHRASE.findall(line)
    if not 0 < len(phrases) < len(titles):
        return phrases
    cells = [""] * len(titles)
    for phrase in _PHRASE.finditer(line.expandtabs()):
        start, end = phrase.span()
        above = [i for i, (left, right) in enumerate(titles) if left < end and start < right]
        if len(above) != 1 or cells[above[0]]:
            return phrases
        cells[above[0]] = phrase[0]
    return cells
