"""The content-addressed cache of stages.

Prefect's own caching is off: it misses changed files, deleted outputs and changed helpers.
"""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from seqtab.schemas.manifest import Key, Manifest
from seqtab.tasks.code import dependencies

_MANIFEST = "manifest.json"
# A file changed twice within one tick of its file system's clock looks unchanged.
_SETTLED_SECONDS = 2


class Entry:
    """A finished stage."""

    def __init__(self, folder: Path, files: dict[str, str], cached: bool) -> None:
        self.folder, self.files, self.cached = folder, files, cached

    def only(self, *patterns: str) -> dict[str, str]:
        """The digests of some files, for a stage that reads no others."""
        return {n: d for n, d in self.files.items() if any(fnmatch(n, p) for p in patterns)}


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "digests").mkdir(parents=True, exist_ok=True)

    def obtain(
        self,
        stage: str,
        build: Callable[[Path], None],
        reads: object,
        extra_code: Iterable[str] = (),
        files: Sequence[Path] = (),
    ) -> Entry:
        """The stage's entry, for which `build` fills a folder if no whole one is there.

        `reads` holds the entries, digests and settings that `build` depends on, and `files` are the
        user's files that it reads.
        """
        code, libraries = dependencies(build, extra_code)
        digests = [self.digest(file) for file in files]
        inputs = to_jsonable_python([reads, digests], fallback=lambda entry: entry.files)
        key = Key(stage=stage, reads=inputs, code=code, libraries=libraries)
        folder = self.folder / stage / _sha256(key.model_dump_json().encode())[:24]
        folder.parent.mkdir(exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if (stored := self._whole(folder, key)) is not None:
                return Entry(folder, stored, cached=True)
            unfinished = folder.with_suffix(".building")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            try:
                build(unfinished)
                for file, digest in zip(files, digests, strict=True):
                    if self.digest(file) != digest:
                        raise RuntimeError(f"{file} changed while it was being read")
                outputs = sorted(path for path in unfinished.rglob("*") if path.is_file())
                stored = {p.relative_to(unfinished).as_posix(): _hash_file(p) for p in outputs}
                Manifest(key=key, files=stored).write(unfinished / _MANIFEST)
                shutil.rmtree(folder, ignore_errors=True)
                unfinished.rename(folder)
            finally:
                shutil.rmtree(unfinished, ignore_errors=True)
            shutil.rmtree(scratch_of(unfinished), ignore_errors=True)
            return Entry(folder, stored, cached=False)

    def digest(self, file: Path) -> str:
        """A file's SHA-256, remembered while its size and times stay the same."""
        status = file.stat()
        # The change time catches an edit whose modification time was put back.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        note = self.folder / "digests" / _sha256(os.fsencode(file.absolute()))
        if note.exists():
            noted_stamp, _, digest = note.read_text().rpartition(" ")
            if noted_stamp == stamp:
                return digest
        settled, digest = time.time() - status.st_ctime > _SETTLED_SECONDS, _hash_file(file)
        if settled:
            draft = note.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_text(f"{stamp} {digest}")
            draft.replace(note)
        return digest

    def _whole(self, folder: Path, key: Key) -> dict[str, str] | None:
        try:
            manifest = Manifest.read(folder / _MANIFEST)
            intact = all(self.digest(folder / name) == d for name, d in manifest.files.items())
        except (OSError, ValidationError):
            return None
        return manifest.files if intact and manifest.key == key else None


def folder_of(entry: Entry | None) -> Path | None:
    return entry.folder if entry else None


def scratch_of(out: Path) -> Path:
    """A folder for the stage that is building `out`. It is kept until the stage succeeds."""
    return out.with_suffix(".scratch")


def _hash_file(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
