"""The validate stage: a profile of each column, and the checks that span tables."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from seqtab.data.labels import Label, read_labels
from seqtab.data.scans import aligned, all_ids, scan
from seqtab.data.tables import Tables, aliases, info_of
from seqtab.errors import bad_input, excerpt
from seqtab.schemas.tables import ColumnProfile, Profile

FEWEST_USERS = 4  # two to train on and two to validate on: a contrast needs another user
MOST_CLASSES = 50
FEWEST_HUMANS = 3  # one to rank clusters, one to set the cut, one to measure it


def validate(tables: Tables, sources: Mapping[str, Path], out: Path) -> None:
    """`sources` has, for errors alone, the user's path of each table."""
    events, ids = info_of(tables.events), all_ids(tables.events, tables.users)
    active = all_ids(tables.events, None)
    if len(active) < FEWEST_USERS:
        problem = f"only {len(active)} users have events, and training needs {FEWEST_USERS}"
        raise bad_input(sources["events"], problem, "Check `events.user` and `as_of`")
    columns = list(_profiles("events", tables.events))
    warnings = list(
        dict.fromkeys(note for table in tables if table for note in info_of(table).notes)
    )
    for table in filter(None, (tables.events, tables.users)):
        warnings += _future_dates(table, events.as_of)
    if tables.users:
        rows = _matching(active, tables.users, sources["users"])
        columns += _profiles("users", tables.users)
        if count := len(active) - len(rows):
            warnings.append(f"{count:,} users have no static row: their attributes are missing.")
        if count := len(ids) - len(active):
            warnings.append(f"{count:,} users have no events: only their attributes describe them.")
    for name in ("labels", "compare", "humans", "known_bots"):
        if table := getattr(tables, name):
            rows = _matching(ids, table, sources[name])
            if count := info_of(table).rows - len(rows):
                warnings.append(
                    f"{count:,} users of `{name}` have neither events nor a static row, "
                    "so they have no embedding and are not scored."
                )
    derived = info_of(tables.outcomes).features if tables.outcomes else {}
    for name, label in read_labels(ids, tables.labels, tables.outcomes).items():
        _check_label(name, label, sources["outcomes" if name in derived else "labels"])
        if count := len(ids) - len(label.rows):
            warnings.append(
                f"{count:,} users have no value of {name!r}, and are left out of its probe."
            )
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
        if kind == "vector":
            figures["distinct"] = column.drop_nulls().hash().n_unique()
        if kind == "numeric":
            figures |= {"lowest": column.min(), "highest": column.max()}
        row = scan(table).select(**figures).collect(engine="streaming").row(0, named=True)
        yield ColumnProfile(table=name, name=feature, kind=kind, **row)


def _future_dates(table: Path, as_of: int | None) -> Iterator[str]:
    features = info_of(table).features
    for (name, kind), alias in zip(features.items(), aliases(features), strict=True):
        if kind == "datetime" and as_of is not None:
            count = scan(table).select((pl.col(alias) >= as_of).sum()).collect().item()
            if count:
                yield (
                    f"{count:,} values of {name!r} lie at or after `as_of`. If they were not known "
                    "by then, they give the future away: leave the feature out."
                )


def mismatch(ids: pl.DataFrame, table: Path) -> str | None:
    """In words, if no row of `table` belongs to `ids`: most likely a mistake in the ids."""
    if aligned(ids, table)["present"].any():
        return None
    theirs = scan(table).head(1).collect()["id"]
    return (
        f"none of its users has events (its ids look like {excerpt(theirs[0])}, "
        f"the events' like {excerpt(ids['id'][0])})"
    )


def _matching(ids: pl.DataFrame, table: Path, source: Path) -> pl.DataFrame:
    """The rows of `table` that belong to `ids`."""
    rows = aligned(ids, table).filter("present")
    if rows.is_empty() and (problem := mismatch(ids, table)):
        raise bad_input(source, problem, "Write ids the same way in both: they match as text")
    return rows


def _check_label(name: str, label: Label, source: Path) -> None:
    def refuse(problem: str, cure: str) -> None:
        raise bad_input(source, problem, cure, column=name)

    count, leave = len(label.rows), "or leave this label out"
    if len(label.outputs) > MOST_CLASSES:
        problem = f"there are {len(label.outputs):,} classes, over the limit of {MOST_CLASSES}"
        refuse(problem, "Merge rare classes, or make the label numeric")
    if count < 2 or (label.numeric and not np.ptp(label.targets)):
        refuse("the labels have one class, or none", f"Give users of different values, {leave}")
    for output, y in zip(label.outputs, label.targets.T, strict=True):
        if not label.numeric and min(ones := int(y.sum()), count - ones) < 2:
            amount = "one class" if ones in (0, count) else "too few of one class"
            counts = (
                f"{count - ones:,} of 0 and {ones:,} of 1"
                if output == name
                else f"{ones:,} of {output}"
            )
            refuse(
                f"the labels have {amount} ({counts})",
                f"Give at least two users of each class, {leave}",
            )
        folds = label.fold_names or [str(fold) for fold in np.unique(label.folds)]
        for index, fold in enumerate(folds):
            if len(folds) < 2 or not np.ptp(y[label.folds == index]):
                problem = "is the only fold" if len(folds) < 2 else "has one class"
                cure = "Give two or more folds with every class, or remove `labels.fold`"
                refuse(
                    f"fold {excerpt(fold)} {problem}",
                    cure if label.fold_names else f"Give more users, {leave}",
                )


def _check_humans(
    active: pl.DataFrame, humans: Path, bots: Path | None, source: Path
) -> Iterator[str]:
    rows = _matching(active, humans, source)
    if len(rows) < FEWEST_HUMANS:
        problem = f"only {len(rows)} known humans have events, and a cut needs {FEWEST_HUMANS}"
        raise bad_input(source, problem, "Give more of them, or remove `bots`")
    if bots and (count := aligned(rows, bots)["present"].sum()):
        yield f"{count:,} users are both known humans and known bots, and count as both."
