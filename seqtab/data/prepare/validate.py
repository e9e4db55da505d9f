"""The validate stage, which profiles each column, checks across tables, and draws samples."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from seqtab.data import sql
from seqtab.data.capacity import DEFAULT, Capacity
from seqtab.data.ids import define_users
from seqtab.data.prepare.labels import Label, read_labels
from seqtab.data.prepare.period import shown_time
from seqtab.data.prepare.samples import draw_dated, draw_samples, file_of
from seqtab.data.prepare.warnings import data_warnings
from seqtab.data.scans import read
from seqtab.data.tables import Tables, aliases, clock_of, info_of
from seqtab.errors import bad_input, excerpt
from seqtab.schemas.features import DAY
from seqtab.schemas.tables import ColumnProfile, Profile, TableInfo

FEWEST_USERS = 4  # two to train on and two to validate on, as a contrastive loss needs two
MOST_CLASSES = 50
_CELLS_AT_ONCE = 2_000_000
FEWEST_HUMANS = 3  # one to rank clusters, one to calibrate the threshold, and one to test it


def validate(
    tables: Tables,
    sources: Mapping[str, Path],
    out: Path,
    capacity: Capacity = DEFAULT,
    of_files: Sequence[str] = (),
) -> None:
    """Write profile.json, or refuse tables that do not fit together.

    `sources` has the user's path of each table, for errors. `of_files` are warnings about the
    files themselves, which the profile lists first.
    """
    events = info_of(tables.events)
    with sql.database(out, memory=capacity.memory) as db:
        as_of = clock_of(tables.events).as_of
        warnings = [*of_files, *data_warnings(db, tables, as_of), *_stale_log(events)]
        define_users(db, tables.events, tables.users)
        users, columns = sql.count(db, "everyone"), list[ColumnProfile]()
        for name, table in (("events", tables.events), ("users", tables.users)):
            if table:
                columns += _profiles(db, name, table)
        warnings += _check_users(db, tables, sources)
        if users > capacity.sampled_users:
            draw_samples(db, tables, capacity.sampled_users, out)
            if tables.labels or tables.outcomes or tables.humans:
                warnings.append(
                    f"Probes and bot rules use samples of about {capacity.sampled_users:,} of the "
                    f"{users:,} users. Raise `scale.memory` for larger samples."
                )
        if tables.labels and info_of(tables.labels).dated:
            draw_dated(db, tables.labels, capacity.sampled_users, out)
            warnings += _check_dated_labels(db, tables.labels, events, sources["labels"], out)
        elif tables.labels or tables.outcomes:
            warnings += _check_labels(db, tables, sources, out)
        warnings += _check_bots(db, tables, sources)
    warnings += [
        f"{column.name!r} of `{column.table}` is {'constant' if column.distinct else 'empty'}."
        for column in columns
        if column.distinct + (column.missing > 0) <= 1
    ]
    Profile(
        users=users,
        events=events.rows - events.older,
        outside_window=events.later + events.older,
        simulated=events.simulated,
        columns=columns,
        warnings=warnings,
    ).write(out / "profile.json")


def _profiles(db: sql.Database, name: str, table: Path) -> list[ColumnProfile]:
    info, found = info_of(table), {}
    alias_of = dict(zip(info.features, aliases(info.features), strict=True))
    step = max(1, _CELLS_AT_ONCE // max(1, info.rows))  # each query has to open the table again
    for kind in set(info.features.values()):  # the columns of one kind fit into one list
        features = [feature for feature, its in info.features.items() if its == kind]
        span = "min(v), max(v)" if kind == "numeric" else "NULL, NULL"
        for part in (features[start : start + step] for start in range(0, len(features), step)):
            cells = f"unnest([{', '.join(alias_of[feature] for feature in part)}]) AS v"
            rows = db.execute(f"""
                SELECT 1 - count(v) / count(*), count(DISTINCT if(v ISNULL, NULL, hash(v))), {span}
                FROM (SELECT {cells}, unnest(range({len(part)})) AS i FROM {sql.table(table)})
                GROUP BY i ORDER BY i""").fetchall()
            for feature, row in zip(part, rows, strict=True):
                figures = dict(zip(("missing", "distinct", "lowest", "highest"), row, strict=True))
                found[feature] = ColumnProfile(table=name, name=feature, kind=kind, **figures)
    return [found[feature] for feature in info.features]


def _stale_log(events: TableInfo) -> Iterator[str]:
    """Warn if the log ends long before `as_of`, which training would take for inactivity."""
    if (period := events.period) and events.clock and events.clock.as_of is not None:
        silence = events.clock.as_of - period.last
        if silence > max(7 * DAY, (period.last - period.first) / 2):
            yield (
                f"The events end at {shown_time(period.last)} UTC, {silence // DAY:,} days before "
                "`as_of`, so every user looks inactive. Correct `as_of`, or give the complete log."
            )


def mismatch(db: sql.Database, users: str, table: Path) -> str | None:
    """Describe the problem if no row of `table` belongs to `users`, as when ids differ in form."""
    if sql.count(db, f"(FROM {_rows_of(users, table)} LIMIT 1)"):
        return None
    query = f"SELECT (SELECT min(id) FROM {users}), (SELECT min(id) FROM {sql.table(table)})"
    ours, theirs = map(excerpt, sql.one_row(db, query))
    return f"none of its users has events (its ids look like {theirs}, the events' like {ours})"


def _rows_of(users: str, table: Path) -> str:
    return f"(FROM {sql.table(table)} WHERE id IN (SELECT id FROM {users}))"


def _count_matching(db: sql.Database, users: str, table: Path, source: Path) -> int:
    """Count the rows of `table` that belong to `users`, and refuse the table if none does."""
    count = sql.count(db, _rows_of(users, table))
    if not count and (problem := mismatch(db, users, table)):
        raise bad_input(source, problem, "Write ids the same way in both: they match as text")
    return count


def _check_users(db: sql.Database, tables: Tables, sources: Mapping[str, Path]) -> Iterator[str]:
    if (active := sql.count(db, "active")) < FEWEST_USERS:
        problem = f"only {active} users have events, and training needs {FEWEST_USERS}"
        raise bad_input(sources["events"], problem, "Check `events.user` and `as_of`")
    if tables.users:
        if count := active - _count_matching(db, "active", tables.users, sources["users"]):
            yield f"{count:,} users have no row in `users`, so their attributes are missing."
        if count := sql.count(db, "everyone") - active:
            yield f"{count:,} users have no events, so only their attributes describe them."
    for name in ("labels", "compare", "humans", "known_bots"):
        if not (table := getattr(tables, name)) or info_of(table).dated:
            continue
        if count := info_of(table).rows - _count_matching(db, "everyone", table, sources[name]):
            yield (
                f"{count:,} users of `{name}` have neither events nor attributes, "
                "so they have no embedding and are not scored."
            )


def _check_labels(
    db: sql.Database, tables: Tables, sources: Mapping[str, Path], samples: Path
) -> Iterator[str]:
    """Check the labels on the probe's sample, which has some of each class in each fold."""
    file = file_of(samples, "probed")
    ids = read(file) if file else db.sql("FROM everyone ORDER BY id").pl()
    given = info_of(tables.labels).features if tables.labels else {}
    for name, label in read_labels(ids, tables.labels, tables.outcomes).items():
        _check_label(name, label, sources["labels" if name in given else "outcomes"])
    for name, alias in zip(given, aliases(given), strict=True):
        assert tables.labels
        labelled = sql.count(db, f"{_rows_of('everyone', tables.labels)} WHERE {alias} NOTNULL")
        if count := sql.count(db, "everyone") - labelled:
            yield f"{count:,} users have no value of {name!r}, and are left out of its probe."
    yield from _users_after_as_of(db, tables)


def _check_dated_labels(
    db: sql.Database, labels: Path, events: TableInfo, source: Path, samples: Path
) -> Iterator[str]:
    _count_matching(db, "everyone", labels, source)
    rows, file = sql.table(labels), file_of(samples, "probed")
    sample = f"{rows} SEMI JOIN {sql.parquet(file)} USING (id)" if file else rows
    ids = db.sql(f"SELECT id, time FROM {sample} ORDER BY ALL").pl()
    for name, label in read_labels(ids, labels, None).items():
        _check_label(name, label, source)
    if file:
        yield f"The labels are sampled down to {len(ids):,} rows. Raise `scale.memory` for more."
    assert events.period
    if count := sql.count(db, f"{rows} WHERE time > {events.period.last + DAY}"):
        yield (
            f"{count:,} rows of `labels` are dated over a day after the last event, so their "
            "users look inactive. If the log is incomplete, take these rows out."
        )


def _users_after_as_of(db: sql.Database, tables: Tables) -> Iterator[str]:
    """Warn of users who may have signed up after `as_of`, as today's attributes include them."""
    if tables.outcomes:
        unlabelled = f"everyone ANTI JOIN {sql.table(tables.outcomes)} USING (id)"
        if count := sql.count(db, unlabelled):
            yield (
                f"{count:,} users have no event before `as_of`, and get no derived label. If they "
                "signed up later, having no events would give their label away."
            )
    if tables.labels and clock_of(tables.events).as_of is not None:
        labelled = sql.count(db, _rows_of("everyone", tables.labels))
        if (count := labelled - sql.count(db, _rows_of("active", tables.labels))) > labelled / 100:
            yield (
                f"{count:,} labelled users have no events before `as_of`. If they signed up later, "
                "having no events gives their labels away, and the scores are too high. "
                "In that case, take them out of `labels`."
            )


def _check_label(name: str, label: Label, source: Path) -> None:
    """Refuse a label that the probe cannot be cross-validated on."""
    refusal = partial(bad_input, source, column=name)
    count, leave = len(label.rows), "or leave this label out"
    if len(label.outputs) > MOST_CLASSES:
        problem = f"there are {len(label.outputs):,} classes, over the limit of {MOST_CLASSES}"
        raise refusal(problem, "Merge rare classes, or make the label numeric")
    if count < 2 or (label.numeric and not np.ptp(label.targets)):
        cure = f"Give users with different values, {leave}"
        raise refusal("the labels have one class, or none", cure)
    folds = label.fold_names or [str(fold) for fold in np.unique(label.folds)]
    for output, y in zip(label.outputs, label.targets.T, strict=True):
        if not label.numeric and min(ones := int(y.sum()), count - ones) < 2:
            amount = "one class" if ones in (0, count) else "too few of one class"
            binary = f"{count - ones:,} of 0 and {ones:,} of 1"
            counts = binary if output == name else f"{ones:,} of {output}"
            cure = f"Give at least two users of each class, {leave}"
            raise refusal(f"the labels have {amount} ({counts})", cure)
        for index, fold in enumerate(folds):
            if len(folds) < 2 or not np.ptp(y[label.folds == index]):
                problem = "is the only fold" if len(folds) < 2 else "has one class"
                cure = f"Give more users, {leave}"
                if label.fold_names:
                    cure = "Give two or more folds with every class, or remove `labels.fold`"
                raise refusal(f"fold {excerpt(fold)} {problem}", cure)


def _check_bots(db: sql.Database, tables: Tables, sources: Mapping[str, Path]) -> Iterator[str]:
    if not tables.humans:
        return
    count = _count_matching(db, "active", tables.humans, sources["humans"])
    if count < FEWEST_HUMANS:
        problem = f"only {count} known humans have events, and bot detection needs {FEWEST_HUMANS}"
        raise bad_input(sources["humans"], problem, "Give more of them, or remove `bots`")
    if tables.known_bots:
        _count_matching(db, "active", tables.known_bots, sources["known_bots"])
        if count := sql.count(db, _rows_of(_rows_of("active", tables.humans), tables.known_bots)):
            yield f"{count:,} users are both known humans and known bots, and count as both."
