"""The `questions` section of the project file: what to predict about each user's near future."""

from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from seqtab.schemas.base import Schema
from seqtab.schemas.project.events import ALL, merged_name
from seqtab.schemas.project.sources import Duration

EVERY_EVENT = "true"


class Selection(NamedTuple):
    """The events that meet the condition `where`, with the column `of` as their amount."""

    where: str = EVERY_EVENT
    of: str | None = None
    table: str | None = None  # one event table, whose own names `where` and `of` then use

    @property
    def partial(self) -> bool:
        """Whether it may leave some events out."""
        return self.where != EVERY_EVENT or self.table is not None


class Among(Schema):
    """The users whom a question is asked of: those with a matching event in the recent past."""

    within: Duration | None = Field(
        default=None,
        description="How long ago a user's latest event may be, such as `180d`. By default, any "
        "event within `lookback` will do",
    )
    where: str = Field(
        default=EVERY_EVENT, description="An SQL condition that this event must meet"
    )
    table: str | None = Field(
        default=None,
        description="The table of this event. By default it is any table, or with `where` the "
        "question's own",
    )


class UserQuestion(Schema):
    ask: Literal["any", "none", "count", "sum"] = Field(
        description="Whether to predict that a user has any matching event, that the user has "
        "none, their count, or the sum of one of their columns"
    )
    within: Duration = Field(description="How far after `as_of` to look, such as `28d`")
    where: str = Field(
        default=EVERY_EVENT,
        description="An SQL condition on the user, time and feature columns, which says what "
        "events match",
    )
    of: str | None = Field(default=None, description="For `sum`, the numeric feature to add up")
    table: str | None = Field(
        default=None,
        description="The table to ask about: a name in `more_events`, or `all`. By default it is "
        "`events`",
    )
    among: Among = Among()

    @property
    def own(self) -> Selection:
        """The events that it asks about."""
        return Selection(self.where, self.of, None if self.table == ALL else self.table)

    @property
    def qualifying(self) -> Selection:
        """The events of which a user needs one to be asked."""
        where = self.among.where
        table = self.among.table or (None if where == EVERY_EVENT else self.table)
        return Selection(where, None, None if table == ALL else table)

    @property
    def summed(self) -> str | None:
        """What `of` is called in the log that several tables merge into."""
        return self.of and merged_name(self.table, self.of)

    @property
    def binary(self) -> bool:
        return self.ask in ("any", "none")

    @model_validator(mode="after")
    def _only_sums_have_a_column(self) -> Self:
        if self.ask == "sum" and self.of is None:
            raise ValueError("name the column to add up as `of`")
        if self.ask != "sum" and self.of is not None:
            raise ValueError("remove `of`, or write `ask: sum`")
        return self
