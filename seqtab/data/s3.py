"""Objects on S3, which are copied to this machine before they are read."""

import glob
import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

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
    from pyarrow.fs import FileSelector

    path = PurePosixPath(url.removeprefix("s3://"))
    with _blaming(url):
        service = _service(path.parts[0] if path.parts else "")
        if service.get_file_info(str(path)).is_file:
            names = [str(path)]
        else:
            root = next(part for part in (path, *path.parents) if not glob.has_magic(str(part)))
            below = service.get_file_info(FileSelector(str(root), True, recursive=True))
            pattern = _pattern(path.relative_to(root).parts)
            names = [
                e.path for e in below if e.is_file and pattern.fullmatch(e.path[len(str(root)) :])
            ]
        if any(".." in name.split("/") for name in names):
            raise bad_input(url, "a key has `..` in it", "Rename it, or leave it out with a glob")
        return [Remote(f"s3://{name}", _version(service, name)) for name in sorted(names)]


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


def _pattern(parts: tuple[str, ...]) -> re.Pattern[str]:
    """As on a disk: a wildcard stays within a name, and a folder's `_SUCCESS` is passed over."""
    names = {"**": r"(/[^/]+)*"}
    each = (names.get(part) or "/" + _within_a_name(part) for part in parts)
    return re.compile("".join(each) or r"(/[^/._~][^/]*)+")


def _within_a_name(part: str) -> str:
    pieces = re.split(r"(\*+|\?|\[[\w-]+\])", part)
    wild = {"*": "[^/]*", "?": "[^/]"}
    return "".join(wild.get(p[0], p) if i % 2 else re.escape(p) for i, p in enumerate(pieces))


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
