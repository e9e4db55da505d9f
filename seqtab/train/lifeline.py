"""Ranks that end with whatever launched them, even if that or torchrun is killed outright."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME = "SEQTAB_LIFELINE"


@contextmanager
def held(file: Path) -> Iterator[dict[str, str]]:
    """Yields the environment for the ranks. However the holder ends, its lock goes."""
    with file.open("w") as line:
        fcntl.flock(line, fcntl.LOCK_EX)
        yield {_NAME: str(file)}


def hold_on() -> None:
    def wait(file: Path) -> None:
        with suppress(FileNotFoundError), file.open() as line:
            fcntl.flock(line, fcntl.LOCK_SH)
        os._exit(1)

    if name := os.environ.get(_NAME):
        threading.Thread(target=wait, args=(Path(name),), daemon=True).start()
