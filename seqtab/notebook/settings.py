"""Turns a project that is given as a dict into a project file, and its frames into tables."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date, timedelta
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import yaml

from seqtab.data.prepare.sources import sources_of
from seqtab.data.read.frames import frame_file, write_frame
from seqtab.project.loading import project_of
from seqtab.schemas.project.ads import AdsProject, Project
from seqtab.schemas.project.locations import url_of

NAME = "project"  # what errors call the dict


def write_project(given: Mapping[str, Any], folder: Path) -> Path:
    """Write the project file and the frames to `folder`, and return the path of that file."""
    frames: dict[Path, tuple[str, object]] = {}

    def plain(value: Any, keys: tuple[str, ...]) -> Any:
        """Return a value as a project file would have it, with a file's path for each frame."""
        if isinstance(value, Mapping):
            section = {str(key): plain(each, (*keys, str(key))) for key, each in value.items()}
            if keys[-2:-1] == ("lookups",) and _is_table(value.get("path")):
                section.setdefault("name", section.get("key"))  # there is no file to name it after
            return section
        if _is_table(value):
            name = ".".join(keys).removesuffix(".path")
            frames[file := frame_file(folder, name)] = name, value
            return str(file) if keys[-1] == "path" else {"path": str(file)}
        if isinstance(value, list | tuple):
            return [plain(each, (*keys, str(i))) for i, each in enumerate(value)]
        return _scalar(value)

    settings = plain(given, ())
    project = project_of(settings, NAME)
    wanted = _columns_read(project)
    for file, (name, frame) in frames.items():
        write_frame(frame, name, file, wanted.get(file))
    # Without quotes, a text such as 1e5 would come back as a number.
    text = yaml.safe_dump(_anchored(settings, project), default_style='"', sort_keys=False)
    (path := folder / NAME).write_text(text, encoding="utf-8")
    return path


def _is_table(value: object) -> bool:
    """Tell a frame from a setting."""
    return isinstance(value, pl.LazyFrame) or hasattr(value, "__arrow_c_stream__")


def _scalar(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.15g}s"
    if isinstance(value, PathLike):
        return fspath(value)
    return _scalar(value.item()) if isinstance(value, np.generic) else value


def _columns_read(project: Project) -> dict[Path, set[str]]:
    """Return the columns that are read at each location, unless all are."""
    columns = defaultdict[Path, set[str]](set)
    for source in sources_of(project).values() if isinstance(project, AdsProject) else ():
        for part in () if source.all_numeric else source.parts:
            columns[part.location] |= {column.name for column in part.with_id_columns.columns}
            columns[part.location] |= {part.clock} if part.clock else set()
    return columns


def _anchored(given: Any, valid: Any) -> Any:
    """Make the paths absolute, since the file lies elsewhere. `valid` tells which are paths."""
    if isinstance(valid, Path):
        return given if url_of(valid) else str(valid.absolute())
    if isinstance(given, list) and isinstance(valid, list):
        return list(map(_anchored, given, valid))
    if isinstance(given, dict):
        fields = dict(valid or {})
        return {key: _anchored(value, fields.get(key)) for key, value in given.items()}
    return given
