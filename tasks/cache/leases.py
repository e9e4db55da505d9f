"""Records which cache entries the running flows use, so that pruning leaves them alone."""

import uuid
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


class Lease:
    """The list of entries that one run uses. It is valid only while the run holds its lock."""

    def __init__(self, store: Path) -> None:
        (store / "leases").mkdir(exist_ok=True)
        self.file = store / "leases" / f"{uuid.uuid4().hex}.txt"
        lock = FileLock(self.file.with_suffix(".lock"), thread_local=False)
        lock.acquire()
        weakref.finalize(self, _release, self.file, lock)

    def add(self, entry: Path) -> None:
        with self.file.open("a") as lines:
            lines.write(f"{entry.name}\n")


def leased(store: Path) -> set[str]:
    """Return the names of the entries in use, and remove the leases that killed runs left."""
    names = set()
    for file in store.glob("leases/*.txt"):
        lock = FileLock(file.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
            _release(file, lock)
        except Timeout:  # its run is alive
            with suppress(FileNotFoundError):
                names.update(file.read_text().split())
    return names


def _release(file: Path, lock: BaseFileLock) -> None:
    file.unlink(missing_ok=True)
    file.with_suffix(".lock").unlink(missing_ok=True)
    lock.release()
