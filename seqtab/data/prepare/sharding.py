"""Sorting a log into shards of whole users."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from seqtab.data import sql
from seqtab.data.capacity import Capacity
from seqtab.data.tables import shard_path


def write_sorted(db: sql.Database, rows: str, file: Path) -> None:
    # Ties in time are ordered by content, so the order of a file's rows never matters.
    sql.write_parquet(db, f"FROM {rows} ORDER BY ALL", file)


@contextmanager
def piles_in(out: Path) -> Iterator[Path]:
    """An empty folder that every node can read."""
    with tempfile.TemporaryDirectory(dir=out) as folder:
        yield Path(folder)


def deal(db: sql.Database, rows: str, size: int, piles: Path) -> None:
    """One pass that puts about `size` rows, still unsorted, into each folder of `piles`."""
    # Ranges of ids rather than hashes, so that the order of users never depends on the shards.
    firsts = db.execute(f"""
        SELECT min(id) FROM (
            SELECT id, (sum(count(*)) OVER (ORDER BY id) - count(*))::BIGINT // {size} AS n
            FROM {rows} GROUP BY id)
        GROUP BY n ORDER BY n""").fetchall()
    pile = _search([first for (first,) in firsts], 0, len(firsts))
    # Each pile holds back a row group, and all of these together should be as much as a shard.
    group = min(max(size // len(firsts), 2048), 122_880)
    db.execute(f"""
        SET preserve_insertion_order = false;
        SET partitioned_write_max_open_files = {len(firsts)};
        COPY (SELECT *, {pile} AS pile FROM {rows}) TO {sql.text(piles)}
        (FORMAT parquet, PARTITION_BY pile, ROW_GROUP_SIZE {group}, DICTIONARY_SIZE_LIMIT 0)""")


def sort_piles(piles: Path, out: Path, capacity: Capacity, columns: int) -> None:
    count = len(list(piles.iterdir()))
    capacity.each(partial(sort_shard, piles, capacity.memory, columns), range(count))
    for shard in range(count):
        shard_path(piles, shard).rename(shard_path(out, shard))


def sort_shard(piles: Path, memory: int, columns: int, shard: int) -> None:
    files = sorted((piles / f"pile={shard}").iterdir())
    with sql.database(piles, memory=memory, columns=columns) as db:
        write_sorted(db, sql.parquet(*files), shard_path(piles, shard))


def _search(firsts: Sequence[str], low: int, high: int) -> str:
    """SQL that finds an id's range by bisection."""
    if high - low == 1:
        return str(low)
    middle = (low + high) // 2
    below, above = _search(firsts, low, middle), _search(firsts, middle, high)
    return f"if(id < {sql.text(firsts[middle])}, {below}, {above})"
