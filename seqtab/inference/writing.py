"""Checks the names of the files that a command is to write, and writes tables as CSV."""

import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from seqtab.data.spreadsheets import escape_formulas
from seqtab.errors import bad_input


def is_csv(file: Path) -> bool:
    return file.suffix.lower() == ".csv"


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    taken = {file.resolve() for file in inputs}
    for file in outputs:
        if file.suffix.lower() not in (".csv", ".parquet"):
            raise bad_input(file, "the format is not clear", "End the name in .parquet or .csv")
        if file.resolve() in taken:
            problem = "this would replace an input file or the other output"
            raise bad_input(file, problem, "Choose another name")
        folder = file.absolute().parent
        if file.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise bad_input(file, "this file cannot be written", "Choose an existing folder")
        taken.add(file.resolve())


def write_csv(table: pl.DataFrame, draft: Path, name: Path) -> list[str]:
    """Write a table with its texts escaped, and return a warning if any id changed."""
    ids = table.to_series(0)
    safe = ids if ids.dtype.is_numeric() else escape_formulas(ids.cast(pl.String))
    changed = int((safe != ids.cast(safe.dtype)).sum())
    texts = (
        column
        for column in table.get_columns()[1:]
        if column.dtype in (pl.String, pl.List(pl.String))
    )
    joined = (each if each.dtype == pl.String else each.list.join("; ") for each in texts)
    table = table.with_columns(safe, *map(escape_formulas, joined))
    table.columns = escape_formulas(pl.Series(table.columns)).to_list()
    table.write_csv(draft)
    warning = (
        f"In {name}, {changed:,} ids got an apostrophe in front, so that a spreadsheet does not "
        "run them as formulas."
    )
    return [warning] if changed else []
