"""Lists objects on S3, and copies them to this machine to be read."""

import glob
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from seqtab.data.read.places.globs import DELTA_LOG, Matches, match
from seqtab.errors import RunError, ServerError, bad_input

DOWNLOADS_AT_ONCE = 8
_CURE = "Check the URL, and the AWS credentials, profile and region"


class Remote(NamedTuple):
    """One version of an object on S3."""

    url: str
    version: str  # its ETag
    size: int

    def copy_in(self, folder: Path) -> Path:
        return folder / self.url.removeprefix("s3://")


class Listing:
    """The objects at or below a location, from one request or listing. It is a `Tree`."""

    def __init__(self, location: Path) -> None:
        self.location = location
        self.root = next(p for p in (location, *location.parents) if not glob.has_magic(str(p)))
        self.objects = _one_object(location) or _objects_below(self.root)
        self._names: dict[str, set[str]] = {}
        for key in self.objects:
            for path in (key, *key.parents[:-1]):
                self._names.setdefault(str(path.parent), set()).add(path.name)

    @property
    def is_delta(self) -> bool:
        return self.has(str(self.location), DELTA_LOG)

    def matches(self) -> Matches:
        """Return the object itself, those below a prefix, or those that match a glob, if any."""
        if self.location in self.objects:
            return Matches([self.location], [], [])
        return match(self, self.root, self.location.relative_to(self.root).parts)

    def names_in(self, folder: str) -> set[str]:
        return self._names.get(folder, set())

    def is_folder(self, path: str) -> bool:
        return path in self._names

    def is_empty(self, file: str) -> bool:
        return not self.objects[Path(file)].size

    def has(self, folder: str, name: str) -> bool:
        return name in self.names_in(folder)


def download(remote: Remote, folder: Path) -> Path:
    """Copy an object into `folder`, and fail if it has changed since it was listed."""
    if ".." in Path(remote.url).parts:
        raise bad_input(remote.url, "the key has `..` in it", "Rename it, or leave it out")
    bucket, _, key = remote.url.removeprefix("s3://").partition("/")
    file = remote.copy_in(folder)
    file.parent.mkdir(parents=True, exist_ok=True)
    with _explaining_errors(remote.url):
        answer = _client().get_object(Bucket=bucket, Key=key)
        with answer["Body"], file.open("wb") as copy:
            if answer["ETag"] != remote.version:
                raise RunError(f"{remote.url} changed while it was being read.")
            shutil.copyfileobj(answer["Body"], copy, 4 << 20)
    return file


def _one_object(location: Path) -> dict[Path, Remote]:
    """Return the object with exactly this name, if there is one."""
    from botocore.exceptions import ClientError

    bucket, _, key = "/".join(location.parts[1:]).partition("/")
    if not key or "*" in key:
        return {}
    with _explaining_errors(url := f"s3://{bucket}/{key}"):
        try:
            head = _client().head_object(Bucket=bucket, Key=key)
        except ClientError as error:
            # A policy may allow only what lies below the prefix. The listing will tell.
            if _status(error) in (403, 404):
                return {}
            raise
    size = head["ContentLength"]  # an empty object may only mark a folder
    return {location: Remote(url, head["ETag"], size)} if size else {}


def _objects_below(root: Path) -> dict[Path, Remote]:
    bucket, _, key = "/".join(root.parts[1:]).partition("/")
    with _explaining_errors(f"s3://{bucket}/{key}"):
        pages = _client().get_paginator("list_objects_v2")
        found = [
            Remote(f"s3://{bucket}/{entry['Key']}", entry["ETag"], entry["Size"])
            for page in pages.paginate(Bucket=bucket, Prefix=key and f"{key}/")
            for entry in page.get("Contents", ())
        ]
    return {Path(remote.url): remote for remote in found if not remote.url.endswith("/")}


def _client() -> Any:
    """Return the process's client. A notebook that changes an AWS variable gets a new one."""
    return _connect(frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")))


@lru_cache(maxsize=1)
def _connect(_variables: frozenset[tuple[str, str]]) -> Any:
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config

    # boto3 itself knows only AWS_DEFAULT_REGION, while the AWS tools prefer AWS_REGION.
    session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
    signature = None if session.get_credentials() else UNSIGNED  # for a public bucket
    return session.client("s3", config=Config(signature_version=signature, connect_timeout=10))


def _status(error: Any) -> int:
    answer: Mapping[str, Any] = error.response
    return answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)


@contextmanager
def _explaining_errors(url: str) -> Iterator[None]:
    """Tell mistakes, which will recur, from failures of the network or the service."""
    from botocore import exceptions as aws

    try:
        yield
    except (aws.ClientError, aws.BotoCoreError, ValueError) as error:
        reason = " ".join(str(error).split())[:300].rstrip(".")
        passing = isinstance(error, aws.ConnectionError | aws.HTTPClientError)
        passing |= isinstance(error, aws.IncompleteReadError)
        if isinstance(error, aws.ClientError):
            passing = _status(error) >= 500 or error.response["Error"]["Code"] == "NoSuchKey"
        if passing:
            raise ServerError(f"{url} cannot be read: {reason}.") from None
        raise bad_input(url, f"cannot be read ({reason})", _CURE) from None
