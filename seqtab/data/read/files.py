"""Finds the user's files, and warns of duplicates and of files that were left out."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from seqtab.data.integrity import hash_file
from seqtab.data.read.formats.opening import open_table
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.places.copies import Copies, is_delta, local_files
from seqtab.data.read.places.disk import on_disk
from seqtab.data.read.places.hive import partitions_of
from seqtab.errors import InputError
from seqtab.schemas.project.locations import scheme_of
from seqtab.schemas.project.reading import Container, Reading

_JOURNALS = ("-wal", ".wal")  # where SQLite and DuckDB keep their latest changes
_MOST_NAMED = 3  # in a warning


def find_files(location: Path, reading: Container | None = None) -> list[Path]:
    """Return the local files of a table. Any copies last as long as the process."""
    if not (scheme_of(location) or is_delta(location)):
        return local_files(location)
    wanted = Wanted("the table", [], Reading.of(reading or Container()))
    return Copies(Path(_temporary_folder().name)).find(location, wanted)


@cache
def _temporary_folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="seqtab-")


def files_read_in_place(location: Path) -> list[Path]:
    """Return the files of a table that is not copied first, and none for any other."""
    return [] if scheme_of(location) or is_delta(location) else local_files(location)


def traits_of(file: Path) -> object:
    """Return what a file's path says about its rows, which belongs in a cache key."""
    return [file.name.lstrip(".").split(".")[1:][-2:], partitions_of(file)]


def with_journals(files: Iterable[Path]) -> list[Path]:
    """Return the files and any database journals beside them, which also decide what is read."""
    found = []
    for file in files:
        journals = (f"{file}{ending}" for ending in _JOURNALS)
        found += [file, *(Path(name) for name in journals if os.access(name, os.F_OK))]
    return found


def file_warnings(locations: Mapping[str, Path], copies: Copies | None = None) -> list[str]:
    """Return warnings about duplicate and left-out files, given each section's location.

    `copies` has the listings of those on S3.
    """
    warnings: list[str] = []
    for section, location in locations.items():
        with suppress(InputError, OSError):  # once they are ingested, the files may go
            warnings += _warnings_of(section, location, copies)
    return warnings


def _has_rows(file: Path) -> bool:
    """Tell whether a file has rows. Spark writes identical empty files, which are harmless."""
    with suppress(InputError):  # not a table, or not on this disk
        return next(open_table(file, Wanted("", [], Reading())).rows([0]), None) is not None
    return True


def _warnings_of(section: str, location: Path, copies: Copies | None) -> Iterator[str]:
    if copies and (listing := copies.listings.get(location)) and not listing.is_delta:
        files, left_out, empty = listing.matches()
        versions = {file: listing.objects[file].version for file in files}
    elif scheme_of(location) or is_delta(location):
        return
    else:
        files, left_out, empty = on_disk(location)
        sizes = {file: file.stat().st_size for file in files}
        counts = Counter(sizes.values())
        versions = {file: hash_file(file) for file in files if counts[sizes[file]] > 1}

    def listed(paths: list[Path]) -> str:
        root = os.path.commonpath({path.parent for path in (*files, *left_out, *empty)})
        names = [repr(str(path.relative_to(root))) for path in paths[:_MOST_NAMED]]
        more = len(paths) - len(names)
        return " and ".join([", ".join(names), f"{more:,} more"] if more else names)

    by_content = defaultdict(list)
    for file, version in versions.items():
        by_content[version, *partitions_of(file).items()].append(file)
    same = [group for group in by_content.values() if len(group) > 1 and _has_rows(group[0])]
    for group in same[:_MOST_NAMED]:
        yield (
            f"`{section}` has duplicate files: {listed(group)} are identical, so their rows "
            "count more than once. Keep one of them."
        )
    if more := len(same[_MOST_NAMED:]):
        yield f"`{section}` has {more:,} more sets of duplicate files."
    if files and left_out:
        yield (
            f"`{section}` leaves out {listed(left_out)}. Names that start with _ or ~ count as "
            "temporary, and a glob reads files, not whole folders. If data is missing, rename it "
            "or widen the glob."
        )
    if empty:
        yield (
            f"`{section}` has files of no bytes, which are skipped: {listed(empty)}. If they "
            "should have rows, export them again."
        )
