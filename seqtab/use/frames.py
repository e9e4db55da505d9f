"""Tables that are given from Python: paths, project-file sections, and frames."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from seqtab.errors import InputError, bad_input

_FRAME = ".frame.parquet"


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder. Errors call a frame that was written to it by its argument's name."""
    with tempfile.TemporaryDirectory(prefix="seqtab-") as folder:
        try:
            yield Path(folder)
        except InputError as error:
            message = str(error).replace(f"{folder}/", "").replace(_FRAME, "")
            raise InputError(message) from None


def is_frame(table: object) -> bool:
    return not isinstance(table, Mapping | str | PathLike)


def section_of(table: object, name: str, folder: Path) -> dict[str, Any]:
    """As a project file would describe it. A frame is written to `folder`, and read as any file."""
    if isinstance(table, Mapping):
        if "path" not in table:
            raise bad_input(name, "this mapping has no `path`", "Add it, or give a frame")
        return dict(table) | section_of(table["path"], name, folder)
    if isinstance(table, str | PathLike):
        return {"path": fspath(table)}
    file = folder / f"{name}{_FRAME}"
    pq.write_table(as_arrow(table, name), file)
    return {"path": str(file)}


def as_arrow(frame: Any, name: str) -> pa.Table:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    try:
        if isinstance(frame, pl.DataFrame):
            return frame.to_arrow()
        if hasattr(frame, "reset_index"):  # pandas, whose index may hold the ids
            named = [level for level in frame.index.names if level and level not in frame]
            frame = frame.reset_index(named) if named else frame
            return pa.Table.from_pandas(frame, preserve_index=False)
        if hasattr(frame, "__arrow_c_stream__") or isinstance(frame, pa.RecordBatch):
            return pa.table(frame)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        cure = "Give each column one type, and a name of its own"
        raise bad_input(name, "; ".join(map(str, error.args)), cure) from None
    problem = f"expected a table, got {type(frame).__name__}"
    raise bad_input(name, problem, "Give a path, or a Polars, pandas or Arrow frame")
