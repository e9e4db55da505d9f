"""Says where a table lies: at a path on this machine, or at a URL.

A location is a `Path` in both cases. That of a URL starts with the scheme, as in `s3:/bucket/key`,
and holds a stand-in for any password.
"""

import re
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, ValidationInfo

from seqtab.passwords import set_aside, without_stand_ins

POSTGRES, S3 = "postgresql", "s3"
_SYNONYMS = {"postgres": POSTGRES, "s3a": S3, "s3n": S3}
# JDBC puts a word before the scheme, and SQLAlchemy a driver after it. A `Path` drops one slash.
_URL = re.compile(r"(?is)\s*(?:jdbc:)?([a-z][a-z0-9]+)(?:\+\w+)?://?(.*)")

# For the parameters of deployments, which Prefect stores. Its server refuses what does not fit.
WithoutPassword = Annotated[
    str,
    Field(
        description="A URL may not hold a password. Set PGPASSWORD where the flow runs.",
        json_schema_extra={"not": {"pattern": r"postgres\S*(://[^:/?\s]*:\S*@|[?&]password=)"}},
    ),
]


def location_of(given: str | PathLike[str]) -> Path:
    """Turn what a user typed as a table's path or URL into a location."""
    if not (url := _URL.fullmatch(fspath(given))):
        return Path(given)
    scheme = _SYNONYMS.get(url[1].lower(), url[1].lower())
    if scheme == S3:
        return Path(f"{S3}:/{url[2]}")
    address, mark, parameters = set_aside(f"{scheme}://{url[2].strip()}").partition("?")
    # A `Path` would lose an empty host, and change the paths among the parameters.
    address = re.sub("://(?=/|$)", "://@", address)
    return Path(address + mark + parameters.replace("/", "%2F"))


def scheme_of(location: Path) -> str | None:
    """Return the scheme of a URL, such as `s3`, or None if the location is a local path."""
    found = re.match(r"([a-z][a-z0-9]+):/", str(location))
    return found[1] if found else None


def url_of(location: Path) -> str | None:
    """Return the URL that a location stands for, without its password, or None if it is local."""
    if not (scheme := scheme_of(location)):
        return None
    rest = str(location).partition("/")[2]
    if scheme != S3:
        address, mark, parameters = without_stand_ins(rest).removeprefix("@").partition("?")
        rest = address + mark + parameters.replace("%2F", "/")
    return f"{scheme}://{rest}"


def parameters_of(location: Path) -> dict[str, str]:
    """Return the parameters that follow the `?` of a database's URL."""
    listed = str(location).partition("?")[2] if scheme_of(location) == POSTGRES else ""
    pairs = (pair.partition("=") for pair in listed.split("&") if pair)
    return {unquote(key): unquote(value) for key, _, value in pairs}


def table_in(location: Path) -> str | None:
    """Return the table that a database's URL names with `?table=`."""
    return parameters_of(location).get("table")


def _as_location(given: object) -> object:
    return str(location_of(given)) if isinstance(given, str | PathLike) else given


def _beside_project(path: Path, info: ValidationInfo) -> Path:
    if scheme_of(path):
        return path
    folder = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


Location = Annotated[
    Path,
    BeforeValidator(_as_location),
    AfterValidator(_beside_project),
    PlainSerializer(lambda path: url_of(path) or str(path), str, when_used="json"),
]
