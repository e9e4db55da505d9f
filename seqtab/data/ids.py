"""Stores user ids twice: as text, by which they are matched, and in their type, for outputs."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from seqtab.data import sql
from seqtab.data.ragged import Ints
from seqtab.data.read.values import value_of
from seqtab.data.scans import read, scan
from seqtab.data.tables import clock_of, info_of, within_lookback

IDS = "ids.parquet"
_ROW_IDS = "ids.rows.parquet"  # only arrays with chosen rows have it. It has their `time` too
ROW_GROUP = 65_536  # the rows of an output that are held in memory together


def define_users(db: sql.Database, events: Path, users: Path | None) -> None:
    """Define `active`, the users with events within `lookback`, and `everyone`.

    `everyone` are those who get an embedding: they are active, or have attributes.
    """
    recent = within_lookback(sql.table(events), clock_of(events))
    db.execute(f"CREATE TABLE active AS SELECT DISTINCT id FROM {recent}")
    if users:
        db.execute(f"CREATE TABLE everyone AS FROM active UNION SELECT id FROM {sql.table(users)}")
    else:
        db.execute("CREATE VIEW everyone AS FROM active")


def write_ids(events: Path, users: Path | None, at: Path | None, out: Path, memory: int) -> None:
    """Write the ids, with the first of the tables' id types that changes none, or else as text.

    They are those of everyone who gets an embedding, and of the users in the table `at`. With
    several id columns, each id is a struct of their joined text and of each column.
    """
    types = [type_ for table in (events, users) if table for type_ in info_of(table).id_types]
    with sql.database(out, memory=memory) as db:
        define_users(db, events, users)
        listed = f" UNION SELECT id FROM {sql.table(at)}" if at else ""
        db.execute(f"CREATE VIEW encoded AS FROM everyone{listed}")
        if parts := info_of(events).id_parts:
            fields = [f"{sql.name('+'.join(parts))} := id"]
            fields += [
                f"{sql.name(name)} := {_typed(db, id_part(i), its_types)}"
                for i, (name, its_types) in enumerate(parts.items())
            ]
            original = f"struct_pack({', '.join(fields)})"
        else:
            original = _typed(db, "id", types)
        query = f"SELECT id, {original} AS original FROM encoded ORDER BY id"
        sql.write_parquet(db, query, out / IDS)


def _typed(db: sql.Database, text: str, types: list[str]) -> str:
    """Return SQL that casts an id to the first of the types that changes none."""
    back = (value_of(f"TRY_CAST({text} AS {type_})", type_, "id", (), None) for type_ in types)
    changed = (sql.count(db, f"encoded WHERE {each} IS DISTINCT FROM {text}") for each in back)
    fitting = (type_ for type_, rows in zip(types, changed, strict=True) if not rows)
    return f"{text}::{next(fitting, 'VARCHAR')}"


def joined_id(columns: list[str]) -> str:
    """Return SQL that joins id columns with bars. Escapes keep different ids apart."""
    escaped = (rf"replace(replace(coalesce({c}, ''), '\', '\\'), '|', '\/')" for c in columns)
    return " || '|' || ".join(escaped)


def join_id(cells: Iterable[str | None]) -> str:
    """Join the id columns of one row, as the SQL of `joined_id` does."""
    return "|".join((cell or "").replace("\\", "\\\\").replace("|", "\\/") for cell in cells)


def id_part(index: int) -> str:
    """Return SQL that takes one column out of a joined id again."""
    pieces = rf"string_split(split_part(id, '|', {index + 1}), '\\')"
    return rf"nullif(array_to_string([replace(x, '\/', '|') FOR x IN {pieces}], '\'), '')"


def write_row_ids(at: Path, arrays: Path) -> tuple[Ints, Ints]:
    """Write the ids of the rows in the table `at`. Return each one's user index and moment."""
    users = user_ids(arrays).with_row_index("user")
    rows = scan(at).select("id", "time").collect().join(users, "id", maintain_order="left")
    indices, moments = rows["user"].cast(pl.Int64).to_numpy(), rows["time"].to_numpy()
    ids = pq.ParquetFile(arrays / IDS).read().take(indices)
    pq.write_table(ids.append_column("time", pa.array(moments)), arrays / _ROW_IDS)
    return indices, moments


def write_text_ids(ids: list[str], out: Path) -> None:
    pq.write_table(pa.table({"id": ids, "original": ids}), out / IDS)


def count_ids(arrays: Path) -> int:
    return pq.ParquetFile(_file_in(arrays)).metadata.num_rows


def text_ids(arrays: Path) -> pl.LazyFrame:
    """Return the ids as text, in the order of the arrays. Chosen rows come with their `time`."""
    ids = pl.scan_parquet(_file_in(arrays), glob=False, hive_partitioning=False)
    return ids.drop("original")


def user_ids(arrays: Path) -> pl.DataFrame:
    """Return the text id of each user that the arrays hold, whatever rows are chosen."""
    return read(arrays / IDS, ["id"])


def id_batches(arrays: Path) -> Iterator[pa.Array]:
    """Yield the ids in the type that the input had, in the order of the arrays."""
    for batch in pq.ParquetFile(_file_in(arrays)).iter_batches(ROW_GROUP, columns=["original"]):
        yield batch["original"]


def original_ids(arrays: Path) -> pa.Array:
    return pa.concat_arrays(list(id_batches(arrays)))


def _file_in(arrays: Path) -> Path:
    return arrays / _ROW_IDS if (arrays / _ROW_IDS).exists() else arrays / IDS
