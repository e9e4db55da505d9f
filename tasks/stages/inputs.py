"""Hands the user's files to the stages: with copies kept in the store, and all in one version."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from seqtab.data.read.places.copies import Copies
from seqtab.errors import RunError
from seqtab.tasks.cache.store import Store
from seqtab.tasks.tracking.console import warn

_READINGS = 3
_Tables = TypeVar("_Tables")


class StoredCopies(Copies):
    """Keeps copies in the store, so that an unchanged table gives later runs the same file."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.folder)
        self.store, self.origins = store, store.origins

    def keep(self, identity: object, fill: Callable[[Path], None]) -> Path:
        return self.store.obtain("download", fill, identity).folder


def of_one_moment(store: Store, ingest: Callable[[], _Tables]) -> _Tables:
    """Repeat `ingest` until all tables that share a file have read the same version of it."""
    for _ in range(_READINGS):
        store.changed.clear()
        tables = ingest()
        if not store.changed:
            return tables
        warn(f"{min(store.changed)} changed between two readings, so it is read again.")
    raise RunError(f"{min(store.changed)} keeps changing. Run on a copy, or once it is written.")
