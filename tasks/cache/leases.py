"""Which entries of a store the running flows use."""

import uuid
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


class Lease:
    """One run's list of entries. It counts while its lock is held, so a killed run's does not."""

    def __init__(self, store: Path) -> None:
        (store / "leases").mkdir(exist_ok=True)
        self.file = store / "leases" / f"{uuid.uuid4().hex}.txt"
        lock = FileLock(self.file.with_suffix(".lock"), thread_local=False)
        lock.acquire()
        weakref.finalize(self, _end, self.file, lock)

    def add(self, entry: Path) -> None:
        with self.file.open("a") as lines:
            lines.write(f"{entry.name}\n")


def leased(store: Path) -> set[str]:
    """The entries' names. What killed runs left is removed on the way."""
    names = set()
    for file in store.glob("leases/*.txt"):
        lock = FileLock(file.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
            _end(file, lock)
        except Timeout:
            with suppress(FileNotFoundError):
                names.update(file.read_text().split())
    return names


def _end(file: Path, lock: BaseFileLock) -> None:
    file.unlink(missing_ok=True)
    file.with_suffix(".lock").unlink(missing_ok=True)
    lock.release()
