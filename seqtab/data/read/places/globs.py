"""Expands a folder or a glob into files, by the same rules on a disk and on S3."""

import glob
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from posixpath import dirname, join
from typing import NamedTuple, Protocol

from seqtab.data.read.places.hive import is_partition
from seqtab.errors import bad_input

DELTA_LOG = "_delta_log"
# Spark and Hive leave _SUCCESS, _temporary/ and .crc files beside the data. Excel leaves ~$ files.
_HIDING = (".", "_", "~")
_NEVER_DATA = (".", "~$")
# Hadoop marks a folder on S3 with the first. The others are Windows'.
_NEVER_ENDS = ("_$folder$", "Thumbs.db", "desktop.ini", ":Zone.Identifier")


class Tree(Protocol):
    """Folders and files, wherever they are kept. Paths are text, as a `Path` is slow to make."""

    def names_in(self, folder: str) -> Collection[str]: ...

    def is_folder(self, path: str) -> bool: ...

    def is_empty(self, file: str) -> bool: ...

    def has(self, folder: str, name: str) -> bool: ...


class Matches(NamedTuple):
    files: list[Path]
    left_out: list[Path]  # files and folders that are not read, but may hold data
    empty: list[Path]  # files of no bytes, which are not read if there are others


def match(tree: Tree, root: Path, pattern: Sequence[str]) -> Matches:
    """Return the files below `root` that match the parts of a glob. With no parts, all match."""
    walked = set(_walk(tree, str(root), pattern or ["**"], whole_folder=not pattern))
    found = sorted(walked, key=lambda each: (each[0].split("/"), each[1]))
    files = [path for path, read in found if read]
    entered: set[str] = set()
    for folder in files:
        while (folder := dirname(folder)) and folder not in entered:
            entered.add(folder)
    for folder in sorted(entered):
        _refuse_logged_table(tree, folder)
    left_out = [path for path, read in found if not read and path not in entered]
    full = [file for file in files if not tree.is_empty(file)]
    empty = filter(tree.is_empty, files) if full else ()
    return Matches(*(list(map(Path, paths)) for paths in (full or files, left_out, empty)))


def _refuse_logged_table(tree: Tree, folder: str) -> None:
    """Refuse the files of a table whose log says which of them count."""
    problem = "this is {} table, whose files may hold rows that were deleted or replaced"
    if tree.has(folder, DELTA_LOG):
        cure = "Give exactly this folder, without a glob, so that it is read through its log"
        raise bad_input(folder, problem.format("a Delta"), cure)
    cure = "Export its rows as Parquet, or as a Delta table"
    if tree.has(folder, ".hoodie"):
        raise bad_input(folder, problem.format("a Hudi"), cure)
    about = join(folder, "metadata")
    described = tree.has(folder, "data") and tree.has(folder, "metadata") and tree.is_folder(about)
    if described and any(name.endswith(".metadata.json") for name in tree.names_in(about)):
        raise bad_input(folder, problem.format("an Iceberg"), cure)


def _walk(
    tree: Tree, folder: str, pattern: Sequence[str], whole_folder: bool
) -> Iterator[tuple[str, bool]]:
    """Yield each match, and whether it is read or left out."""
    part, *rest = pattern
    if part == "**" and rest:
        yield from _walk(tree, folder, rest, whole_folder)
    # What the pattern spells out is wanted, whatever it starts with.
    magic = glob.has_magic(part)
    wild = magic and not part.startswith(_HIDING)
    for name in tree.names_in(folder):
        never = (wild and name.startswith(_NEVER_DATA)) or (magic and name.endswith(_NEVER_ENDS))
        if never or not (name == part or fnmatchcase(name, part)):
            continue
        path, hidden = join(folder, name), wild and name.startswith(_HIDING)
        if tree.is_folder(path):
            below = pattern if part == "**" else rest
            if below and (not hidden or is_partition(name)):  # _day=5 is data too
                yield from _walk(tree, path, below, whole_folder)
            elif is_partition(name):  # as `events/day=2024-03-*` means it
                yield from _walk(tree, path, ["**"], whole_folder=True)
            elif below or tree.names_in(path):
                yield path, False
        elif not rest and (not hidden or Path(name).suffix):
            yield path, not (hidden and whole_folder)
