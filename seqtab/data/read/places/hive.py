"""Reads the columns that Hive, Spark and others write in the names of folders, as `country=KE`."""

from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

_MISSING = ("", "__HIVE_DEFAULT_PARTITION__", "NULL")  # DuckDB writes the last

Partitions = dict[str, str | None]


def is_partition(folder_name: str) -> bool:
    return "=" in folder_name[1:]


def partitions_of(file: Path) -> Partitions:
    """Return the columns and values of the `name=value` folders directly above a file."""
    names = list(takewhile(is_partition, reversed(file.parts[:-1])))
    pairs = (name.split("=", 1) for name in reversed(names))
    return {unquote(key): None if value in _MISSING else unquote(value) for key, value in pairs}
