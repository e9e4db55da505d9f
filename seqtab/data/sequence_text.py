"""Lines of text, and the exact integers in them."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from seqtab.errors import InputError, bad_input, excerpt

MAX_DIGITS = 1000

_TERM = rf"(?:0|-?[1-9][0-9]{{0,{MAX_DIGITS - 1}}}+)"
_PLAIN = re.compile(rf"{_TERM}(?:,{_TERM})*+")
_INTEGER = re.compile(r"[+-]?([0-9]+)")
_GROUPED = re.compile(r"[+-]?[0-9]{1,3}(?:,[0-9]{3})+")
# A spreadsheet's #N/A among the terms is no comment.
_COMMENT = re.compile(r"^#|\s#(?:\s|$)")
_ENCLOSERS = ('""', "[]", "{}", "()")
_WIDE_ENCODINGS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


@dataclass(frozen=True, slots=True)
class Place:
    file: Path | str
    row: str | None = None
    column: str | None = None

    def error(self, problem: str, cure: str) -> InputError:
        return bad_input(self.file, problem, cure, column=self.column, row=self.row)


def read_lines(file: Path) -> Iterator[str]:
    """Gzipped or not, with their line ends.

    Bytes that are not UTF-8 become U+FFFD: harmless in a comment, and refused in a term or id.
    """
    try:
        with file.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            start = stream.peek(4)
            wide = (name for marks, name in _WIDE_ENCODINGS if start.startswith(marks))
            with io.TextIOWrapper(stream, next(wide, "utf-8"), "replace", newline="") as lines:
                for number, line in enumerate(lines, 1):
                    if "\0" in line:
                        cure = "Save it as UTF-8 text, plain or gzipped"
                        raise bad_input(file, "this is not text", cure, row=f"line {number}")
                    # Joining files leaves their byte order marks at the starts of lines.
                    yield line.lstrip("\ufeff")
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(file, error) from error


def unreadable(file: Path, error: Exception) -> InputError:
    if isinstance(error, FileNotFoundError):
        return bad_input(file, "there is no such file", "Correct the path")
    return bad_input(file, f"cannot be read ({error})", "Give a complete, readable file")


def content_lines(file: Path) -> Iterator[tuple[Place, str]]:
    """Without `#` comments, blank lines, or a spreadsheet's rows of empty cells."""
    for number, line in enumerate(read_lines(file), 1):
        text = (_COMMENT.split(line.strip(), 1)[0] if "#" in line else line).strip()
        if text.strip(",; \t"):
            yield Place(file, f"line {number}"), text


def split_terms(text: str, place: Place) -> list[str]:
    """Commas and spaces, or else semicolons, separate terms. Brackets may enclose them."""
    text = text.strip()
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
