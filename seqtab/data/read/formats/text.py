"""Turns a file's bytes into lines of text, whatever its compression, encoding and line ends."""

import codecs
import gzip
import io
import re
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
_GLIMPSE = 2**14  # bytes at either end of a file, from which its layout is told
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_TO_FIRST_NON_ASCII_LINE = re.compile(rb"[\0-\x7f]*[^\r\n]*.?", re.DOTALL)
# Bad bytes become a lone surrogate. Unlike U+FFFD, no valid text holds one.
_UNDECODED = "\udcff"
codecs.register_error("seqtab.mark", lambda error: (_UNDECODED, error.end))


class TextSurvey(NamedTuple):
    encoding: str
    plain: bool  # UTF-8 whose lines all end in LF alone
    last_line: str  # of those that were surveyed and hold a letter or a digit; maybe only its end


@contextmanager
def _opened(file: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    try:
        with file.open("rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(file, error) from None


def small_content(file: Path, limit: int) -> bytes | None:
    """Return a file's bytes, uncompressed, or None if there are more than `limit`."""
    with _opened(file) as stream:
        content = b""
        while len(content) <= limit and (chunk := stream.read(1 << 16)):
            content += chunk
    return content if len(content) <= limit else None


def is_gzipped(file: Path) -> bool:
    with _opened(file) as stream:
        return isinstance(stream, gzip.GzipFile)


def is_empty(file: Path) -> bool:
    """Tell whether a file has no bytes, even if it is gzipped."""
    with _opened(file) as stream:
        return not stream.read(1)


def glimpse(file: Path) -> str:
    """Return the start of a file as text, which is enough to recognise its format."""
    with _opened(file) as stream:
        start = stream.read(_GLIMPSE)
    encoding = (b"\0" in start and _detect(start)) or "utf-8"
    return start.decode(encoding, "replace").lstrip("\ufeff")


def survey(file: Path, declared: str | None = None, whole: bool = True) -> TextSurvey:
    """Find the encoding of the whole file, or of its start. UTF-16 and 32 overrule `declared`."""
    detected, plain, sample = None, True, b""
    size, end = 0, b""
    with _opened(file) as stream:
        while chunk := stream.read(_CHUNK) + stream.readline(_CHUNK):
            sample = sample[:4096] + chunk  # only a file's start can show that it is UTF-16
            if not detected and (not chunk.isascii() or b"\0" in chunk):
                detected = _detect(sample)
            plain = plain and not any(mark in chunk for mark in (b"\r", b"\0", codecs.BOM_UTF8))
            size, end = size + len(chunk), (end + chunk[-_GLIMPSE:])[-_GLIMPSE:]
            if not whole:
                break
    encoding = detected if detected in _WIDE else declared or detected or "utf-8"
    # The first bytes may be a byte order mark, without which the end cannot be decoded.
    lines = (sample[: 4 * (size > len(end))] + end).decode(encoding, "replace").splitlines()
    last = next((line for line in reversed(lines) if re.search(r"\w", line)), "")
    return TextSurvey(encoding, plain and encoding == "utf-8", last)


def _detect(sample: bytes) -> str | None:
    # Imported late, as ASCII needs no detection. charset_normalizer is no substitute: it ranks
    # by how natural a text looks, and so takes some valid UTF-8 for cp1252.
    import chardet

    sample += b"\n\n"  # or a last letter in cp1252 may pass for UTF-8 that was cut short
    # Later lines must not outvote this one, or a file that mixes encodings would not be refused.
    end = next(_TO_FIRST_NON_ASCII_LINE.finditer(sample)).end()
    known = ("utf-8", *_WIDE, WINDOWS)
    found = chardet.detect(sample, max_bytes=end, include_encodings=known, compat_names=False)
    return found["encoding"]


def lines_of(
    file: Path, encoding: str, key: str | None = None, longest: int = LONGEST_ROW
) -> Generator[str, None, None]:
    """Yield the lines of a text file, with every line end as LF.

    `key` is the project file's key for the encoding. Without it, bad bytes become U+FFFD.
    """
    errors = "seqtab.mark" if key else "replace"
    with _opened(file) as stream, io.TextIOWrapper(stream, encoding, errors) as text:
        for number, line in enumerate(iter(partial(text.readline, longest + 1), ""), 1):
            problem, cure = None, "Save it as UTF-8 text, plain or gzipped"
            if "\0" in line:
                problem = "this is not text"
            elif len(line) > longest:
                problem = f"the line is longer than the limit of {longest:,} characters"
                cure = "Shorten its cells"
            elif _UNDECODED in line:
                problem = f"this is not {encoding} text"
                cure = f"Save it as UTF-8, or set `{key}`"
            if problem:
                raise bad_input(file, problem, cure, row=f"line {number}")
            # Joining files leaves their byte order marks at the starts of lines.
            yield line.lstrip("\ufeff")


def log_lines(file: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line that is not blank, whatever bytes it holds.

    A server logs what clients send, so a bad byte is written as \\xff, as most servers write it.
    """
    with _opened(file) as stream, io.TextIOWrapper(stream, encoding, "backslashreplace") as text:
        number = 1
        for line in iter(partial(text.readline, LONGEST_ROW), ""):
            # Rotating a log that is being written leaves zeros at its start.
            if content := line.strip("\0\ufeff \n"):
                yield number, content
            number += line[-1] == "\n"
