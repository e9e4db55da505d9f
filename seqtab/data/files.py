"""Finding the user's files."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from seqtab.data.s3 import Remote, find_objects, temporary_copy
from seqtab.errors import bad_input
from seqtab.schemas.sources import url_of

_JOURNALS = ("-wal", ".wal")  # where SQLite and DuckDB keep their latest changes


def find_files(location: Path) -> list[Path]:
    """The file, the files below a folder, or those that match a glob."""
    if url_of(location):
        return [temporary_copy(remote) for remote in objects_at(location)]
    if location.is_file():
        return [location]
    if location.is_dir():
        # Spark and Hive leave _SUCCESS and .crc files beside the data, and Excel leaves ~$ files.
        found = [
            path
            for path in location.rglob("*")
            if not any(part[0] in "._~" for part in path.relative_to(location).parts)
        ]
    else:
        # The project's own folder may have a bracket in its name.
        root = next(parent for parent in (*location.parents, Path()) if parent.is_dir())
        pattern = os.path.relpath(location, root)
        found = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    files = sorted(path for path in found if path.is_file())
    if not files:
        problem = "the folder has no files" if location.is_dir() else "no such file"
        cure = "Correct the path; one in a project file is relative to that file"
        raise bad_input(location, problem, cure)
    return files


def objects_at(location: Path) -> list[Remote]:
    if not (found := find_objects(url_of(location) or "")):
        raise bad_input(location, "no such object", "Correct the URL")
    return found


def with_journals(files: Iterable[Path]) -> list[Path]:
    """All that decides what is read from `files`."""
    paths = (Path(f"{file}{suffix}") for file in files for suffix in ("", *_JOURNALS))
    return [path for path in paths if path.is_file()]
