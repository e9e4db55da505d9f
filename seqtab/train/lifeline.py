"""Makes the ranks exit with their launcher, even if it or torchrun is killed outright.

The launcher holds a file lock, which the system releases however the launcher ends.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_VARIABLE = "SEQTAB_LIFELINE"


@contextmanager
def held(file: Path) -> Iterator[dict[str, str]]:
    """Hold the lock, and yield the environment variable that tells the ranks where it is."""
    with file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield {_VARIABLE: str(file)}


def exit_with_launcher() -> None:
    """Start a thread that ends this process as soon as the lock is released."""

    def wait(file: Path) -> None:
        with suppress(FileNotFoundError), file.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
        os._exit(1)

    if name := os.environ.get(_VARIABLE):
        threading.Thread(target=wait, args=(Path(name),), daemon=True).start()
