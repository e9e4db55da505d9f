"""Expands a folder or a glob into files, by the same rules on a disk and on S3."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Protocol

# Spark and Hive leave _SUCCESS, _temporary/ and .crc files beside the data. Excel leaves ~$ files.
_HIDING = (".", "_", "~")
_NEVER_DATA = (".", "~$")


class Tree(Protocol):
    """Folders and files, wherever they are kept."""

    def names_in(self, folder: Path) -> Iterable[str]: ...

    def is_folder(self, path: Path) -> bool: ...


class Matches(NamedTuple):
    files: list[Path]
    left_out: list[Path]  # files and folders that are not read, but may hold data


def match(tree: Tree, root: Path, pattern: Sequence[str]) -> Matches:
    """Return the files below `root` that match the parts of a glob. With no parts, all match."""
    found = sorted(set(_walk(tree, root, pattern or ["**"], whole_folder=not pattern)))
    files = [path for path, read in found if read]
    entered = {folder for file in files for folder in file.parents}
    return Matches(files, [path for path, read in found if not read and path not in entered])


def _walk(
    tree: Tree, folder: Path, pattern: Sequence[str], whole_folder: bool
) -> Iterator[tuple[Path, bool]]:
    """Yield each match, and whether it is read or left out."""
    part, *rest = pattern
    if part == "**":
        yield from _walk(tree, folder, rest or ["*"], whole_folder)
    # What the pattern spells out is wanted, whatever it starts with.
    wild = glob.has_magic(part) and not part.startswith(_HIDING)
    for name in tree.names_in(folder):
        if not (name == part or fnmatchcase(name, part)) or (wild and name.startswith(_NEVER_DATA)):
            continue
        path, hidden = folder / name, wild and name.startswith(_HIDING)
        if tree.is_folder(path):
            below = pattern if part == "**" else rest
            if below and (not hidden or "=" in name):  # a partition such as _day=5 is data
                yield from _walk(tree, path, below, whole_folder)
            elif below or any(tree.names_in(path)):
                yield path, False
        elif part != "**" and not rest and (path.suffix or not hidden):
            yield path, not (hidden and whole_folder)
