"""Lists the entries of the cache's store and removes old ones, for `seqtab cache`."""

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
from seqtab.tasks.cache.store import MANIFEST, digest_path, lock_of

_FOLDER = re.compile(r"[0-9a-f]{24}(\.building|\.scratch)?")
_NOTES = {".building": "unfinished", ".scratch": "checkpoints"}
_DEFAULT_AGE = timedelta(days=30)


class StoredItem(NamedTuple):
    """A cache entry, or what an unfinished stage left: its half-built folder or its checkpoints."""

    folder: Path
    size: int
    last_used: float


def _items(store: Path) -> list[StoredItem]:
    """Return what the store holds, least recently used first."""
    if not (store / "digests").is_dir():
        raise bad_input(store, "there is no cache here", "Give --store, or set SEQTAB_STORE")
    items = []
    for folder in store.glob("*/*"):
        if _FOLDER.fullmatch(folder.name):
            with suppress(FileNotFoundError):  # a run has just finished it, and renamed it
                stamp = folder / MANIFEST if (folder / MANIFEST).exists() else folder
                items.append(StoredItem(folder, _size(folder), stamp.stat().st_mtime))
    return sorted(items, key=lambda item: item.last_used)


def list_store(store: Path) -> Iterator[str]:
    """Yield the lines of a table of the store's entries, and their total."""
    items, in_use = _items(store), leased(store)
    yield f"{'Stage':10} {'Key':24} {'Size':>9}  Last used"
    for folder, size, last_used in items:
        notes = (_NOTES.get(folder.suffix), "in use" if folder.stem in in_use else None)
        note = ", ".join(filter(None, notes))
        when = f"{datetime.fromtimestamp(last_used):%Y-%m-%d %H:%M}"
        yield f"{folder.parent.name:10} {folder.stem} {_human(size):>9}  {when}  {note}".rstrip()
    total = _human(sum(item.size for item in items))
    yield f"The cache in {store} holds {len(items):,} entries, which take {total}."
    if logs := _size(store / "wandb"):
        yield f"W&B's logs take {_human(logs)} more. Delete {store / 'wandb'} once they are synced."


def prune_store(store: Path, rule: Pruning) -> str:
    """Remove old, surplus and half-built entries, and return a summary for the user."""
    age = rule.older_than or (_DEFAULT_AGE if rule.max_size is None else None)
    items = _items(store)
    left = total = sum(item.size for item in items)
    removed = in_use = 0
    for item in items:
        too_old = age is not None and time.time() - item.last_used > age.total_seconds()
        too_large = rule.max_size is not None and left > rule.max_size
        if too_old or too_large or item.folder.suffix == ".building":
            if _remove(store, item.folder):
                removed += 1
                left -= item.size
            else:
                in_use += 1
    kept = f" Running flows use {in_use:,} others, so those were kept." if in_use else ""
    freed = f"Removed {removed:,} entries and freed {_human(total - left)}."
    return f"{freed} The cache now takes {_human(left)}.{kept}"


def _remove(store: Path, folder: Path) -> bool:
    # A run adds an entry to its lease before it takes the entry's lock, so no run is missed.
    with suppress(Timeout), lock_of(folder).acquire(blocking=False):
        if folder.stem not in leased(store):
            for file in folder.rglob("*"):
                digest_path(store, file).unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            return True
    return False


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _human(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
