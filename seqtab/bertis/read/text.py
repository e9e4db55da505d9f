"""Lines of text, and the exact integers in them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from seqtab.data.read.formats.text import lines_of, survey
from seqtab.errors import InputError, bad_input, excerpt

MAX_DIGITS = 1000

_TERM = rf"(?:0|-?[1-9][0-9]{{0,{MAX_DIGITS - 1}}}+)"
_PLAIN = re.compile(rf"{_TERM}(?:,{_TERM})*+")
_INTEGER = re.compile(r"[+-]?([0-9]+)")
_GROUPED = re.compile(r"[+-]?[0-9]{1,3}(?:,[0-9]{3})+")
# A spreadsheet's #N/A among the terms is no comment.
_COMMENT = re.compile(r"^#(?!(?:N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?)\s*[,;])|^sep=.$|\s#(?:\s|$)")
_QUOTED_CELLS = re.compile(r'"[^",;]*"(?:[,;]"[^",;]*")+')
_ENCLOSERS = ('""', "[]", "{}", "()")


@dataclass(frozen=True, slots=True)
class Place:
    file: Path | str
    row: str | None = None
    column: str | None = None

    def error(self, problem: str, cure: str) -> InputError:
        return bad_input(self.file, problem, cure, column=self.column, row=self.row)


def read_lines(file: Path) -> Iterator[str]:
    """Bytes that do not decode become U+FFFD: harmless in a comment, and refused in a term."""
    return lines_of(file, survey(file, whole=False).encoding)


def content_lines(file: Path) -> Iterator[tuple[Place, str]]:
    """Without `#` comments, blank lines, or a spreadsheet's rows of empty cells."""
    for number, line in enumerate(read_lines(file), 1):
        text = (_COMMENT.split(line.strip(), 1)[0] if "#" in line or "=" in line else line).strip()
        if text.strip(",; \t"):
            yield Place(file, f"line {number}"), text


def split_terms(text: str, place: Place) -> list[str]:
    """Commas and spaces, or else semicolons, separate terms. Brackets may enclose them."""
    text = text.strip()
    if _QUOTED_CELLS.fullmatch(text):
        text = text.replace('"', "")
    for pair in _ENCLOSERS:
        if len(text) > 1 and text[0] + text[-1] == pair:
            text = text[1:-1].strip()
    if "," not in text:
        text = text.replace(";", ",")
    # `stripped` has one comma in front; a spreadsheet pads short rows at the end.
    text = text.removeprefix(",").rstrip(", \t")
    if not text:
        raise place.error("the sequence has no terms", "Give its terms, or remove it")
    words = [word.strip(",") for word in text.split()]
    joined = [word for word in words if "," in word]
    if len(words) > 1 and joined and all(map(_GROUPED.fullmatch, joined)):
        raise place.error(
            f"{excerpt(joined[0])} may be one term or several",
            "Remove thousands separators, or separate all terms in the same way",
        )
    return [term for cell in text.split(",") for term in cell.split() or [""]]


def parse_term(text: str, position: int, place: Place) -> int:
    """Stricter than `int`, which takes `1_0` and any script's digits, and is slow on long text."""
    found = _INTEGER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))
    if found is None:
        raise place.error(
            f"term {position} is {excerpt(text) if text else 'empty'}, not an integer",
            "Write every term in full with the digits 0 to 9, separated by commas or spaces",
        )
    digits = found[1]
    if len(digits) > MAX_DIGITS:
        raise place.error(
            f"term {position} has {len(digits):,} digits, over the limit of {MAX_DIGITS:,}",
            "End the sequence before this term",
        )
    if digits[0] == "0" and len(digits) > 1:
        raise place.error(
            f"term {position} is {excerpt(text)}, which starts with a zero",
            "Remove leading zeros and thousands separators",
        )
    return int(found[0])


def parse_terms(text: str, place: Place) -> list[int]:
    plain = text.removeprefix(",").removesuffix(",")
    if _PLAIN.fullmatch(plain):
        return list(map(int, plain.split(",")))
    return [parse_term(term, i, place) for i, term in enumerate(split_terms(text, place), 1)]
