"""Stages a batch of files: in one go if they allow it, and otherwise one after the other."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from seqtab.data import sql
from seqtab.data.read.batches.grouping import Batch
from seqtab.data.read.formats.delimited import Delimited
from seqtab.data.read.formats.parquet import Parquet
from seqtab.data.read.formats.raw import RawTable, Rows
from seqtab.data.read.places.hive import partitions_of
from seqtab.data.read.staging import Staged, blaming, stage
from seqtab.errors import InputError
from seqtab.progress import counted

_RETRIED_TOGETHER = 50  # files, when a whole batch cannot be read as one


def stage_batch(
    db: sql.Database,
    batch: Batch,
    columns: Sequence[int | None],
    name: str,
    numeric: Sequence[int] = (),
) -> list[Staged]:
    """Load columns of `batch.header`, as `stage` does. Files of unlike types stay apart."""
    width = len(batch.raw.header)
    own = [column if column is not None and column < width else None for column in columns]
    keys = {i: batch.header[c] for i, c in enumerate(columns) if c is not None and c >= width}

    def pieces(files: list[Path]) -> Iterator[Staged]:
        table = f"{name}_{numbers[files[0]]}"
        if len(files) == 1:
            values = {i: partitions_of(files[0])[key] for i, key in keys.items()}
            yield stage(db, batch.table(files[0]), own, table, numeric, values)
        elif at_once and (staged := at_once(db, batch, files, own, table, numeric)):
            yield _with_partitions(db, staged, keys) if keys else staged
        else:
            size = _RETRIED_TOGETHER if at_once and len(files) > _RETRIED_TOGETHER else 1
            starts = range(0, len(files), size)
            for start in counted("files read", starts, len(starts)) if size == 1 else starts:
                yield from pieces(files[start : start + size])

    parquet = isinstance(batch.raw, Parquet)
    at_once = _stage_text if batch.joins_text else _stage_parquet if parquet else None
    numbers = {file: number for number, file in enumerate(batch.files)}
    kept: list[Staged] = []
    for staged in pieces(batch.files):
        if not (kept and kept[-1].append(db, staged)):
            staged.open_file = batch.table
            kept.append(staged)
    return kept


def _stage_text(
    db: sql.Database,
    batch: Batch,
    files: list[Path],
    columns: Sequence[int | None],
    name: str,
    numeric: Sequence[int],
) -> Staged | None:
    """Stage delimited files as one text, unless it has anything but a row on every line."""
    counts = []
    with tempfile.NamedTemporaryFile(suffix=".csv", dir=sql.spill_of(db)) as joined:
        for number, file in enumerate(counted("files read", files, len(files))):
            top, body = batch.split(file) or (b"", b"\0")  # a file that has changed is refused
            joined.write(body if number else top + body)
            counts.append(sum(unquoted.count(b"\n") for unquoted in body.split(b'"')[::2]))
        joined.flush()
        with suppress(InputError):  # each file will say for itself what is wrong
            raw = Delimited(Path(joined.name), batch.wanted, footer=True)
            if raw.header == batch.raw.header:
                staged = stage(db, raw, columns, name, numeric)
                if sql.count(db, name) == sum(counts):
                    return _of_files(staged, batch, files, counts)
    db.execute(f"DROP TABLE IF EXISTS {name}")
    return None


class _ParquetFiles(RawTable):
    """Parquet files with one schema, which DuckDB reads in one go."""

    def __init__(self, first: Parquet, files: list[Path]) -> None:
        self.file, self.header, self.first, self.files = first.file, first.header, first, files

    def rows(self, columns: Sequence[int]) -> Rows:
        raise NotImplementedError("It always loads natively.")

    def load_natively(self, db: sql.Database, name: str, select: str) -> bool:
        flat = f"SELECT {', '.join(self.first.columns)} FROM {sql.parquet(*self.files)}"
        db.execute(f"CREATE TABLE {name} AS SELECT {select} FROM ({flat})")
        return True


def _stage_parquet(
    db: sql.Database,
    batch: Batch,
    files: list[Path],
    columns: Sequence[int | None],
    name: str,
    numeric: Sequence[int],
) -> Staged | None:
    """Stage Parquet files in one go, unless their types differ or one is damaged."""
    footers, first = list(map(pq.read_metadata, files)), batch.table(files[0])
    assert isinstance(first, Parquet)
    if all(footer.schema.equals(footers[0].schema) for footer in footers):
        with suppress(InputError):
            staged = stage(db, _ParquetFiles(first, files), columns, name, numeric)
            return _of_files(staged, batch, files, [footer.num_rows for footer in footers])
    return None


def _of_files(staged: Staged, batch: Batch, files: list[Path], counts: list[int]) -> Staged:
    """Note which files the staged rows came from, given how many rows each has."""
    starts = list(zip(accumulate([0, *counts]), files, strict=False))
    return replace(staged, raw=batch.raw, starts=starts)


def _with_partitions(db: sql.Database, staged: Staged, keys: dict[int, str]) -> Staged:
    """Fill in the columns of partitions, whose values change where a file starts."""
    by_start = {start: partitions_of(file) for start, file in staged.starts}  # without empty files
    values = {f"p{i}": [each[key] for each in by_start.values()] for i, key in keys.items()}
    db.register("partitions", pa.table({"start": list(by_start), **values}))
    filled = ", ".join(f"p{i}::VARCHAR AS raw{i}" for i in keys)
    with blaming(staged.raw.file):
        db.execute(f"""CREATE OR REPLACE TABLE {staged.name} AS
            SELECT t.* REPLACE ({filled}) FROM {staged.name} t
            ASOF JOIN partitions ON t.rowid >= start ORDER BY t.rowid""")
    db.unregister("partitions")
    return staged
