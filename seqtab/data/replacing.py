"""Writes a file or a folder whole or not at all."""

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
        sync(draft)  # a network's disk may only now say that it is full
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
        sync(target.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder, which becomes `folder` if the block succeeds.

    `folder` is absent or empty. One that exists is kept, since it may be a mount or someone's
    working folder, and receives the files once all are written.
    """
    exists = folder.is_dir()
    folder.parent.mkdir(parents=True, exist_ok=True)
    (draft := (folder if exists else folder.parent) / f".{folder.name}.{os.getpid()}").mkdir()
    try:
        yield draft
        if exists:
            for file in list(draft.iterdir()):
                file.rename(folder / file.name)
        else:
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def replace_text(file: Path, text: str) -> None:
    """Write text in UTF-8, whole or not at all."""
    with replacing(file) as draft:
        draft.write_text(text, encoding="utf-8")


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of files, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
