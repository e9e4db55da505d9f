"""From files to files: what `seqtab embed` and the deployment `seqtab/embed` do."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl

from seqtab.data.ids import id_batches
from seqtab.data.model_folder import SavedModel
from seqtab.data.outputs import write_columns, write_embeddings
from seqtab.data.read.files import find_files
from seqtab.errors import bad_input
from seqtab.inference.events import EventModel

# A spreadsheet runs a cell that starts so. An apostrophe does too, so that it can be undone.
_FORMULA, _NUMBER = r"^\s*[=+\-@]|^['\t\r]", r"^-\d+(\.\d+)?$"


def embed_files(
    model: Path,
    events: Path,
    users: Path | None,
    as_of: str | None,
    out: Path,
    scores: Path | None,
    overrides: Sequence[str],
) -> list[str]:
    """Returns the warnings, then what was done. No file is replaced until all is computed."""
    outputs = [out, *([scores] if scores else [])]
    _check_outputs(
        outputs, [file for table in (events, users) if table for file in find_files(table)]
    )
    loaded = EventModel(SavedModel.open(model))
    if scores:
        loaded._check_scores()
    with loaded._applied(events, users, as_of, overrides) as applied, ExitStack() as drafts:
        lines, draft = applied.warnings, drafts.enter_context(_replacing(out))
        if _is_csv(out):
            table = applied.embeddings()
            width = table["embedding"].arr.len()[0]
            columns = pl.col("embedding").arr.to_struct([f"embedding_{i}" for i in range(width)])
            lines += _write_csv(table.with_columns(columns).unnest("embedding"), draft, out)
        else:
            assert applied.folder
            write_embeddings(applied.user, id_batches(applied.folder), [applied.vectors], draft)
        if scores:
            table, draft = applied.scores(), drafts.enter_context(_replacing(scores))
            if _is_csv(scores):
                lines += _write_csv(table, draft, scores)
            else:
                rest = {column.name: column.to_numpy() for column in table.get_columns()[1:]}
                write_columns([{applied.user: applied.ids, **rest}], draft)
        return [*lines, f"Wrote {len(applied.ids):,} users to {' and '.join(map(str, outputs))}."]


def _is_csv(file: Path) -> bool:
    return file.suffix.lower() == ".csv"


def _check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    taken = {file.resolve() for file in inputs}
    for file in outputs:
        if file.suffix.lower() not in (".csv", ".parquet"):
            raise bad_input(file, "the name tells no format", "End it in .parquet or .csv")
        if file.resolve() in taken:
            raise bad_input(
                file, "this would replace an input, or the other output", "Name another file"
            )
        folder = file.absolute().parent
        if file.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise bad_input(file, "cannot be written", "Name a file in a folder that exists")
        taken.add(file.resolve())


@contextmanager
def _replacing(file: Path) -> Iterator[Path]:
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _write_csv(table: pl.DataFrame, draft: Path, name: Path) -> list[str]:
    ids, header = table.to_series(0), _as_text(pl.Series(table.columns)).to_list()
    safe = ids if ids.dtype.is_numeric() else _as_text(ids.cast(pl.String))
    changed = int((safe != ids.cast(safe.dtype)).sum())
    table = table.with_columns(safe)
    table.columns = header
    table.write_csv(draft)
    note = f"In {name}, {changed:,} ids got an apostrophe in front, so no spreadsheet runs them."
    return [note] * bool(changed)


def _as_text(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(risky, cells).alias(cells.name)
