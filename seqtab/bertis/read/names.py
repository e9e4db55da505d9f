"""Reads the names of sequences, in the format of the OEIS's file `names.gz`."""

import json
from collections.abc import Iterable
from pathlib import Path

from seqtab.bertis.read.text import Location
from seqtab.data.read.formats.text import lines_of, survey
from seqtab.errors import bad_input, excerpt

NAMES = "names.json"
_FORM = "Write an id, a space and a name, as in 'A000045 Fibonacci numbers'"


def read_names(files: Iterable[Path]) -> dict[str, str]:
    """Read an id and a name from each line. Only a whole line can be a comment."""
    names: dict[str, str] = {}
    for file in files:
        before = len(names)
        for number, line in enumerate(lines_of(file, survey(file).encoding), 1):
            if not (words := line.strip().split(maxsplit=1)) or words[0].startswith("#"):
                continue
            where = Location(file, f"line {number}")
            if len(words) == 1:
                raise where.error(f"{excerpt(words[0])} has no name after it", _FORM)
            if words[1].startswith(","):
                raise where.error("this is a sequence's terms, and not its name", _FORM)
            if names.setdefault(words[0], words[1]) != words[1]:
                raise where.error(f"{excerpt(words[0])} already has another name", "Keep one")
        if len(names) == before:
            raise bad_input(file, "there are no new names in it", "Fill it, or leave it out")
    return names


def save_names(names: dict[str, str], folder: Path) -> None:
    (folder / NAMES).write_text(json.dumps(names), "ascii")


def load_names(folder: Path) -> dict[str, str]:
    return json.loads((folder / NAMES).read_bytes())
