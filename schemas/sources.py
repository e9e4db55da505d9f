"""The project file's description of the user's tables."""

import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from seqtab.schemas.base import Schema
from seqtab.schemas.features import GAP, Features

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _beside_project(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"([1-9][0-9]{0,7}) ?([smhdw])", str(value))
    if not match:
        raise ValueError("expected a whole number and a unit (s, m, h, d or w), such as 90d")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


Location = Annotated[Path, AfterValidator(_beside_project)]  # a file, a folder or a glob
Duration = Annotated[timedelta, BeforeValidator(_duration)]


class Events(Schema):
    path: Location
    user: str = "user_id"
    time: str = "time"
    features: Features = Field(default_factory=dict)

    @model_validator(mode="after")
    def _roles_differ(self) -> Self:
        if self.user == self.time:
            raise ValueError("`user` and `time` must name different columns")
        for name in (self.user, self.time):
            if name in self.features:
                raise ValueError(f"{name!r} is the user or time column: take it out of `features`")
        if GAP in self.features:
            raise ValueError(f"{GAP!r} is derived from the times: take it out of `features`")
        return self


class Users(Schema):
    path: Location
    user: str | None = None  # default: as in the events
    features: Features = Field(min_length=1)


class Compare(Schema):
    """The user's own features, which the embeddings are compared with."""

    path: Location
    user: str | None = None
    features: dict[str, Literal["categorical", "numeric"]] | None = Field(
        default=None, min_length=1
    )


class Outcome(Schema):
    """Whether a user has an event that meets the SQL condition, soon after `as_of`."""

    within: Duration
    where: str = "true"


def _binary_if_listed(columns: object) -> object:
    if not isinstance(columns, list) or not all(isinstance(name, str) for name in columns):
        return columns
    if len(set(columns)) < len(columns):
        raise ValueError("name each column once")
    return dict.fromkeys(columns, "binary")


LabelKind = Literal["binary", "multiclass", "numeric"]


class Labels(Schema):
    path: Location | None = None
    user: str | None = None
    columns: Annotated[dict[str, LabelKind], BeforeValidator(_binary_if_listed)] = Field(
        default={"label": "binary"}, min_length=1
    )
    fold: str | None = None
    derived: dict[str, Outcome] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _named_once(self) -> Self:
        if self.path is None and (not self.derived or self.model_fields_set - {"derived", "path"}):
            raise ValueError("give the labels' file as `path`, or only `derived`")
        if self.fold in self.columns or (self.path and self.derived.keys() & self.columns.keys()):
            raise ValueError("name each column once in `columns`, `fold` and `derived`")
        return self


class ByLabel(Schema):
    """The users whose `label` column, in the labels' file, holds `value`."""

    label: str
    value: bool | int | float | str = 1


class Window(Schema):
    """Which events are read."""

    as_of: datetime | None
    lookback: timedelta | None
    timezone: str
