"""Turns nested records into columns, as analytics tools and warehouses export them.

The key `inner` of the record `outer` becomes the column `outer.inner`. So does that key in a list
of pairs such as [{"key": "inner", "value": 1}].
"""

import re
from collections.abc import Collection, Iterable
from typing import Any

from seqtab.data.read.formats.raw import DEEPEST_NESTING

_KEY_NAMES = ("key", "name", "index")
_SLOT = re.compile(r"(string|int|integer|long|float|double|bool|boolean)_?value", re.IGNORECASE)


class NestingError(ValueError):
    """A record cannot be turned into columns."""

    def __init__(self, problem: str, cure: str, column: str | None = None) -> None:
        super().__init__(problem)
        self.cure, self.column = cure, column


def too_deep() -> NestingError:
    problem = f"values are nested deeper than the limit of {DEEPEST_NESTING}"
    return NestingError(problem, "Flatten them")


def flattened(record: dict[str, Any], depth: int = 1) -> dict[str, Any]:
    """Return the record with a key for each of its nested values."""
    if depth > DEEPEST_NESTING:
        raise too_deep()
    nested = {
        name: inner
        for name, value in record.items()
        if type(value) in (dict, list) and (inner := _as_record(value)) is not None
    }
    flat = (
        {name: value for name, value in record.items() if name not in nested} if nested else record
    )
    for name, inner in nested.items():
        for key, value in flattened(inner, depth + 1).items():
            column = f"{name}.{key}"
            if flat.setdefault(column, value) is not value and flat[column] != value:
                problem = "a key and a nested key both have this name"
                raise NestingError(problem, "Rename one", column)
    return flat


def pair_fields(names: Collection[str]) -> tuple[str, str] | None:
    """Return the names of the key and the value, if a record with these names is a pair."""
    if len(names) != 2:
        return None
    key, value = sorted(names, key=str.lower)
    return (key, value) if key.lower() in _KEY_NAMES and value.lower() == "value" else None


def typed_slots(names: Iterable[str]) -> list[str]:
    """Return names such as `string_value` and `int_value`, of which a value fills just one."""
    return list(filter(_SLOT.fullmatch, names))


def _as_record(nested: dict[str, Any] | list[Any]) -> dict[str, Any] | None:
    """Return a record as it is, a list of pairs as a record, and None for any other list."""
    if isinstance(nested, dict):
        return nested
    values: dict[str, list[Any]] = {}
    names = None
    for pair in nested:
        if not isinstance(pair, dict):
            return None
        # BigQuery leaves out a value that is null.
        if (names := pair_fields(["key", "value"] if [*pair] == ["key"] else pair)) is None:
            return None
        key, value = pair[names[0]], pair.get(names[1])
        if isinstance(value, dict) and (slots := typed_slots(value)):
            value = next((value[slot] for slot in slots if value[slot] is not None), None)
        values.setdefault(str(key), []).append(value)
    # A key that comes twice keeps all its values, in a list.
    return {key: each if each[1:] else each[0] for key, each in values.items()} if names else None
