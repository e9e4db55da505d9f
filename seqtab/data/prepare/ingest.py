"""The ingest stage, which turns the user's files into typed, sorted Parquet shards."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from seqtab.data import sql
from seqtab.data.capacity import DEFAULT, Capacity
from seqtab.data.prepare.conditions import batches_of, check_condition, matching_rows
from seqtab.data.prepare.derived_labels import check_outcomes, define_outcomes
from seqtab.data.prepare.merging import Files, first_repeat, load_merged
from seqtab.data.prepare.period import Calendar
from seqtab.data.prepare.sharding import partition, sort_parts, write_sorted
from seqtab.data.prepare.sources import columns_of
from seqtab.data.read.formats.parquet import Parquet
from seqtab.data.read.formats.raw import RawTable
from seqtab.data.read.numbers import number_in
from seqtab.data.read.places.copies import Copies
from seqtab.data.read.reader import Loaded, open_source, wanted_in_copy
from seqtab.data.tables import SIMULATED, shard_path, within_lookback
from seqtab.errors import bad_input
from seqtab.schemas.features import Features
from seqtab.schemas.project.locations import S3, scheme_of
from seqtab.schemas.project.sources import Window
from seqtab.schemas.tables import Source, TableInfo

_HUMANS = "bots.humans.where"


def ingest(source: Source, files: Files, out: Path, capacity: Capacity = DEFAULT) -> None:
    if source.all_numeric:
        source = _with_every_column(source, files[source.section][0])
    zone, columns = source.timezone, len(source.columns)
    size = capacity.shard_rows(source.features)
    with tempfile.TemporaryDirectory(dir=out) as parts:  # in `out`, which every node can read
        with sql.database(out, zone, capacity.memory, columns) as db:
            info = _define_kept(db, source, files, size, out)
            if source.window and not (source.outcomes or source.having) and info.rows > size:
                partition(db, "kept", size, Path(parts))
            else:
                write_sorted(db, "kept", shard_path(out, 0))
        sort_parts(Path(parts), out, capacity, columns)
    info.write(out / "table.json")


def _define_kept(db: sql.Database, source: Source, files: Files, size: int, out: Path) -> TableInfo:
    """Load the files, define the view `kept` with the rows to write, and describe those."""
    merged = load_merged(db, files, source, out)
    loaded = merged.tables[0]
    timing: dict[str, Any] = {}
    if source.window and source.outcomes:
        merged.notes += define_outcomes(db, source, source.window.end or 0, size)
    elif source.window and source.having:
        _keep_users_having(db, source, source.having, source.window.end, size)
    elif source.window:
        timing = _keep_events(db, source, source.window)
    elif source.dated:
        _keep_dated_rows(db, loaded, source)
    elif source.features:
        _check_unique(db, loaded, source)
        db.execute("CREATE VIEW kept AS SELECT * EXCLUDE fault FROM source")
    else:
        _keep_listed_users(db, source)
    return TableInfo(
        features={} if source.having else source.features,
        label_kinds=source.label_kinds,
        rows=sql.count(db, "kept"),
        id_types=sorted({type_ for table in merged.tables for type_ in table.id_types}),
        id_parts={
            column.name: sorted(loaded.types[column.alias])
            for column in (source.columns[0], *source.more_ids)
            if source.more_ids
        },
        dated=source.dated,
        simulated=_is_simulated(db, loaded.tables),
        spelling=loaded.spelling,
        spellings=merged.spellings,
        absent=merged.absent,
        notes=merged.notes,
        **timing,
    )


def check_headers(sources: Iterable[Source]) -> None:
    """Raise an error for any mistake that shows without reading rows, such as a missing column."""
    for source in sources:
        for part in source.parts:
            _check_columns(part)
        if source.outcomes:
            check_outcomes(source)
        if source.having:
            check_condition(source, source.having, _HUMANS)


def _check_columns(source: Source) -> None:
    if scheme_of(source.location) != S3:  # which would have to be downloaded
        with tempfile.TemporaryDirectory() as folder:
            copies = Copies(Path(folder), with_rows=False)
            with copies.files_at(source.location, wanted_in_copy(source)) as files:
                open_source(files, source.with_id_columns)


def _with_every_column(source: Source, file: Path) -> Source:
    """Make every column of the file, apart from the user id, a numeric feature."""
    ((batch, ids),) = open_source([file], source.with_id_columns)
    raw = batch.raw
    features: Features = {name: "numeric" for i, name in enumerate(raw.header) if i not in ids}
    if not features:
        raise bad_input(file, "there is no column but the id", "Add your features")
    columns = [*source.columns, *columns_of(features, "compare.features")]
    return source.model_copy(update={"features": features, "columns": columns})


def _keep_events(db: sql.Database, source: Source, window: Window) -> dict[str, Any]:
    """Keep whole histories up to `as_of`, and return what `TableInfo` says about their times."""
    before = "true" if window.end is None else f"time < {window.end}"
    db.execute(f"CREATE VIEW kept AS SELECT * EXCLUDE fault FROM source WHERE {before}")
    later = sql.count(db, f"source WHERE NOT {before}")
    if later and window.inherited:
        problem = f"{later:,} events lie at or after the `as_of` of training, {window.as_of}"
        raise bad_input(source.location, problem, "Give `as_of` (--as-of)")
    if count := sql.count(db, "kept"):
        period = Calendar.query(db, "kept").period(timezone=window.timezone)
        clock = period.clock(window)
        if recent := sql.count(db, within_lookback("kept", clock)):
            return {"period": period, "clock": clock, "later": later, "older": count - recent}
    query = "SELECT make_timestamp(min(time)), make_timestamp(max(time)) FROM source"
    first, last = sql.one_row(db, query)
    within = " and within `lookback`" if window.lookback else ""
    problem = f"there are no events before `as_of` ({window.as_of}){within}"
    problem += f"; they run from {first} to {last} UTC"
    raise bad_input(source.location, problem, "Move `as_of`", column=source.columns[1].name)


def _keep_dated_rows(db: sql.Database, loaded: Loaded, source: Source) -> None:
    """Keep labels that each have a moment, or else a list of rows to embed, in its own order."""
    if not source.features:
        db.execute("CREATE VIEW kept AS SELECT rowid AS position, id, time FROM source")
        return
    _check_unique(db, loaded, source)
    known = "true" if source.until is None else f"time <= {source.until}"
    db.execute(f"CREATE VIEW kept AS SELECT * EXCLUDE fault FROM source WHERE {known}")
    if not sql.count(db, "kept"):
        problem, column = "every label is dated after `as_of`", source.columns[1].name
        raise bad_input(source.location, problem, "Move `as_of`, or remove it", column=column)
    if later := sql.count(db, f"source WHERE NOT {known}"):
        loaded.notes.append(
            f"{later:,} rows of `labels` are dated after `as_of`, and are left out."
        )


def _keep_users_having(
    db: sql.Database, source: Source, where: str, as_of: int | None, size: int
) -> None:
    """Keep the ids of the users who have an event before `as_of` that meets the condition."""
    db.execute("CREATE TABLE found (id VARCHAR)")
    for events in batches_of(db, "true" if as_of is None else f"time < {as_of}", size):
        met = events.select(["id"]).take(matching_rows(events, source, where, _HUMANS))
        db.from_arrow(met).distinct().insert_into("found")
    db.execute("CREATE VIEW kept AS SELECT DISTINCT id FROM found")
    if not sql.count(db, "kept"):
        cure = "Correct it. Text must match exactly, in letter case too"
        raise bad_input(_HUMANS, f"no event before `as_of` meets {where!r}", cure)


def _keep_listed_users(db: sql.Database, source: Source) -> None:
    """Keep the ids of a list such as `bots.humans`, or those that have the selected label."""
    by, condition = source.select, "true"
    if by and isinstance(by.value, str):
        condition = f"label = {sql.text(by.value)}"
    elif by:
        number = f"coalesce({number_in('label')}, {number_in('label', ',')})"
        condition = f"{number} = {sql.text(float(by.value))}::DOUBLE"
    db.execute(f"CREATE VIEW kept AS SELECT DISTINCT id FROM source WHERE {condition}")
    if by and not sql.count(db, "kept"):
        cure = f"Correct the `value` of `{source.columns[1].key}`"
        raise bad_input(source.location, f"no row holds {by.value!r}", cure, column=by.label)


def _is_simulated(db: sql.Database, tables: Sequence[RawTable]) -> bool:
    files = ", ".join(sql.path(raw.file) for raw in tables if isinstance(raw, Parquet))
    marked = f"parquet_kv_metadata([{files}]) WHERE key = {sql.text(SIMULATED)}"
    return bool(files and sql.count(db, marked))


def _check_unique(db: sql.Database, loaded: Loaded, source: Source) -> None:
    """Refuse a table that has a user twice or, if it is dated, twice at one moment."""
    key, moment = ("id, time", " and moment") if source.dated else ("id", "")
    if repeat := first_repeat(db, loaded, key):
        words, file, row, count = repeat
        problem = f"duplicate user {words}" + f" (one of {count:,} such users)" * (count > 1)
        cure = f"Keep one row for each user{moment}"
        if source.label_kinds and not source.dated:
            cure += ", or set `labels.time` if each label has a date"
        raise bad_input(file, problem, cure, column=source.columns[0].name, row=row)
