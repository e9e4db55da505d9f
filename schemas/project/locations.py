"""Says where a table lies: at a path on this machine, or at a URL."""

from os import PathLike
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo


def location_of(given: str | PathLike[str]) -> Path:
    """Turn what a user typed as a table's path or URL into a location."""
    return Path(given)


def url_of(location: Path) -> str | None:
    """Return the `s3://` URL that a path stands for, or None if the path is local."""
    return f"s3://{'/'.join(location.parts[1:])}" if location.parts[:1] == ("s3:",) else None


def _beside_project(path: Path, info: ValidationInfo) -> Path:
    if url_of(path):
        return path
    folder = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


Location = Annotated[Path, AfterValidator(_beside_project)]  # a file, a folder or a glob
