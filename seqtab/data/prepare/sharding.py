"""Sorts a log into shards of whole users: it is partitioned by id, and each part is sorted."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from seqtab.data import sql
from seqtab.data.capacity import Capacity
from seqtab.data.tables import shard_path


def write_sorted(db: sql.Database, rows: str, file: Path) -> None:
    # Ties in time are ordered by content, so the order of a file's rows never matters.
    sql.write_parquet(db, f"FROM {rows} ORDER BY ALL", file)


def partition(db: sql.Database, rows: str, size: int, parts: Path) -> None:
    """Split the rows, in one pass, into subfolders of `parts` with about `size` rows each."""
    # Ranges of ids rather than hashes, so that the order of users never depends on the shards.
    firsts = db.execute(f"""
        SELECT min(id) FROM (
            SELECT id, (sum(count(*)) OVER (ORDER BY id) - count(*))::BIGINT // {size} AS n
            FROM {rows} GROUP BY id)
        GROUP BY n ORDER BY n""").fetchall()
    part = _part_of([first for (first,) in firsts], 0, len(firsts))
    # Each open part buffers a row group. Together, these buffers should be as large as a shard.
    group = min(max(size // len(firsts), 2048), 122_880)
    db.execute(f"""
        SET preserve_insertion_order = false;
        SET partitioned_write_max_open_files = {len(firsts)};
        COPY (SELECT *, {part} AS part FROM {rows}) TO {sql.text(parts)}
        (FORMAT parquet, PARTITION_BY part, ROW_GROUP_SIZE {group}, DICTIONARY_SIZE_LIMIT 0)""")


def sort_parts(parts: Path, out: Path, capacity: Capacity, columns: int) -> None:
    count = len(list(parts.iterdir()))
    capacity.each(partial(sort_shard, parts, capacity.memory, columns), range(count))
    for shard in range(count):
        shard_path(parts, shard).rename(shard_path(out, shard))


def sort_shard(parts: Path, memory: int, columns: int, shard: int) -> None:
    files = sorted((parts / f"part={shard}").iterdir())
    with sql.database(parts, memory=memory, columns=columns) as db:
        write_sorted(db, sql.parquet(*files), shard_path(parts, shard))


def _part_of(firsts: Sequence[str], low: int, high: int) -> str:
    """Return SQL that finds an id's part by bisection. `firsts` has each part's first id."""
    if high - low == 1:
        return str(low)
    middle = (low + high) // 2
    below, above = _part_of(firsts, low, middle), _part_of(firsts, middle, high)
    return f"if(id < {sql.text(firsts[middle])}, {below}, {above})"
