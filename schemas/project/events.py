"""The sections of the project file that describe events, and the columns that they merge into.

Each event table first gets the columns of its lookups. All tables then become one log.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from seqtab.schemas.features import GAP, IN_ANY_TABLE, MAIN, MOST_FEATURES, TABLE, Features, Kind
from seqtab.schemas.project.locations import url_of
from seqtab.schemas.project.sources import TableSettings, UserColumns, names_in

ALL = "all"  # what a question's `table` calls all tables together
_RESERVED = (MAIN, ALL, "users", "labels", "at")


class LookupTable(TableSettings):
    """A table, such as the products, whose columns are added to each event that has its key."""

    key: str = Field(description="The column that has each key once")
    column: str | None = Field(
        default=None,
        description="The column of the events that holds the key. By default it is named as `key`",
    )
    features: Features = Field(
        min_length=1, description="The columns to add to the events, each with its kind"
    )
    name: str | None = Field(
        default=None,
        description="What `seqtab embed --more` calls it. By default it is named after its `table` "
        "or its file",
    )

    @property
    def title(self) -> str:
        stem = None if url_of(self.path) else re.match(r"[\w-]+", self.path.name)
        return self.name or self.table or (stem[0] if stem else self.key)

    @model_validator(mode="after")
    def _key_is_no_feature(self) -> Self:
        if self.key in self.features:
            raise ValueError(f"{self.key!r} is the key: list it among the features of the events")
        return self


class Events(TableSettings):
    user: UserColumns = Field(
        default="user_id",
        description="The column of user ids, or a list of columns that identify a user together",
    )
    time: str = Field(default="time", description="The column with each event's time")
    clock: str | None = Field(
        default=None, description="A column with the time of day, if `time` holds only the date"
    )
    anonymous: Literal["refuse", "skip"] = Field(
        default="refuse",
        description="What to do with a row of any table that has no user id. `refuse` stops with "
        "an error, and `skip` leaves such rows out and counts them",
    )
    features: Features = Field(
        default_factory=dict,
        description="The columns that models read, each with its kind. The time since the previous "
        "event is always added",
    )
    lookups: list[LookupTable] = Field(
        default_factory=list,
        description="Tables, such as the products, whose columns are joined to the events by a key",
    )

    @model_validator(mode="after")
    def _roles_differ(self) -> Self:
        if self.time in names_in(self.user):
            raise ValueError("`user` and `time` must name different columns")
        for name in (*names_in(self.user), self.time, self.clock):
            if name in self.features:
                raise ValueError(f"{name!r} is the user or time column: take it out of `features`")
        if GAP in self.features:
            raise ValueError(f"{GAP!r} is derived from the times: take it out of `features`")
        return self

    @property
    def looked_up(self) -> list[Features]:
        """The features that each lookup adds. One whose name is taken becomes `LOOKUP.column`."""
        taken, added = {*names_in(self.user), self.time, *self.features}, []
        for lookup in self.lookups:
            own = {
                f"{lookup.title}.{name}" if name in taken else name: kind
                for name, kind in lookup.features.items()
            }
            taken |= own.keys()
            added.append(own)
        return added

    @property
    def all_features(self) -> Features:
        """Its own features, followed by those of its lookups."""
        return {name: k for each in (self.features, *self.looked_up) for name, k in each.items()}


class MergedFeature(NamedTuple):
    kind: Kind
    origins: dict[str, str]  # by table, the feature that fills it. It is empty in other tables


def section_of(table: str) -> str:
    """Return the key of an event table in the project file."""
    return table if table == MAIN else f"more_events.{table}"


def merged_name(table: str | None, feature: str) -> str:
    """Return what a table's feature is called in the merged log."""
    return feature if table in (None, MAIN, ALL) else f"{table}.{feature}"


def merged_features(tables: Mapping[str, Events]) -> dict[str, MergedFeature]:
    """Return the features of the log that the tables merge into.

    Each table keeps its own columns, so that aggregates are made for each. A column that several
    tables have is also read across them, so that a product is known again wherever it comes.
    """
    merged = [(TABLE, MergedFeature("categorical", {}))] if len(tables) > 1 else []
    shared = defaultdict[tuple[str, Kind], dict[str, str]](dict)
    for table, events in tables.items():
        for name, kind in events.all_features.items():
            merged.append((merged_name(table, name), MergedFeature(kind, {table: name})))
            shared[name, kind][table] = name
    merged += [
        (name + IN_ANY_TABLE, MergedFeature(kind, origins))
        for (name, kind), origins in shared.items()
        if len(origins) > 1 and kind in ("categorical", "numeric")
    ]
    names = [name for name, _ in merged]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two features would both be called {twice!r}: take one out")
    if len(names) > MOST_FEATURES:
        raise ValueError(f"the event tables have over {MOST_FEATURES:,} features: take some out")
    return dict(merged)


def check_table_name(name: str) -> None:
    if name in _RESERVED or not re.fullmatch(r"[^=.\s]([^=.]*[^=.\s])?", name):
        raise ValueError(
            f"rename the table {name!r}: a name has no dot or equals sign, and is none of "
            f"{', '.join(_RESERVED)}"
        )
