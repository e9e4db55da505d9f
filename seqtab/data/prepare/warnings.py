"""Warns of rows that can be read, but may not mean what the user thinks."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path

from seqtab.data import sql
from seqtab.data.prepare.coverage import coverage_warnings
from seqtab.data.prepare.duplicates import duplicates_warning, occurrences_in
from seqtab.data.prepare.period import shown_time
from seqtab.data.tables import Tables, aliases, info_of
from seqtab.schemas.tables import Period

# Systems write these, in any letter case, for "nobody". But each could also be somebody's id.
PLACEHOLDER_IDS = (
    *("anonymous", "anon", "guest", "unknown", "(not set)", "(none)", "-1"),
    "00000000-0000-0000-0000-000000000000",
)
SUMS = ("total", "totals", "grand total", "sum")
_FEWEST_OTHERS = 10
_FEWEST_EVENTS = 100  # to warn of strays, because a long gap in a short log is not unusual


def data_warnings(db: sql.Database, tables: Tables, as_of: int | None) -> list[str]:
    """Return the warnings from reading the tables, followed by those about their rows."""
    events = info_of(tables.events)
    assert events.period
    found = [
        *(note for table in tables if table for note in info_of(table).notes),
        duplicates_warning(occurrences_in(db, tables.events)),
        strays_warning(events.period, events.rows),
        *_doubtful_ids(db, tables),
        *coverage_warnings(db, tables.events),
    ]
    for table in filter(None, (tables.events, tables.users)):
        found += _future_dates(db, table, as_of)
    return list(dict.fromkeys(filter(None, found)))


def strays_warning(period: Period, events: int) -> str | None:
    if period.farthest is None or events < _FEWEST_EVENTS:
        return None
    count = "One event is" if period.strays == 1 else f"{period.strays:,} events are"
    return (
        f"{count} dated far from all others, as far as {shown_time(period.farthest)}. The log is "
        f"taken to run from {shown_time(period.first)} to {shown_time(period.last)} UTC. Such "
        "events still distort their users' embeddings and scores, and without `as_of`, `lookback` "
        "counts back from them. If they are typos or placeholders, correct them."
    )


def zero_warning(zeros: int, others: Sequence[int]) -> str | None:
    """Warn if the id 0 has far more events than any other, as it does where it marks guests."""
    odd = len(others) >= _FEWEST_OTHERS and zeros > 5 * max(others)
    return _placeholder_warning("0", zeros) if odd else None


def _placeholder_warning(id_: str, count: int) -> str:
    return (
        f"{id_!r} is read as one user, with {count:,} events. If it stands for no user, list it in "
        "`events.nulls`, and set `events.anonymous` to skip."
    )


def future_dates_warning(name: str, count: int) -> str:
    values = f"One value of {name!r} lies" if count == 1 else f"{count:,} values of {name!r} lie"
    return (
        f"{values} at or after `as_of`. Dates that were not known by then give the future away: "
        "if these are such dates, leave the feature out."
    )


def _future_dates(db: sql.Database, table: Path, as_of: int | None) -> Iterator[str]:
    features = info_of(table).features
    for (name, kind), alias in zip(features.items(), aliases(features), strict=True):
        dated = kind == "datetime" and as_of is not None
        if dated and (count := sql.count(db, f"{sql.table(table)} WHERE {alias} >= {as_of}")):
            yield future_dates_warning(name, count)


def _doubtful_ids(db: sql.Database, tables: Tables) -> Iterator[str]:
    events = sql.table(tables.events)
    query = f"SELECT id, count(*) FROM {events} WHERE lower(id) IN {PLACEHOLDER_IDS} GROUP BY id"
    yield from starmap(_placeholder_warning, db.execute(f"{query} ORDER BY id").fetchall())
    if zeros := sql.count(db, f"{events} WHERE id = '0'"):
        query = f"SELECT count(*) FROM {events} WHERE id <> '0' GROUP BY id ORDER BY 1 DESC LIMIT ?"
        busiest = [count for (count,) in db.execute(query, [_FEWEST_OTHERS]).fetchall()]
        yield from filter(None, [zero_warning(zeros, busiest)])
    floats = f"(SELECT DISTINCT id[:-3] AS id FROM {events} WHERE suffix(id, '.0'))"
    if count := sql.count(db, f"{floats} SEMI JOIN {events} USING (id)"):
        yield (
            f"{count:,} ids of the events come both as a whole number and with .0 after it, as "
            "pandas writes them if an id is missing. Each counts as two users, so use one form."
        )
    if tables.users:
        sums = f"(FROM {sql.table(tables.users)} WHERE lower(id) IN {SUMS})"
        if id_ := sql.one_row(db, f"SELECT min(id) FROM {sums} ANTI JOIN {events} USING (id)")[0]:
            yield f"{id_!r} of `users` is read as a user. If that row holds sums, remove it."
