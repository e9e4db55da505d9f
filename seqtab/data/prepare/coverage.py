"""Warns of event tables that do not seem to be about the same users, or the same period."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from seqtab.data import sql
from seqtab.data.prepare.period import shown_time
from seqtab.data.tables import info_of
from seqtab.errors import excerpt
from seqtab.schemas.features import DAY

FEWEST_USERS, _LEAST_SHARED = 10, 0.05
# A table that is silent for this many of its mean gaps between active days has probably ended.
_LONGEST_SILENCE, _FEWEST_DAYS = 10, 10


def coverage_warnings(db: sql.Database, events: Path) -> Iterator[str]:
    """Compare the tables that a log was merged from. The log's first feature names them."""
    info = info_of(events)
    if len(names := list(info.spellings)) < 2:
        return
    db.execute(f"CREATE TEMP TABLE seen AS SELECT DISTINCT f0 AS name, id FROM {sql.table(events)}")
    query = "SELECT name, count(*), min(id) FROM seen GROUP BY name"
    users = {name: (count, example) for name, count, example in db.execute(query).fetchall()}
    query = "SELECT a.name, b.name, count(*) FROM seen a JOIN seen b USING (id) GROUP BY ALL"
    shared = {(a, b): count for a, b, count in db.execute(query).fetchall()}
    db.execute("DROP TABLE seen")
    named = set[str]()  # a table with other ids is warned of once, and not for each pair
    for a, b in combinations((name for name in names if name in users), 2):
        count, fewer = shared.get((a, b), 0), min(users[a][0], users[b][0])
        if fewer >= FEWEST_USERS and count < _LEAST_SHARED * fewer and not named & {a, b}:
            named.add(b)
            yield (
                f"The tables {a!r} and {b!r} share almost no users: {count:,} of their "
                f"{users[a][0]:,} and {users[b][0]:,}. Their ids look like {excerpt(users[a][1])} "
                f"and {excerpt(users[b][1])}. If they are about the same users, check the `user` "
                "of each. Ids match as text."
            )
    yield from _early_ends(db, events, names, sum(count for count, _ in users.values()))


def _early_ends(db: sql.Database, events: Path, names: list[str], users: int) -> Iterator[str]:
    period = info_of(events).period
    assert period
    if users < FEWEST_USERS * len(names):  # a few users may well have no such event
        return
    query = f"""SELECT f0, min(time), max(time), count(DISTINCT time // {DAY})
        FROM {sql.table(events)} WHERE time BETWEEN {period.first} AND {period.last} GROUP BY f0"""
    found = {name: figures for name, *figures in db.execute(query).fetchall()}
    for name in names:
        if name not in found:
            yield f"The table {name!r} has no events in the period that is read."
            continue
        first, last, days = found[name]
        silence = period.last - last
        if days >= _FEWEST_DAYS and silence > _LONGEST_SILENCE * (last - first + DAY) / days:
            yield (
                f"The table {name!r} ends at {shown_time(last)} UTC, {silence // DAY:,} days "
                "before the others, so its users look inactive there. If it is incomplete, export "
                "it again."
            )
