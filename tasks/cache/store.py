"""The content-addressed cache of stages.

An entry is a folder that is named by the hash of all that its stage depends on: inputs, settings,
code and libraries. Prefect's own caching is off, because it misses changed files, deleted outputs
and changed helper functions.
"""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from seqtab.data.integrity import hash_file, hashes_in
from seqtab.errors import RunError
from seqtab.pipeline.runner import Entry, scratch_of
from seqtab.schemas.manifest import Key, Manifest
from seqtab.tasks.cache.code import dependencies
from seqtab.tasks.cache.leases import Lease
from seqtab.tasks.cache.resources import reporting_exhaustion
from seqtab.tasks.tracking.console import warn

MANIFEST = "manifest.json"
INCOMPLETE = "incomplete"  # a stage that writes this file is built again by the next run
# A file changed twice within one tick of its file system's clock looks unchanged.
_SETTLED_SECONDS = 2


class Store:
    """The cache as one run uses it. Several runs may share its folder at the same time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with reporting_exhaustion(folder):
            (folder / "digests").mkdir(parents=True, exist_ok=True)
            self._lease = Lease(folder)
        # What this run's stages were made from, for its record.
        self.inputs: dict[Path, str] = {}
        self.origins: dict[Path, str] = {}  # of the inputs that are copies, such as their URLs
        self.libraries: dict[str, str] = {}
        self.changed: set[Path] = set()  # inputs that changed between two stages

    def obtain(
        self,
        stage: str,
        build: Callable[[Path], None],
        reads: object,
        extra_code: Iterable[str] = (),
        files: Sequence[Path] = (),
    ) -> Entry:
        """Return the stage's entry. If there is no intact one, `build` fills a new folder first.

        `reads` holds the entries, digests and settings that `build` depends on, and `files` are the
        user's files that it reads.
        """
        code, libraries = dependencies(build, extra_code)
        with reporting_exhaustion(self.folder):
            digests = {file: self.digest(file) for file in files}
            listed = [reads, [digests[file] for file in files]]
            inputs = to_jsonable_python(listed, fallback=lambda entry: entry.files)
            key = Key(stage=stage, reads=inputs, code=code, libraries=libraries)
            folder = self.folder / stage / _sha256(key.model_dump_json().encode())[:24]
            folder.parent.mkdir(exist_ok=True)
            self._lease.add(folder)
            with _acquire_lock(folder):
                cached = self._intact_files(folder, key)
                outputs = cached or self._build(folder, key, build, digests)
                (folder / MANIFEST).touch()  # pruning reads this as the time of last use
        self.changed |= {file for file, now in digests.items() if self.inputs.get(file, now) != now}
        self.inputs |= digests
        self.libraries |= libraries
        return Entry(folder, outputs, cached=bool(cached))

    def _build(
        self, folder: Path, key: Key, build: Callable[[Path], None], digests: dict[Path, str]
    ) -> dict[str, str]:
        """Build in a temporary folder, rename that, and return the digests of its files."""
        unfinished = folder.with_suffix(".building")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        try:
            try:
                build(unfinished)
            finally:  # also after an error, which a half-written input may have caused
                for file, digest in digests.items():
                    if not file.exists() or self.digest(file) != digest:
                        raise RunError(f"{file} changed while it was being read.")
            stored = hashes_in(unfinished)
            Manifest(key=key, files=stored).write(unfinished / MANIFEST)
            shutil.rmtree(folder, ignore_errors=True)
            unfinished.rename(folder)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
        shutil.rmtree(scratch_of(unfinished), ignore_errors=True)
        return stored

    def digest(self, file: Path) -> str:
        """Return a file's SHA-256, which is remembered while its size and times stay the same."""
        status = file.stat()
        # The change time catches an edit whose modification time was put back.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        record = digest_path(self.folder, file)
        if record.exists():
            recorded_stamp, _, digest = record.read_text(errors="replace").rpartition(" ")
            if recorded_stamp == stamp:
                return digest
        settled, digest = time.time() - status.st_ctime > _SETTLED_SECONDS, hash_file(file)
        if settled:
            draft = record.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_text(f"{stamp} {digest}")
            draft.replace(record)
        return digest

    def _intact_files(self, folder: Path, key: Key) -> dict[str, str] | None:
        """Return the digests of an entry's files, unless it is absent, damaged or incomplete."""
        with suppress(OSError, ValidationError):
            manifest = Manifest.read(folder / MANIFEST)
            intact = all(self.digest(folder / name) == d for name, d in manifest.files.items())
            if intact and manifest.key == key:
                return None if INCOMPLETE in manifest.files else manifest.files
        if folder.exists():
            warn(f"The cache entry {folder} is damaged, and is built again.")
        return None


def _acquire_lock(folder: Path) -> AbstractContextManager[object]:
    """Take an entry's lock, and tell the user if that means waiting for another run."""
    lock = lock_of(folder)
    with suppress(Timeout):
        return lock.acquire(timeout=1)
    warn(f"Waiting for another run, which is building {folder}.")
    return lock.acquire()


def lock_of(folder: Path) -> BaseFileLock:
    return FileLock(folder.with_suffix(".lock"))


def digest_path(store: Path, file: Path) -> Path:
    """Return the path at which the store remembers a file's digest."""
    return store / "digests" / _sha256(os.fsencode(file.absolute()))


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
