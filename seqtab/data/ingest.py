"""The ingest stage: the user's files to typed, sorted Parquet."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from seqtab.data import sql
from seqtab.data.files import is_parquet
from seqtab.data.reader import Column, Loaded, load, number_in
from seqtab.data.tables import SIMULATED, aliases, shard_path
from seqtab.errors import bad_input, excerpt
from seqtab.schemas.features import Features
from seqtab.schemas.sources import ByLabel, Events, Labels, Window
from seqtab.schemas.tables import TableInfo

SHARD_EVENTS = 4_000_000
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def ingest_events(files: Sequence[Path], events: Events, window: Window, out: Path) -> None:
    columns = [
        Column(events.user, "id", "id", "events.user"),
        Column(events.time, "time", "time", "events.time"),
        *_feature_columns(events.features, "events.features"),
    ]
    with sql.database(out, window.timezone) as db:
        loaded = load(db, files, columns)
        db.execute(f"CREATE VIEW kept AS SELECT * EXCLUDE fault FROM source {_within(window)}")
        total, first, last = sql.one_row(db, "SELECT count(*), min(time), max(time) FROM source")
        (rows,) = sql.one_row(db, "SELECT count(*) FROM kept")
        if not total:
            raise bad_input(events.path, "there are no rows", "Export the events again")
        if not rows:
            within = " and within `lookback`" if window.lookback else ""
            problem = (
                f"no events before `as_of` ({window.as_of}){within}; "
                f"they run from {_moment(first)} to {_moment(last)}"
            )
            raise bad_input(events.path, problem, "Move `as_of`", column=events.time)
        for shard, ids in enumerate(_shard_conditions(db)):
            # Ties in time are ordered by content, so the order of a file's rows never matters.
            sql.write_parquet(db, f"FROM kept WHERE {ids} ORDER BY ALL", shard_path(out, shard))
        TableInfo(
            features=events.features,
            rows=rows,
            id_types=sorted(loaded.id_types),
            outside_window=total - rows,
            simulated=_simulated(db, files),
        ).write(out / "table.json")


def ingest_users(files: Sequence[Path], user: str, features: Features, out: Path) -> None:
    columns = [
        Column(user, "id", "id", "users.user"),
        *_feature_columns(features, "users.features"),
    ]
    with sql.database(out) as db:
        loaded = load(db, files, columns)
        _raise_duplicate(db, loaded, user)
        _write(db, "SELECT * EXCLUDE fault FROM source", loaded, features, out)


def ingest_labels(files: Sequence[Path], user: str, labels: Labels, out: Path) -> None:
    columns = [Column(user, "id", "id", "labels.user")] + [
        Column(name, alias, "label", "labels.columns")
        for name, alias in zip(labels.columns, aliases(labels.columns), strict=True)
    ]
    if labels.fold:
        columns.append(Column(labels.fold, "fold", "id", "labels.fold"))
    with sql.database(out) as db:
        loaded = load(db, files, columns)
        _raise_duplicate(db, loaded, user)
        features: Features = dict.fromkeys(labels.columns, "numeric")
        _write(db, "SELECT * EXCLUDE fault FROM source", loaded, features, out)


def ingest_members(
    files: Sequence[Path], user: str, by: ByLabel | None, key: str, out: Path
) -> None:
    """A set of users: all of a table's, or those with a value. `key` names it in the project."""
    columns, condition = [Column(user, "id", "id", "labels.user" if by else "events.user")], "true"
    if by:
        columns.append(Column(by.label, "label", "text", f"{key}.label"))
        condition = f"label = {sql.text(by.value)}"
        if not isinstance(by.value, str):
            condition = f"{number_in('label')} = {sql.text(float(by.value))}::DOUBLE"
    with sql.database(out) as db:
        loaded = load(db, files, columns)
        rows = _write(db, f"SELECT DISTINCT id FROM source WHERE {condition}", loaded, {}, out)
    if by and not rows:
        problem = f"no row holds {by.value!r}"
        raise bad_input(files[0], problem, f"Correct `{key}.value`", column=by.label)


def _feature_columns(features: Features, key: str) -> list[Column]:
    return [
        Column(name, alias, "number" if kind == "numeric" else "text", key)
        for (name, kind), alias in zip(features.items(), aliases(features), strict=True)
    ]


def _within(window: Window) -> str:
    lookback = window.lookback // _MICROSECOND if window.lookback else None
    if window.as_of is None:
        # There is no common clock, so each history ends at its own last event.
        end = "max(time) OVER (PARTITION BY id)"
        return f"QUALIFY {end} - time <= {lookback}" if lookback else ""
    as_of = (window.as_of - _EPOCH) // _MICROSECOND
    return f"WHERE time < {as_of}" + (f" AND time >= {as_of - lookback}" if lookback else "")


def _moment(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def _shard_conditions(db: sql.Database) -> list[str]:
    """Ranges of ids rather than hashes, so that the order of users never depends on the shards."""
    ranges = db.execute(f"""
        SELECT min(id), max(id) FROM (
            SELECT id, (sum(count(*)) OVER (ORDER BY id) - count(*))::BIGINT // {SHARD_EVENTS} AS n
            FROM kept GROUP BY id)
        GROUP BY n ORDER BY n""").fetchall()
    return [f"id BETWEEN {sql.text(first)} AND {sql.text(last)}" for first, last in ranges]


def _simulated(db: sql.Database, files: Sequence[Path]) -> bool:
    marked = "SELECT count(*) FROM parquet_kv_metadata({}) WHERE key = {}"
    return any(
        sql.one_row(db, marked.format(sql.path(file), sql.text(SIMULATED)))[0]
        for file in filter(is_parquet, files)
    )


def _raise_duplicate(db: sql.Database, loaded: Loaded, user: str) -> None:
    query = """SELECT id, min(rowid, 2) AS rows, count(*) OVER () FROM source
        GROUP BY id HAVING count(*) > 1 ORDER BY rows[2] LIMIT 1"""
    for id_, (first, second), count in db.execute(query).fetchall():
        (first_file, first_row), (file, row) = loaded.place(first), loaded.place(second)
        where = first_row if first_file == file else f"{first_row} of {first_file}"
        problem = f"duplicate user {excerpt(id_)}, also in {where}"
        if count > 1:
            problem += f" (one of {count:,} such users)"
        raise bad_input(file, problem, "Keep one row for each user", column=user, row=row)


def _write(db: sql.Database, query: str, loaded: Loaded, features: Features, out: Path) -> int:
    sql.write_parquet(db, f"{query} ORDER BY id", shard_path(out, 0))
    (rows,) = sql.one_row(db, f"SELECT count(*) FROM ({query})")
    info = TableInfo(features=features, rows=rows, id_types=sorted(loaded.id_types))
    info.write(out / "table.json")
    return rows
