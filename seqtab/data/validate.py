"""The validate stage: a profile of each column, and the checks that span tables."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from seqtab.data.scans import aligned, all_ids, scan
from seqtab.data.tables import Tables, aliases, info_of
from seqtab.errors import bad_input, excerpt
from seqtab.schemas.tables import ColumnProfile, Profile

FEWEST_USERS = 4  # two to train on and two to validate on: a contrast needs another user
FEWEST_HUMANS = 3  # one to rank clusters, one to set the cut, one to measure it


def validate(tables: Tables, sources: Mapping[str, Path], out: Path) -> None:
    """`sources` has, for errors alone, the user's path of each table."""
    events, ids = info_of(tables.events), all_ids(tables.events, tables.users)
    active = all_ids(tables.events, None)
    if len(active) < FEWEST_USERS:
        problem = f"only {len(active)} users have events, and training needs {FEWEST_USERS}"
        raise bad_input(sources["events"], problem, "Check `events.user` and `as_of`")
    columns, warnings = list(_profiles("events", tables.events)), []
    if tables.users:
        rows = _matching(active, tables.users, sources["users"])
        columns += _profiles("users", tables.users)
        if count := len(active) - len(rows):
            warnings.append(f"{count:,} users have no static row: their attributes are missing.")
        if count := len(ids) - len(active):
            warnings.append(f"{count:,} users have no events: only their attributes describe them.")
    for name in ("labels", "humans", "known_bots"):
        if table := getattr(tables, name):
            rows = _matching(ids, table, sources[name])
            if count := info_of(table).rows - len(rows):
                warnings.append(
                    f"{count:,} users of `{name}` have neither events nor a static row, "
                    "so they have no embedding and are not scored."
                )
            if name == "labels":
                warnings += _check_labels(rows, list(info_of(table).features), sources[name])
    if tables.humans:
        warnings += _check_humans(active, tables.humans, tables.known_bots, sources["humans"])
    if tables.known_bots:
        _matching(active, tables.known_bots, sources["known_bots"])
    warnings += [
        f"{column.name!r} of `{column.table}` is {'constant' if column.distinct else 'empty'}."
        for column in columns
        if column.distinct + (column.missing > 0) <= 1
    ]
    Profile(
        users=len(ids),
        events=events.rows,
        outside_window=events.outside_window,
        simulated=events.simulated,
        columns=columns,
        warnings=warnings,
    ).write(out / "profile.json")


def _profiles(name: str, table: Path) -> Iterator[ColumnProfile]:
    features = info_of(table).features
    for (feature, kind), alias in zip(features.items(), aliases(features), strict=True):
        column = pl.col(alias)
        figures = {"missing": column.is_null().mean(), "distinct": column.drop_nulls().n_unique()}
        if kind == "numeric":
            figures |= {"lowest": column.min(), "highest": column.max()}
        row = scan(table).select(**figures).collect(engine="streaming").row(0, named=True)
        yield ColumnProfile(table=name, name=feature, kind=kind, **row)


def _matching(ids: pl.DataFrame, table: Path, source: Path) -> pl.DataFrame:
    """The rows of `table` that belong to `ids`. None at all is a mistake in the ids."""
    rows = aligned(ids, table).filter("present")
    if rows.is_empty():
        theirs = scan(table).head(1).collect()["id"]
        problem = (
            f"none of its users has events (its ids look like {excerpt(theirs[0])}, "
            f"the events' like {excerpt(ids['id'][0])})"
        )
        raise bad_input(source, problem, "Write ids the same way in both: they match as text")
    return rows


def _check_labels(rows: pl.DataFrame, names: list[str], source: Path) -> Iterator[str]:
    for name, alias in zip(names, aliases(names), strict=True):
        known = rows.drop_nulls(alias)
        ones = int(known[alias].sum())
        if min(ones, len(known) - ones) < 2:
            amount = "one class" if ones in (0, len(known)) else "too few of one class"
            problem = f"the labels have {amount} ({len(known) - ones:,} of 0 and {ones:,} of 1)"
            cure = "Give at least two users of each class, or leave this label out"
            raise bad_input(source, problem, cure, column=name)
        if "fold" in rows.columns:
            classes = known.group_by("fold").agg(pl.col(alias).n_unique()).sort(alias, "fold")
            fold, count = classes.row(0)
            if count < 2 or len(classes) < 2:
                problem = "has one class" if count < 2 else "is the only fold"
                cure = "Give two or more folds with both classes, or remove `labels.fold`"
                raise bad_input(source, f"fold {excerpt(fold)} {problem}", cure, column=name)
        if count := len(rows) - len(known):
            yield f"{count:,} users have no value of {name!r}, and are left out of its probe."


def _check_humans(
    active: pl.DataFrame, humans: Path, bots: Path | None, source: Path
) -> Iterator[str]:
    rows = _matching(active, humans, source)
    if len(rows) < FEWEST_HUMANS:
        problem = f"only {len(rows)} known humans have events, and a cut needs {FEWEST_HUMANS}"
        raise bad_input(source, problem, "Give more of them, or remove `bots`")
    if bots and (count := aligned(rows, bots)["present"].sum()):
        yield f"{count:,} users are both known humans and known bots, and count as both."
