"""Accepts the tables that are given from Python: paths, project-file sections and frames."""

import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from seqtab.data.read.formats.headers import folded
from seqtab.errors import InputError, bad_input
from seqtab.schemas.project.locations import location_of

_FRAME = ".frame.parquet"


@contextmanager
def scratch() -> Iterator[Path]:
    """Make a temporary folder. In errors, a frame written there gets its argument's name back."""
    with tempfile.TemporaryDirectory(prefix="seqtab-") as folder:
        try:
            yield Path(folder)
        except InputError as error:
            raise InputError(with_frame_names(str(error), Path(folder))) from None


def with_frame_names(message: str, folder: Path) -> str:
    """Replace the path of each frame that was written to `folder` by the frame's name."""
    return message.replace(f"{folder}/", "").replace(_FRAME, "")


def frame_file(folder: Path, name: str) -> Path:
    return folder / f"{name.replace('/', '-')}{_FRAME}"


def write_frame(
    frame: object, name: str, file: Path, wanted: Collection[str] | None = None
) -> None:
    """Write a frame as Parquet. Equal frames give equal files, in whatever chunks they lie."""
    pq.write_table(as_arrow(frame, name, wanted).combine_chunks(), file)


def is_frame(table: object) -> bool:
    return not isinstance(table, Mapping | str | PathLike)


def section_of(table: object, name: str, folder: Path) -> dict[str, Any]:
    """Describe a table as a project file's section. A frame is first written to `folder`."""
    if isinstance(table, Mapping):
        if "path" not in table:
            raise bad_input(name, "this mapping has no `path`", "Add it, or give a frame")
        return dict(table) | section_of(table["path"], name, folder)
    if isinstance(table, str | PathLike):
        return {"path": str(location_of(table))}
    write_frame(table, name, file := frame_file(folder, name))
    return {"path": str(file)}


def as_arrow(frame: Any, name: str, wanted: Collection[str] | None = None) -> pa.Table:
    """Convert a Polars, pandas or Arrow frame to an Arrow table.

    If it has all the `wanted` columns, in any spelling, the others are never looked at.
    """
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        series = frame.get_columns()
        columns = [(series[i].name, series[i]) for i in _needed(frame.columns, wanted)]
    elif hasattr(frame, "reset_index") and hasattr(frame, "columns"):  # pandas
        named = [level for level in frame.index.names if level and level not in frame]
        frame = frame.reset_index(named) if named else frame
        every = [(str(title), column) for title, column in frame.items()]
        columns = [every[i] for i in _needed([title for title, _ in every], wanted)]
    else:
        # A Series is a stream too, but of no table.
        with suppress(pa.ArrowException, TypeError, AttributeError):
            if hasattr(frame, "__arrow_c_stream__") or isinstance(frame, pa.RecordBatch):
                table = pa.table(frame)
                return table.select(_needed(table.column_names, wanted))
        problem = f"expected a table, got {type(frame).__name__}"
        raise bad_input(name, problem, "Give a path, or a Polars, pandas or Arrow frame")
    titles = [title for title, _ in columns]
    if len(set(titles)) < len(titles):
        twice = next(title for title in titles if titles.count(title) > 1)
        raise bad_input(name, "the header has it twice", "Rename one", column=twice)
    return pa.table([_array(column, name, title) for title, column in columns], titles)


def _needed(titles: list[str], wanted: Collection[str] | None) -> Sequence[int]:
    """Return the places of the wanted columns, or of all columns if one is missing."""
    present, names = list(map(folded, titles)), set(map(folded, wanted or ()))
    if not names or not names.issubset(present):
        return range(len(titles))
    return [i for i, name in enumerate(present) if name in names]


def _array(column: Any, table: str, title: str) -> pa.Array:
    try:
        if not isinstance(column, pl.Series):
            return pa.array(column, from_pandas=True)
        # Polars would hand over the addresses of Python's objects.
        return pa.array(column.to_list()) if column.dtype == pl.Object else column.to_arrow()
    except (pa.ArrowException, ValueError, OverflowError, TypeError) as error:
        cure = "Give it one ordinary type: text, 64-bit numbers, booleans or times"
        raise bad_input(table, f"cannot be read ({error})", cure, column=title) from None
