"""Objects on S3, which are copied to this machine before they are read."""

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
    url: str
    version: str  # its ETag

    def copy_in(self, folder: Path) -> Path:
        return folder / self.url.removeprefix("s3://")


def find_objects(url: str) -> list[Remote]:
    """The object, those below a prefix, or those that match a glob. There may be none."""
    return [Remote(f"s3://{key}", version) for key, version in list_objects(url)[1].items()]


def list_objects(url: str) -> tuple[Matches, dict[Path, str]]:
    """What `url` matches, and the ETag of each of those objects."""
    from pyarrow.fs import FileSelector

    path = Path(url.removeprefix("s3://"))
    with _blaming(url):
        service = _service(path.parts[0] if path.parts else "")
        if service.get_file_info(str(path)).is_file:
            found = Matches([path], [])
        else:
            root = next(part for part in (path, *path.parents) if not glob.has_magic(str(part)))
            below = service.get_file_info(FileSelector(str(root), True, recursive=True))
            keys = _Keys(Path(entry.path) for entry in below if entry.is_file)
            found = match(keys, root, path.relative_to(root).parts)
        if any(".." in key.parts for key in found.files):
            raise bad_input(url, "a key has `..` in it", "Rename it, or leave it out with a glob")
        return found, {key: _version(service, str(key)) for key in found.files}


def download(remote: Remote, folder: Path) -> Path:
    name, file = remote.url.removeprefix("s3://"), remote.copy_in(folder)
    file.parent.mkdir(parents=True, exist_ok=True)
    with _blaming(remote.url):
        service = _service(name.partition("/")[0])
        with service.open_input_file(name) as theirs, file.open("wb") as ours:
            shutil.copyfileobj(theirs, ours, 16 << 20)
        if _version(service, name) != remote.version:
            raise RunError(f"{remote.url} changed while it was being read.")
    return file


@cache
def temporary_copy(remote: Remote) -> Path:
    """For what runs without a store. It lasts as long as the process."""
    return download(
        remote, Path(_copies().name) / hashlib.sha256(remote.version.encode()).hexdigest()[:8]
    )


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


def _service(bucket: str) -> Any:
    """Credentials, the region and AWS_ENDPOINT_URL come from where the AWS tools look."""
    from pyarrow.fs import FileSystem

    return FileSystem.from_uri(f"s3://{bucket}")[0]


def _version(service: Any, name: str) -> str:
    with service.open_input_file(name) as content:
        return content.metadata()["ETag"].decode()


@contextmanager
def _blaming(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if isinstance(error, ValueError) or any(word in str(error) for word in _REFUSALS):
            cure = "Check the URL, and the AWS credentials"
            raise bad_input(url, f"cannot be read ({error})", cure) from None
        if getattr(error, "errno", None) and not isinstance(error, FileNotFoundError):
            raise  # the disk's
        raise ServerError(f"{url} cannot be read: {error}") from None
