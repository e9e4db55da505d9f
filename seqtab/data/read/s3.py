"""Lists objects on S3, and copies them to this machine to be read."""

import glob
import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from seqtab.data.read.globs import Matches, match
from seqtab.errors import RunError, ServerError, bad_input

_REFUSALS = (
    "ACCESS_DENIED",
    "INVALID_ACCESS_KEY_ID",
    "SIGNATURE_DOES_NOT_MATCH",
    "HTTP status 403",
)


class Remote(NamedTuple):
    """One version of an object on S3."""

    url: str
    version: str  # its ETag

    def copy_in(self, folder: Path) -> Path:
        return folder / self.url.removeprefix("s3://")


def find_objects(url: str) -> list[Remote]:
    """Return the object itself, those below a prefix, or those that match a glob, if any."""
    return [Remote(f"s3://{key}", version) for key, version in list_objects(url)[1].items()]


def list_objects(url: str) -> tuple[Matches, dict[Path, str]]:
    """Return what `url` matches, and the ETag of each matching object."""
    from pyarrow.fs import FileSelector

    path = Path(url.removeprefix("s3://"))
    with _explaining_errors(url):
        s3 = _filesystem(path.parts[0] if path.parts else "")
        if s3.get_file_info(str(path)).is_file:
            found = Matches([path], [])
        else:
            root = next(part for part in (path, *path.parents) if not glob.has_magic(str(part)))
            below = s3.get_file_info(FileSelector(str(root), True, recursive=True))
            keys = _Keys(Path(entry.path) for entry in below if entry.is_file)
            found = match(keys, root, path.relative_to(root).parts)
        if any(".." in key.parts for key in found.files):
            raise bad_input(url, "a key has `..` in it", "Rename it, or leave it out with a glob")
        return found, {key: _version(s3, str(key)) for key in found.files}


def download(remote: Remote, folder: Path) -> Path:
    """Copy an object into `folder`, and fail if it changed in the meantime."""
    name, file = remote.url.removeprefix("s3://"), remote.copy_in(folder)
    file.parent.mkdir(parents=True, exist_ok=True)
    with _explaining_errors(remote.url):
        s3 = _filesystem(name.partition("/")[0])
        with s3.open_input_file(name) as content, file.open("wb") as copy:
            shutil.copyfileobj(content, copy, 16 << 20)
        if _version(s3, name) != remote.version:
            raise RunError(f"{remote.url} changed while it was being read.")
    return file


@cache
def temporary_copy(remote: Remote) -> Path:
    """Download an object for as long as the process lasts. This serves runs without a cache."""
    version = hashlib.sha256(remote.version.encode()).hexdigest()[:8]
    return download(remote, Path(_copies().name) / version)


@cache
def _copies() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="seqtab-")


class _Keys:
    """A flat list of keys as a `Tree` of folders."""

    def __init__(self, keys: Iterable[Path]) -> None:
        self.names: dict[Path, set[str]] = {}
        for key in keys:
            for path in (key, *key.parents[:-1]):
                self.names.setdefault(path.parent, set()).add(path.name)

    def names_in(self, folder: Path) -> set[str]:
        return self.names.get(folder, set())

    def is_folder(self, path: Path) -> bool:
        return path in self.names


def _filesystem(bucket: str) -> Any:
    """Connect to a bucket, with the credentials, region and endpoint that the AWS tools use."""
    from pyarrow.fs import FileSystem

    return FileSystem.from_uri(f"s3://{bucket}")[0]


def _version(s3: Any, name: str) -> str:
    with s3.open_input_file(name) as content:
        return content.metadata()["ETag"].decode()


@contextmanager
def _explaining_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if isinstance(error, ValueError) or any(word in str(error) for word in _REFUSALS):
            cure = "Check the URL, and the AWS credentials"
            raise bad_input(url, f"cannot be read ({error})", cure) from None
        if getattr(error, "errno", None) and not isinstance(error, FileNotFoundError):
            raise  # an error of the local disk
        raise ServerError(f"{url} cannot be read: {error}") from None
