"""Parses lines of text into exact integers, with errors that say where the problem is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from seqtab.data.read.formats.text import lines_of, survey
from seqtab.errors import InputError, bad_input, excerpt

MAX_DIGITS = 1000

_TERM = rf"(?:0|-?[1-9][0-9]{{0,{MAX_DIGITS - 1}}}+)"
_PLAIN_TERMS = re.compile(rf"{_TERM}(?:,{_TERM})*+")
_INTEGER = re.compile(r"[+-]?([0-9]+)")
_GROUPED = re.compile(r"[+-]?[0-9]{1,3}(?:,[0-9]{3})+")  # a number with thousands separators
# A spreadsheet's `sep=;` line counts as a comment, but its #N/A among the terms does not.
_COMMENT = re.compile(r"^#(?!(?:N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?)\s*[,;])|^sep=.$|\s#(?:\s|$)")
_QUOTED_CELLS = re.compile(r'"[^",;]*"(?:[,;]"[^",;]*")+')
_BRACKETS = ('""', "[]", "{}", "()")


@dataclass(frozen=True, slots=True)
class Location:
    """Where in the user's input something was read."""

    file: Path | str
    row: str | None = None
    column: str | None = None

    def error(self, problem: str, cure: str) -> InputError:
        return bad_input(self.file, problem, cure, column=self.column, row=self.row)


def content_lines(file: Path) -> Iterator[tuple[Location, str]]:
    """Yield a file's lines, without comments, blank lines or a spreadsheet's empty rows."""
    # Bytes that do not decode become U+FFFD, which is harmless in a comment and refused in a term.
    for number, line in enumerate(lines_of(file, survey(file, whole=False).encoding), 1):
        text = line.strip()
        if "#" in text or "=" in text:  # far quicker than the pattern
            text = _COMMENT.split(text, 1)[0].strip()
        if text.strip(",; \t"):
            yield Location(file, f"line {number}"), text


def split_terms(text: str, where: Location) -> list[str]:
    """Split a sequence at commas and spaces, or else semicolons, inside any brackets."""
    text = text.strip()
    if _QUOTED_CELLS.fullmatch(text):
        text = text.replace('"', "")
    for pair in _BRACKETS:
        if len(text) > 1 and text[0] + text[-1] == pair:
            text = text[1:-1].strip()
    if "," not in text:
        text = text.replace(";", ",")
    # The OEIS's `stripped` file has a leading comma, and a spreadsheet pads short rows with commas.
    text = text.removeprefix(",").rstrip(", \t")
    if not text:
        raise where.error("the sequence has no terms", "Give its terms, or remove it")
    words = [word.strip(",") for word in text.split()]
    joined = [word for word in words if "," in word]
    if len(words) > 1 and joined and all(map(_GROUPED.fullmatch, joined)):
        raise where.error(
            f"{excerpt(joined[0])} may be one term or several",
            "Remove thousands separators, or separate all terms in the same way",
        )
    return [term for cell in text.split(",") for term in cell.split() or [""]]


def parse_term(text: str, position: int, where: Location) -> int:
    """Parse one term. `int` alone would accept `1_0` or any script's digits, and can be slow."""
    found = _INTEGER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))
    if found is None:
        raise where.error(
            f"term {position} is {excerpt(text) if text else 'empty'}, not an integer",
            "Write every term in full with the digits 0 to 9, separated by commas or spaces",
        )
    digits = found[1]
    if len(digits) > MAX_DIGITS:
        raise where.error(
            f"term {position} has {len(digits):,} digits, over the limit of {MAX_DIGITS:,}",
            "End the sequence before this term",
        )
    if digits[0] == "0" and len(digits) > 1:
        raise where.error(
            f"term {position} is {excerpt(text)}, which starts with a zero",
            "Remove leading zeros and thousands separators",
        )
    return int(found[0])


def parse_terms(text: str, where: Location) -> list[int]:
    """Parse a whole sequence, with a fast path for plain integers between commas."""
    plain = text.removeprefix(",").removesuffix(",")
    if _PLAIN_TERMS.fullmatch(plain):
        return list(map(int, plain.split(",")))
    return [parse_term(term, i, where) for i, term in enumerate(split_terms(text, where), 1)]
