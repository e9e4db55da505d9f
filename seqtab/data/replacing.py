"""Replaces a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_STREAMS = (Path("/dev"), Path("/dev/fd"))


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `file` if the block succeeds.

    The new file keeps the old one's permissions and the links to it, and is on the disk when the
    block ends. A pipe or a device, such as /dev/stdout, is written to directly.
    """
    if file.parent in _STREAMS or file.is_fifo() or file.is_char_device():
        yield file
        return
    target = file.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        yield draft
        _sync(draft)  # a network's disk may only now say that it is full
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
        _sync(target.parent)
    finally:
        draft.unlink(missing_ok=True)


def replace_text(file: Path, text: str) -> None:
    """Write text in UTF-8, whole or not at all."""
    with replacing(file) as draft:
        draft.write_text(text, encoding="utf-8")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
