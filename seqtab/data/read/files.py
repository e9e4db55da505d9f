"""Finds the user's files, and warns of duplicates and of files that were left out."""

import os
import stat
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from seqtab.data.integrity import hash_file
from seqtab.data.read.formats.opening import open_table
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.globs import Matches, match
from seqtab.data.read.s3 import Remote, find_objects, list_objects, temporary_copy
from seqtab.errors import InputError, bad_input
from seqtab.schemas.project.locations import url_of
from seqtab.schemas.project.reading import Container, Reading

_JOURNALS = ("-wal", ".wal")  # where SQLite and DuckDB keep their latest changes
_MOST_NAMED = 3  # in a warning


def find_files(location: Path, reading: Container | None = None) -> list[Path]:
    """Return the file itself, the files below a folder, or those that match a glob."""
    if url_of(location):
        return [temporary_copy(remote) for remote in objects_at(location)]
    if not (files := _on_disk(location).files):
        problem = "the folder has no files" if location.is_dir() else "no such file"
        cure = "Correct the path; one in a project file is relative to that file"
        raise bad_input(location, problem, cure)
    return files


def objects_at(location: Path) -> list[Remote]:
    """Return the objects at an S3 location, which must hold at least one."""
    if not (found := find_objects(url_of(location) or "")):
        raise bad_input(location, "no such object", "Correct the URL")
    return found


def file_warnings(locations: Mapping[str, Path]) -> list[str]:
    """Return warnings about duplicate and left-out files, given each section's location."""
    warnings: list[str] = []
    for section, location in locations.items():
        with suppress(InputError, OSError):  # once they are ingested, the files may go
            warnings += _warnings_of(section, location)
    return warnings


def with_journals(files: Iterable[Path]) -> list[Path]:
    """Return the files and any database journals beside them, which also decide what is read."""
    paths = (Path(f"{file}{suffix}") for file in files for suffix in ("", *_JOURNALS))
    return [path for path in paths if path.is_file()]


class _Disk:
    """A `Tree` that follows links, and refuses whatever may hide some of the data."""

    def names_in(self, folder: Path) -> list[str]:
        with _listing(folder):
            # A link back up would never end.
            looped = folder.is_symlink() and any(map(folder.samefile, folder.absolute().parents))
            return [] if looped else [path.name for path in folder.iterdir()]

    def is_folder(self, path: Path) -> bool:
        with _listing(path):
            return stat.S_ISDIR(path.stat().st_mode)


@contextmanager
def _listing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, FileNotFoundError) and path.is_symlink():
            problem = f"this links to {path.readlink()}, which does not exist"
            raise bad_input(path, problem, "Restore that, or remove the link") from None
        cure = "Make it readable, or leave it out with a glob"
        raise bad_input(path, f"cannot be read ({error.strerror})", cure) from None


def _on_disk(location: Path) -> Matches:
    with _listing(location):
        if location.is_file():
            return Matches([location], [])
        # The project's own folder may have a bracket in its name.
        root = next(place for place in (location, *location.parents, Path()) if place.is_dir())
    files, left_out = match(_Disk(), root, location.relative_to(root).parts)
    # A link such as `latest` may lead to files that were found already.
    once = {file.resolve(): file for file in sorted(files, key=Path.is_symlink, reverse=True)}
    return Matches(sorted(file for file in once.values() if file.is_file()), left_out)


def _has_rows(file: Path) -> bool:
    """Tell whether a file has rows. Spark writes identical empty files, which are harmless."""
    with suppress(InputError):  # not a table, or not on this disk
        return next(open_table(file, Wanted("", [], Reading())).rows([0]), None) is not None
    return True


def _warnings_of(section: str, location: Path) -> Iterator[str]:
    if url := url_of(location):
        (files, left_out), versions = list_objects(url)
    else:
        files, left_out = _on_disk(location)
        sizes = Counter(file.stat().st_size for file in files)
        versions = {file: hash_file(file) for file in files if sizes[file.stat().st_size] > 1}
    if not files:
        return
    root = os.path.commonpath([path.parent for path in (*files, *left_out)])

    def listed(paths: list[Path]) -> str:
        names = [repr(str(path.relative_to(root))) for path in paths[:_MOST_NAMED]]
        more = len(paths) - len(names)
        return " and ".join([", ".join(names), f"{more:,} more"] if more else names)

    by_content = defaultdict(list)
    for file, version in versions.items():
        by_content[version].append(file)
    copies = [group for group in by_content.values() if len(group) > 1 and _has_rows(group[0])]
    for group in copies[:_MOST_NAMED]:
        yield (
            f"`{section}` has duplicate files: {listed(group)} are identical, so their rows "
            "count more than once. Keep one of them."
        )
    if more := len(copies[_MOST_NAMED:]):
        yield f"`{section}` has {more:,} more sets of duplicate files."
    if left_out:
        yield (
            f"`{section}` leaves out {listed(left_out)}. Names that start with _ or ~ count as "
            "temporary, and a glob reads files, not whole folders. If data is missing, rename it "
            "or widen the glob."
        )
