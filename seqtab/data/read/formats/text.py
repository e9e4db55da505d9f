"""Turns a file's bytes into lines of text, whatever its compression, encoding and line ends."""

import codecs
import gzip
import io
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from seqtab.data.read.formats.raw import LONGEST_ROW, unreadable
from seqtab.errors import bad_input

WINDOWS = "cp1252"
_CHUNK = 2**20
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


class TextSurvey(NamedTuple):
    encoding: str
    plain: bool  # UTF-8 whose lines all end in LF alone


@contextmanager
def _opened(file: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    try:
        with file.open("rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(file, error) from None


def is_gzipped(file: Path) -> bool:
    with _opened(file) as stream:
        return isinstance(stream, gzip.GzipFile)


def survey(file: Path, declared: str | None = None, whole: bool = True) -> TextSurvey:
    """What a byte order mark or the user says; else UTF-8; else, if it never is UTF-8, cp1252."""
    with _opened(file) as stream:
        chunk = stream.read(_CHUNK)
        if known := _wide(chunk) or declared:
            return TextSurvey(known, False)
        decoder, plain, ascii_only = codecs.getincrementaldecoder("utf-8")(), True, True
        while chunk:
            try:
                text = decoder.decode(chunk)
            except UnicodeDecodeError as error:
                ascii_only &= error.object[: error.start].isascii()
                return TextSurvey(WINDOWS if ascii_only else "utf-8", False)
            ascii_only &= text.isascii()
            plain &= not any(mark in text for mark in "\r\0") and "\ufeff" not in text
            chunk = stream.read(_CHUNK) if whole else b""
        if whole and decoder.getstate()[0]:  # it ends within a character
            return TextSurvey(WINDOWS if ascii_only else "utf-8", False)
        return TextSurvey("utf-8", plain)


def _wide(start: bytes) -> str | None:
    for name, marks in _MARKS.items():
        if start.startswith(marks):
            return name
    # Without a mark, every other byte of a header is zero.
    even, odd = start[0:8:2], start[1:8:2]
    if len(start) >= 8 and not (any(even) and any(odd)) and (all(even) or all(odd)):
        return "utf-16-le" if all(even) else "utf-16-be"
    return None


def lines_of(
    file: Path, encoding: str, key: str | None = None, longest: int = LONGEST_ROW
) -> Generator[str, None, None]:
    """Yield the lines of a text file, with every line end as LF.

    `key` is the project file's key for the encoding. Without it, bad bytes become U+FFFD.
    """
    with _opened(file) as stream, io.TextIOWrapper(stream, encoding, "replace") as text:
        for number, line in enumerate(iter(partial(text.readline, longest + 1), ""), 1):
            problem, cure = None, "Save it as UTF-8 text, plain or gzipped"
            if "\0" in line:
                problem = "this is not text"
            elif len(line) > longest:
                problem = f"the line is longer than the limit of {longest:,} characters"
                cure = "Shorten its cells"
            elif key and "\ufffd" in line and not _decodes(file, encoding):
                problem = f"this is not {encoding} text"
                cure = f"Save it as UTF-8, or set `{key}`"
            elif "\ufffd" in line:
                key = None  # the file itself holds this character, so stop checking
            if problem:
                raise bad_input(file, problem, cure, row=f"line {number}")
            # Joining files leaves their byte order marks at the starts of lines.
            yield line.lstrip("\ufeff")


def _decodes(file: Path, encoding: str) -> bool:
    with _opened(file) as stream, io.TextIOWrapper(stream, encoding) as text:
        try:
            while text.read(_CHUNK):
                pass
        except UnicodeError:
            return False
    return True
