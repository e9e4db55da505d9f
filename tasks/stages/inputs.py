"""Hands the user's files to the stages: copied from S3, and all in one version."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from seqtab.data.read.files import find_files, objects_at
from seqtab.data.read.s3 import Remote, download
from seqtab.errors import InputError, RunError
from seqtab.schemas.project.locations import url_of
from seqtab.schemas.project.reading import Container
from seqtab.tasks.cache.store import Store
from seqtab.tasks.tracking.console import warn

_READINGS = 3
_Tables = TypeVar("_Tables")


@contextmanager
def files_at(store: Store, location: Path, reading: Container) -> Iterator[list[Path]]:
    """Yield local files. S3 objects are copied into the store once; errors still give their URL."""
    if not url_of(location):
        yield find_files(location, reading)
        return
    try:
        yield [_copy(store, remote) for remote in objects_at(location)]
    except InputError as error:
        copies = re.escape(str(store.folder / "download")) + "/[0-9a-f]+/"
        raise InputError(re.sub(copies, "s3://", str(error))) from None


def _copy(store: Store, remote: Remote) -> Path:
    def build(out: Path) -> None:
        download(remote, out)

    return remote.copy_in(store.obtain("download", build, remote).folder)


def of_one_moment(store: Store, ingest: Callable[[], _Tables]) -> _Tables:
    """Repeat `ingest` until all tables that share a file have read the same version of it."""
    for _ in range(_READINGS):
        store.changed.clear()
        tables = ingest()
        if not store.changed:
            return tables
        warn(f"{min(store.changed)} changed between two readings, so it is read again.")
    raise RunError(f"{min(store.changed)} keeps changing. Run on a copy, or once it is written.")
