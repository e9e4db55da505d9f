"""Describes how a table is read from the user's files, and what is known of it afterwards."""

from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from seqtab.schemas.base import Schema
from seqtab.schemas.features import DAY, Clock, Features, Kind
from seqtab.schemas.project.reading import Reading, Spelling
from seqtab.schemas.project.sources import ByLabel, LabelKind, Outcome, Window, nearest_midnight

Form = Literal["id", "time", "text", "number", "label", "datetime", "vector"]


class Column(NamedTuple):
    name: str  # in the user's files
    alias: str  # in the ingested table, so that the user's names cannot clash with ours
    form: Form
    key: str  # the project-file key that names it


class Source(Schema):
    """Everything that the ingest stage needs to know to read one table."""

    location: Path = Field(exclude=True)  # the cache knows files by their content
    section: str  # of the project file
    columns: list[Column]  # the user id first
    reading: Reading = Reading()
    usual: Spelling = Spelling()  # the training files' spelling, used where these are ambiguous
    clock: str | None = None  # the column with the time of day, if the time column holds dates
    skips_anonymous: bool = False
    timezone: str = "UTC"  # of times that name none
    lenient: bool = False  # whether a feature's column may be absent
    format_1: bool = False  # whether it is read for a model of that format
    features: Features = Field(default_factory=dict)
    window: Window | None = None  # the period to read; only events have one
    dated: bool = False  # whether each row is a user at a moment, in the column `time`
    until: int | None = None  # dated rows after this moment are left out
    select: ByLabel | None = None
    having: str | None = None  # an SQL condition: only list the users with such an event
    label_kinds: dict[str, LabelKind] = Field(default_factory=dict)
    outcomes: dict[str, Outcome] = Field(default_factory=dict)  # to derive, instead of keeping rows
    all_numeric: bool = False  # whether every other column of the files is a numeric feature
    more_ids: list[Column] = Field(default_factory=list)  # that identify a user with the first
    # With lookups or several event tables, these are read in its place, and merge into `columns`.
    tables: list["EventTable"] = Field(default_factory=list)

    @property
    def id_names(self) -> list[str]:
        return [column.name for column in (self.columns[0], *self.more_ids)]

    @property
    def with_id_columns(self) -> "Source":
        """This source as the reader needs it, for which further id columns are plain text."""
        return self.model_copy(update={"columns": [*self.columns, *self.more_ids]})

    @property
    def parts(self) -> list["Source"]:
        """The sources that each stand for one location."""
        listed = ([t.source, *(lookup.source for lookup in t.lookups)] for t in self.tables)
        return [source for sources in listed for source in sources] or [self]


class JoinedLookup(Schema):
    name: str
    source: Source  # its first column is the key
    on: str  # the alias of the events' column that holds the key
    added: list[tuple[Column, Column]]  # each feature in the lookup, and once it is joined


class EventTable(Schema):
    """One of the tables that merge into a log."""

    name: str
    source: Source  # its features are followed by the keys of its lookups
    lookups: list[JoinedLookup]
    features: dict[str, str]  # this table's name for each feature of the log that it fills

    @property
    def columns(self) -> list[Column]:
        """The id, the time and the features, with those of the lookups."""
        own = self.source.columns[: 2 + len(self.source.features)]
        return own + [joined for lookup in self.lookups for _, joined in lookup.added]


class Period(Schema):
    """When a log's events happened, in microseconds. Stray events lie far from all the others."""

    first: int  # `first` and `last` leave out the strays
    last: int
    strays: int = 0
    farthest: int | None = None  # the time of the stray that is farthest off
    only_dates: bool = False  # whether every event lies at midnight in the project's time zone

    def clock(self, window: Window) -> Clock:
        as_of, until = (None, window.end) if window.own_clocks else (window.end, None)
        end = self.last + 1 if as_of is None else as_of
        if window.ends_with_log:  # a log of dates covers the whole of its last day
            as_of = end = (
                nearest_midnight(self.last + DAY, window.timezone) if self.only_dates else end
            )
        return Clock(as_of=as_of, until=until, lookback=window.length, start=self.first, end=end)


class TableInfo(Schema):
    """Stored beside an ingested table, whose columns are `id`, maybe `time`, and f0, f1, ..."""

    features: Features
    label_kinds: dict[str, LabelKind] = Field(default_factory=dict)
    rows: int
    id_types: list[str]  # as DuckDB names them, over all files
    # With several id columns, `id` is their joined text. These are the types of each, by name.
    id_parts: dict[str, list[str]] = Field(default_factory=dict)
    later: int = 0  # events at or after `as_of`, which are not kept
    older: int = 0  # events before `lookback`, which only rows at earlier moments read
    dated: bool = False  # whether each row is a user at a moment
    simulated: bool = False
    clock: Clock | None = None  # only the events have a clock and a period
    period: Period | None = None
    spelling: Spelling = Spelling()
    spellings: dict[str, Spelling] = Field(default_factory=dict)  # of each merged table
    absent: list[str] = Field(default_factory=list)  # features that some file lacks
    notes: list[str] = Field(default_factory=list)


class ColumnProfile(Schema):
    table: str
    name: str
    kind: Kind
    missing: float  # a share of the rows
    distinct: int
    lowest: float | None = None
    highest: float | None = None


class Profile(Schema):
    users: int
    events: int
    outside_window: int
    simulated: bool
    columns: list[ColumnProfile]
    warnings: list[str]
