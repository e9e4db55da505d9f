"""Works out what each table is (events, attributes or a lookup), and its columns with a role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from seqtab.errors import InputError, bad_input
from seqtab.project.guessing import links, times, users, words
from seqtab.project.guessing.asking import ColumnGuess, UnclearError
from seqtab.project.guessing.columns import FEW_ROWS, SurveyedColumn, SurveyedTable
from seqtab.project.guessing.links import Reference
from seqtab.project.guessing.times import Meaning
from seqtab.project.guessing.users import Standing
from seqtab.schemas.project.locations import POSTGRES, scheme_of

_PEOPLE = {*words.SUBJECTS, *words.OTHER_PEOPLE, "people"}


@dataclass(eq=False)
class Part:
    """A table of the project, with what the user has set and what has been found out."""

    table: SurveyedTable
    given: Mapping[str, Any]
    roles: dict[str, list[ColumnGuess]] = field(default_factory=dict)  # by key, such as `user`
    lookups: list[tuple["Part", Reference]] = field(default_factory=list)

    def __post_init__(self) -> None:
        for role in ("user", "time", "clock", "fold", "key"):
            if (named := self.given.get(role)) is not None:
                names = named if isinstance(named, list) else [named]
                self.roles[role] = [ColumnGuess(self.table.column(name, role)) for name in names]

    def first(self, role: str) -> SurveyedColumn | None:
        return guesses[0].column if (guesses := self.roles.get(role)) else None

    def without_role(self, columns: Sequence[SurveyedColumn]) -> list[SurveyedColumn]:
        taken = [guess.column for guesses in self.roles.values() for guess in guesses]
        return [column for column in columns if column not in taken]


@dataclass
class Arrangement:
    events: list[Part]  # the first is `events`, and the others are `more_events`
    users: Part | None
    labels: Part | None

    @property
    def parts(self) -> list[Part]:
        """The tables that have a user column."""
        return [*self.events, *filter(None, (self.users, self.labels))]

    @property
    def user(self) -> SurveyedColumn:
        return self.events[0].roles["user"][0].column


def find_roles(layout: Arrangement, more: Sequence[Part]) -> None:
    """Give each of the tables `more` its place in the layout, and fill in the roles of all."""
    main = layout.events[0]
    for first, second in combinations([main, *more], 2):
        _check_apart(first, second)
    if "time" not in main.roles and not times.time_columns(main.table):
        raise times.no_times(main.table)
    if guessed := not main.roles.get("user"):
        main.roles["user"] = [_main_user(layout, more)]
    _place(layout, more)
    for part in layout.parts[1:]:
        if not part.roles.get("user"):
            one_row_each = part not in layout.events
            part.roles["user"] = [
                links.matching_user(part.table, guess.column, one_row_each)
                for guess in main.roles["user"]
            ]
    if guessed:
        _add_agents(layout)
    for part in layout.events:
        if "time" not in part.roles:
            part.roles["time"] = [times.guess_time(part.table, part.first("user"))]
        if "clock" not in part.given and (clock := times.guess_clock(part.roles["time"][0].column)):
            part.roles["clock"] = [ColumnGuess(clock)]
    if labels := layout.labels:
        _label_roles(labels)


def _check_apart(first: Part, second: Part) -> None:
    """Refuse a table that is given twice, or in parts, as when the shell expands day*.csv."""
    ours, theirs = first.table.location, second.table.location
    if first.table.raw.header != second.table.raw.header or any(
        first.given.get(key) != second.given.get(key) for key in ("table", "query")
    ):
        return
    if ours == theirs:
        raise bad_input(theirs, "this table is given twice", "Give each table once")
    globs = {path.parent / re.sub(r"\d([\d_-]*\d)?", "*", path.name) for path in (ours, theirs)}
    if len(globs) == 1 and scheme_of(ours) != POSTGRES:
        problem = f"it seems to be a part of the same table as {ours.name!r}"
        raise bad_input(theirs, problem, f"Give their folder, or a glob in quotes: '{globs.pop()}'")


def _main_user(layout: Arrangement, more: Sequence[Part]) -> ColumnGuess:
    """Choose the user of the first table. Of several ids, prefer one that other tables have too."""
    main = layout.events[0]
    columns = main.without_role(main.table.usable)
    of_users = [p for p in (layout.users, layout.labels, *filter(_named_for_people, more)) if p]
    logs = [p for p in more if p not in of_users and times.time_columns(p.table)]

    def best_linked(candidates: Sequence[SurveyedColumn], sure: bool) -> list[SurveyedColumn]:
        def is_linked(part: Part, column: SurveyedColumn) -> bool:
            if own := part.first("user"):
                return links.overlap(own, column).some
            found = links.same_users(part.table, column, part in of_users, sure)
            return any(part in of_users or guess.column.repeats for guess in found)

        counts = {c: sum(is_linked(part, c) for part in (*of_users, *logs)) for c in candidates}
        return [c for c in candidates if counts[c] == max(counts.values()) > 0]

    named = users.named_users(columns)
    direct = [c for c in named if users.standing_of(c) <= Standing.HANDLE]
    if direct:
        columns = (best_linked(named, sure=True) if len(named) > 1 else []) or columns
    elif linked := best_linked(list(dict.fromkeys(named + users.could_be_users(columns))), False):
        if len(linked) == 1:
            return ColumnGuess(linked[0], "the other tables share its values")
        columns = linked
    return users.guess_user(main.table, columns, main.given.get("anonymous") == "skip")


def _place(layout: Arrangement, more: Sequence[Part]) -> None:
    """Sort further tables into events, attributes and lookups, the clearest cases first."""
    unplaced = []
    for part in more:
        if "key" in part.roles:
            unplaced.append(part)
        elif _holds_attributes(part, layout.user):
            _take_as_users(layout, part)
        elif "time" in part.roles or (times.time_columns(part.table) and _has_users(part, layout)):
            layout.events.append(part)
        else:
            unplaced.append(part)
    # A lookup may supply the key of another, so go on while any is joined.
    while joined := [part for part in unplaced if _join(layout, part, sure=True)]:
        unplaced = [part for part in unplaced if part not in joined]
    for part in unplaced:
        if "key" not in part.roles and _has_event_times(part):
            layout.events.append(part)
        elif _join(layout, part, sure=False):
            continue
        elif any(
            not guess.column.repeats for guess in links.same_users(part.table, layout.user, True)
        ):
            _take_as_users(layout, part)
        else:
            raise _unrelated(part)
    # Some tables were only now found to hold events, and may refer to the same lookups.
    for lookup in dict.fromkeys(lookup for part in layout.events for lookup, _ in part.lookups):
        _join(layout, lookup, sure=True)
    layout.events[1:] = [part for part in more if part in layout.events]


def _named_for_people(part: Part) -> bool:
    return bool(_PEOPLE & set(part.table.words[-1:]))


def _has_event_times(part: Part) -> bool:
    return any(times.meaning_of(c) < Meaning.LOADED for c in times.time_columns(part.table))


def _has_users(part: Part, layout: Arrangement) -> bool:
    # A catalogue has times too, such as `created_at`, and numbers that overlap by chance.
    sure = all(times.meaning_of(c) > Meaning.PLAIN for c in times.time_columns(part.table))
    if "user" in part.roles or links.same_users(part.table, layout.user, sure=sure):
        return True
    return any(users.standing_of(c) == Standing.SUBJECT for c in part.table.usable)


def _holds_attributes(part: Part, user: SurveyedColumn) -> bool:
    """Tell whether a table has one row for each user, and not by the chance of having few rows."""
    if "time" in part.roles:
        return False
    people = _named_for_people(part)
    found = part.roles.get("user") or links.same_users(part.table, user, people, sure=True)
    if not any(guess.column.values.distinct >= 0.95 * part.table.rows for guess in found):
        return False
    meanings = [times.meaning_of(column) for column in times.time_columns(part.table)]
    if people or not _has_event_times(part):
        return True
    everyone = part.table.rows >= max(FEW_ROWS, 0.9 * user.values.distinct)
    return everyone and min(meanings) >= Meaning.BEGUN


def _take_as_users(layout: Arrangement, part: Part) -> None:
    if layout.users:
        problem = f"it has a row for each user, and so has {layout.users.table.title!r}"
        cure = f"Join the two into one table, or set `{part.table.section}.time` if it holds events"
        raise bad_input(part.table.location, problem, cure)
    layout.users = part


def _join(layout: Arrangement, lookup: Part, sure: bool) -> bool:
    """Add a lookup to each event table that refers to it, and tell whether any does."""
    keys = [key] if (key := lookup.first("key")) else links.keys_of(lookup.table)
    joined, its_times = False, times.time_columns(lookup.table)
    for part in layout.events:
        if any(earlier is lookup for earlier, _ in part.lookups):
            continue
        own = [c for c in part.without_role(part.table.usable) if c is not part.first("user")]
        own = [c for c in own if users.standing_of(c) > Standing.SUBJECT]
        names = {column.name for column in part.table.columns}
        columns = own + [
            column
            for earlier, reference in part.lookups
            for column in earlier.table.usable
            if column is not reference.key and column.name not in names
        ]
        if named := lookup.given.get("column"):
            found = [Reference(c, key) for c in columns for key in keys if c.name == named]
        else:
            found = links.references(columns, keys, sure)
        if not key and any(times.meaning_of(c) <= Meaning.PLAIN for c in its_times):
            found = [pair for pair in found if not pair.key.repeats]  # as refunds name their order
        if len(found) > 1:
            raise _unclear_join(part, lookup, found)
        if found:
            part.lookups.append((lookup, found[0]))
            joined = True
    return joined


def _unclear_join(events: Part, lookup: Part, found: Sequence[Reference]) -> InputError:
    section = lookup.table.section
    ways = " or ".join(f"{pair.column.name!r} with its {pair.key.name!r}" for pair in found[:5])
    problem = f"it is not clear how `{events.table.section}` refers to it. That may match {ways}"
    cure = f"Set `{section}.column` and `{section}.key`"
    example = {f"{section}.column": found[0].column.name, f"{section}.key": found[0].key.name}
    return UnclearError(bad_input(lookup.table.location, problem, cure), example)


def _unrelated(part: Part) -> InputError:
    section, keys = part.table.section, links.keys_of(part.table)
    problem = "no column holds the times of events, and " + (
        "no event table seems to refer to its key" if keys else "none is a key that has no repeats"
    )
    cure = (
        f"For events, set `{section}.time`. For a lookup, set `{section}.key` to its key and "
        f"`{section}.column` to the column of the events that holds it"
    )
    return bad_input(part.table.location, problem, cure)


def _add_agents(layout: Arrangement) -> None:
    """Identify users by address and user agent, if that tells them apart and all tables have it."""
    agents = [users.agent_beside(part.roles["user"][0].column) for part in layout.parts]
    if any("user" in part.given for part in layout.parts) or not all(agents):
        return
    if agents[0] and users.tells_clients_apart(agents[0], layout.user):
        why = "several clients share an address. To follow addresses alone, remove the agent"
        for part, agent in zip(layout.parts, filter(None, agents), strict=True):
            part.roles["user"] = [
                ColumnGuess(part.roles["user"][0].column, why),
                ColumnGuess(agent),
            ]


def _label_roles(labels: Part) -> None:
    folds = [c for c in labels.table.columns if "fold" in c.words]
    if folds and "fold" not in labels.given:
        labels.roles["fold"] = [ColumnGuess(folds[0])]
    user, *others = (guess.column for guess in labels.roles["user"])
    dates = [c for c in labels.table.usable if c.holds_times]
    repeated = user.values.distinct < 0.9 * user.values.present  # a few repeats are mistakes
    if "time" not in labels.given and dates and repeated and not others:
        time = times.guess_time(labels.table, user).column
        labels.roles["time"] = [ColumnGuess(time, "users have labels at several moments")]
