"""Listing and pruning a store."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from filelock import Timeout
from pydantic import ByteSize

from seqtab.errors import bad_input
from seqtab.schemas.project.settings import Pruning
from seqtab.tasks.cache.leases import leased
from seqtab.tasks.cache.store import MANIFEST, lock_of, note_of

_FOLDER = re.compile(r"[0-9a-f]{24}(\.building|\.scratch)?")
_KINDS = {"": "", ".building": "unfinished", ".scratch": "checkpoints"}
_USUAL_AGE = timedelta(days=30)


class StoredItem(NamedTuple):
    """An entry, or what an unfinished stage left: its half-built folder, or its checkpoints."""

    folder: Path
    size: int
    used: float


def contents(store: Path) -> list[StoredItem]:
    """The longest unused first."""
    if not (store / "digests").is_dir():
        raise bad_input(store, "there is no store here", "Give --store, or set SEQTAB_STORE")
    found = []
    for folder in store.glob("*/*"):
        if _FOLDER.fullmatch(folder.name):
            with suppress(FileNotFoundError):  # a run has just finished it
                stamp = folder / MANIFEST if (folder / MANIFEST).exists() else folder
                found.append(StoredItem(folder, _size(folder), stamp.stat().st_mtime))
    return sorted(found, key=lambda each: each.used)


def listing(store: Path) -> Iterator[str]:
    found, busy = contents(store), leased(store)
    for folder, size, used in found:
        notes = (_KINDS[folder.suffix], "in use" * (folder.stem in busy))
        note = ", ".join(filter(None, notes))
        when = f"{datetime.fromtimestamp(used):%Y-%m-%d %H:%M}"
        yield f"{folder.parent.name:10} {folder.stem} {_shown(size):>9}  {when}  {note}".rstrip()
    yield f"{len(found):,} entries, {_shown(sum(each.size for each in found))}, in {store}."
    if logs := _size(store / "wandb"):
        yield f"W&B's logs take {_shown(logs)} more. Delete {store / 'wandb'} once they are synced."


def prune(store: Path, rule: Pruning) -> str:
    """Returns what was done, in words."""
    age = rule.older_than or (None if rule.max_size is not None else _USUAL_AGE)
    found, removed, spared = contents(store), [], 0
    size = sum(each.size for each in found)
    for each in found:
        old = age is not None and time.time() - each.used > age.total_seconds()
        over = rule.max_size is not None and size > rule.max_size
        if old or over or each.folder.suffix == ".building":
            if _remove(store, each.folder):
                removed.append(each.size)
                size -= each.size
            else:
                spared += 1
    kept = f" Running flows use {spared:,} others, which stay." * bool(spared)
    return (
        f"Removed {len(removed):,} entries, {_shown(sum(removed))}; {_shown(size)} are left.{kept}"
    )


def _remove(store: Path, folder: Path) -> bool:
    # A run adds an entry to its lease before it takes the entry's lock, so no run is missed.
    with suppress(Timeout), lock_of(folder).acquire(blocking=False):
        if folder.stem not in leased(store):
            for file in folder.rglob("*"):
                note_of(store, file).unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            return True
    return False


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _shown(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
