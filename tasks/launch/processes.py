"""Starts child processes that never outlive their parent."""

import ctypes
import errno
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_GRACE_SECONDS = 30
_LEAST_SPACE = 10 << 20


@contextmanager
def child_process(
    command: list[str], environment: Mapping[str, str], log: Path
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a command for the length of the block, with its output in `log`."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            preexec_fn=_end_with_parent(),
            start_new_session=True,  # Ctrl-C reaches the parent alone, which stops things in order
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def tail(log: Path, characters: int = 2000) -> str:
    return log.read_text(errors="replace")[-characters:]


def blame_full_disk(log: Path) -> None:
    """Raise if a child that failed was short of space, since it could not even log that."""
    if shutil.disk_usage(log).free < _LEAST_SPACE:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(log))


def _end_with_parent() -> Callable[[], object] | None:
    """Have Linux stop the child when the parent dies, since a killed parent runs no `finally`."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))
