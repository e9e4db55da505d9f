"""Reads JSON Lines, or one JSON array of objects. Nested values become columns."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from seqtab.data.read.formats import headers, text
from seqtab.data.read.formats.nesting import NestingError, flattened, too_deep
from seqtab.data.read.formats.raw import RawTable, Rows, Wanted, check_width
from seqtab.errors import InputError, bad_input, excerpt

_LARGEST_ARRAY = 2**27  # characters; unlike lines, an array is parsed at once


class JsonLines(RawTable):
    def __init__(self, file: Path, wanted: Wanted) -> None:
        self.file, self.wanted = file, wanted
        self._encoding = text.survey(file, wanted.reading.encoding).encoding
        keys: dict[str, None] = {}
        # An object may leave out what is missing, so any line may be the first with some key.
        for _, record in self._records():
            if record.keys() - keys.keys():
                keys |= dict.fromkeys(record)
                check_width(file, len(keys))
                if headers.suffices(list(keys), wanted):
                    break
        if not keys:
            raise bad_input(file, "the file is empty", "Export it again, with one object per line")
        self.header = list(keys)

    @property
    def encoding(self) -> str:
        return self._encoding

    def rows(self, columns: Sequence[int]) -> Rows:
        names = [self.header[column] for column in columns]
        return ((place, [record.get(name) for name in names]) for place, record in self._records())

    def _records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        key = f"{self.wanted.section}.encoding"
        lines = text.lines_of(self.file, self.encoding, key, _LARGEST_ARRAY)
        place = None
        for number, line in enumerate(lines, 1):
            if line.lstrip().startswith("[") and place is None:
                yield from self._array(chain("\n" * (number - 1), [line], lines))
            elif line.strip():
                place = f"line {number}"
                yield place, self._flat(self._parsed(line, place), place)

    def _array(self, lines: Iterator[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        parts, size = [], 0
        for line in lines:
            parts.append(line)
            if (size := size + len(line)) > _LARGEST_ARRAY:
                problem = f"the array is longer than the limit of {_LARGEST_ARRAY:,} characters"
                raise bad_input(self.file, problem, "Write one object per line")
        for number, record in enumerate(self._parsed("".join(parts), None), 1):
            yield f"row {number}", self._flat(record, f"row {number}")

    def _parsed(self, content: str, place: str | None) -> Any:
        try:
            return json.loads(content)
        except RecursionError:
            raise self._refusal(too_deep(), place) from None
        except ValueError as error:
            problem = f"this is not valid JSON ({getattr(error, 'msg', 'a number is too long')})"
            place = place or f"line {getattr(error, 'lineno', 1)}"
            raise bad_input(self.file, problem, "Write one object per line", row=place) from None

    def _flat(self, record: object, place: str) -> dict[str, Any]:
        if not isinstance(record, dict):
            problem = f"expected an object, found {excerpt(record)}"
            raise bad_input(self.file, problem, "Write one object per line", row=place)
        try:
            return flattened(record)
        except NestingError as error:
            raise self._refusal(error, place) from None

    def _refusal(self, error: NestingError, place: str | None) -> InputError:
        return bad_input(self.file, str(error), error.cure, column=error.column, row=place)
