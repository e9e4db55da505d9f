"""Applies a model to files and writes the results, for `seqtab embed` and its deployment."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from seqtab.data.ids import ROW_GROUP
from seqtab.data.model_folder import SavedModel
from seqtab.data.outputs import Columns, as_lists, write_columns
from seqtab.data.read.files import files_read_in_place
from seqtab.data.replacing import replacing
from seqtab.errors import bad_input
from seqtab.inference.applied import AppliedModel
from seqtab.inference.events import EventModel
from seqtab.inference.writing import check_outputs, is_csv, write_csv
from seqtab.schemas.project.locations import location_of


def embed_files(
    model: Path,
    events: Path,
    users: Path | None,
    as_of: str | None,
    out: Path,
    scores: Path | None,
    overrides: Sequence[str],
    at: Path | None = None,
    more: Sequence[str] = (),
) -> tuple[list[str], str]:
    """Write embeddings and scores, and return the warnings and a summary of what was written.

    No file is replaced until everything has been computed.
    """
    outputs = [out, scores] if scores else [out]
    further = _named_tables(more)
    tables = (table for table in (events, users, at, *further.values()) if table)
    inputs = [file for table in tables for file in files_read_in_place(table)]
    check_outputs(outputs, inputs)
    loaded = EventModel(SavedModel.open(model))
    if scores:
        loaded._check_scores()
    applying = loaded._applied(events, users, as_of, at, overrides, further)
    with applying as applied, ExitStack() as drafts:
        warnings = applied.warnings
        draft = drafts.enter_context(replacing(out))
        if is_csv(out):
            table = applied.embeddings()
            width = table["embedding"].arr.len()[0]
            columns = pl.col("embedding").arr.to_struct([f"embedding_{i}" for i in range(width)])
            warnings += write_csv(table.with_columns(columns).unnest("embedding"), draft, out)
        else:
            write_columns(_embedding_groups(applied), draft)
        if scores:
            scored = applied.score_columns()
            draft = drafts.enter_context(replacing(scores))
            if is_csv(scores):
                warnings += write_csv(applied.frame(scored), draft, scores)
            else:
                write_columns([applied.keys | scored], draft)
        written = f"{len(applied.ids):,} {'rows' if at else 'users'}"
        return warnings, f"Wrote {written} to {' and '.join(map(str, outputs))}."


def _named_tables(arguments: Sequence[str]) -> dict[str, Path]:
    tables: dict[str, Path] = {}
    for argument in arguments:
        name, _, location = argument.partition("=")
        if not location or "://" in name:  # it is not quoted, since a URL may hold a password
            raise bad_input("--more", "expected NAME=FILE", "Write --more visits=visits.csv")
        if name in tables:
            raise bad_input("--more", f"{name!r} is given twice", "Give a folder or a glob instead")
        tables[name] = location_of(location)
    return tables


def _embedding_groups(applied: AppliedModel) -> Iterator[Columns]:
    for start in range(0, len(applied.ids), ROW_GROUP):
        group = slice(start, start + ROW_GROUP)
        keys = {name: column[group] for name, column in applied.keys.items()}
        yield keys | {"embedding": as_lists(applied.vectors[group])}
