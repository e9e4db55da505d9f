"""The sections of the project file that describe tables: events, attributes and labels."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    model_validator,
)

from seqtab.schemas.base import Schema
from seqtab.schemas.features import Features
from seqtab.schemas.project.locations import Location
from seqtab.schemas.project.reading import Reading

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def microseconds(span: timedelta) -> int:
    return span // _MICROSECOND


def moment_of(time: datetime) -> int:
    """Return microseconds since 1970, which is how times are stored."""
    return microseconds(time - _EPOCH)


def datetime_at(moment: int) -> datetime:
    return _EPOCH + moment * _MICROSECOND


def nearest_midnight(moment: int, timezone: str) -> int:
    """Round a moment to the start of a day, from which daylight saving may have moved it."""
    zone = ZoneInfo(timezone)
    day = (datetime_at(moment).astimezone(zone) + timedelta(hours=12)).date()
    return moment_of(datetime(day.year, day.month, day.day, tzinfo=zone))


def shown_date(time: datetime, timezone: str) -> str:
    """Show a time in the project's time zone, as a date alone if it is midnight there."""
    return f"{time.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"([1-9][0-9]{0,7}|[1-9][0-9]{8,12}(?=s)) ?([smhdw])", str(value))
    if not match:
        raise ValueError("expected a whole number and a unit (s, m, h, d or w), such as 90d")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


Duration = Annotated[
    timedelta,
    BeforeValidator(_duration),
    PlainSerializer(lambda span: f"{span // timedelta(seconds=1)}s", str, when_used="json"),
]


def _one_or_several(names: object) -> object:
    if not isinstance(names, str | list) or not all(isinstance(name, str) for name in names):
        raise ValueError("expected the name of a column, or a list of names")
    if isinstance(names, list) and not 0 < len(names) == len(set(names)):
        raise ValueError("name at least one column, and each only once")
    return names[0] if isinstance(names, list) and len(names) == 1 else names


UserColumns = Annotated[str | list[str], BeforeValidator(_one_or_several)]


def names_in(user: str | list[str]) -> list[str]:
    """Return the names of the columns that identify a user."""
    return [user] if isinstance(user, str) else user


class TableSettings(Reading):
    path: Location = Field(
        description="A file, a folder or a glob, on this machine or at `s3://`; a Delta table; or "
        "a `postgresql://` URL"
    )


class UserTable(TableSettings):
    """A table with one row for each user."""

    user: UserColumns | None = Field(
        default=None,
        description="The column of user ids. By default it is named as in `events.user`",
    )


class MomentTable(UserTable):
    """The table `at`, with a row for each user and moment to embed. No project file has it."""

    time: str = "as_of"


class Users(UserTable):
    features: Features = Field(
        min_length=1, description="The columns that models read, each with its kind"
    )


class Compare(UserTable):
    features: dict[str, Literal["categorical", "numeric"]] | None = Field(
        default=None,
        min_length=1,
        description="The columns to use, each with its kind. By default, all are used as numeric",
    )


class Outcome(Schema):
    """A derived label: whether a user has an event that meets a condition soon after `as_of`."""

    within: Duration = Field(
        description="How far after `as_of` to look for an event, such as `28d`"
    )
    where: str = Field(default="true", description="An SQL condition that the event must meet")


def _binary_if_listed(columns: object) -> object:
    if not isinstance(columns, list) or not all(isinstance(name, str) for name in columns):
        return columns
    if len(set(columns)) < len(columns):
        raise ValueError("name each column once")
    return dict.fromkeys(columns, "binary")


LabelKind = Literal["binary", "multiclass", "numeric"]


class Labels(Reading):
    path: Location | None = Field(
        default=None, description="A table of labels, with one row for each user"
    )
    user: UserColumns | None = Field(
        default=None,
        description="The column of user ids. By default it is named as in `events.user`",
    )
    time: str | None = Field(
        default=None,
        description="A column with the moment at which each label had to be predicted. With it, "
        "the table has one row for each user and moment",
    )
    columns: Annotated[dict[str, LabelKind], BeforeValidator(_binary_if_listed)] = Field(
        default={"label": "binary"},
        min_length=1,
        description="The label columns, each with its kind, or a list of binary ones. An empty "
        "cell leaves that user out for that label",
    )
    fold: str | None = Field(
        default=None,
        description="A column that assigns each user to a cross-validation fold. By default there "
        "are five stratified folds",
    )
    derived: dict[str, Outcome] = Field(
        default_factory=dict,
        description="Labels that are computed from the events after `as_of`, by name. They need no "
        "`path`",
    )

    @model_validator(mode="after")
    def _named_once(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys() - {"derived"}
        if self.path is None and (not self.derived or given):
            raise ValueError("give the labels' file as `path`, or only `derived`")
        if self.fold in self.columns or (self.path and self.derived.keys() & self.columns.keys()):
            raise ValueError("name each column once in `columns`, `fold` and `derived`")
        if self.time and self.time in (*names_in(self.user or []), self.fold, *self.columns):
            raise ValueError("`time` must name a column of its own")
        if self.time and self.derived:
            raise ValueError("remove `time`, or turn the `derived` labels into `questions`")
        return self


class ByLabel(Schema):
    """The users whose `label` column, in the labels' file, holds `value`."""

    label: str = Field(description="The column of the labels' file that picks the users")
    value: bool | int | float | str = Field(
        default=1, description="The value that the column holds for these users"
    )


class Window(Schema):
    """The period from which events are read."""

    as_of: datetime | None
    lookback: timedelta | None
    timezone: str
    # True if the model was trained without `as_of`. Then `as_of` only leaves later events out,
    # and each history still ends at its own last event.
    own_clocks: bool = False
    ends_with_log: bool = False  # True if, without `as_of`, the end of the log takes its place
    inherited: bool = False  # True if `as_of` is the model's default, which must leave no event out

    @property
    def end(self) -> int | None:
        """`as_of` in microseconds since 1970, which is how times are stored."""
        return moment_of(self.as_of) if self.as_of else None

    @property
    def length(self) -> int | None:
        """`lookback` in microseconds."""
        return microseconds(self.lookback) if self.lookback else None
