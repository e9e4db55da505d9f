"""The `questions` section of the project file: what to predict about each user's near future."""

from typing import Literal, Self

from pydantic import Field, model_validator

from seqtab.schemas.base import Schema
from seqtab.schemas.project.sources import Duration

EVERY_EVENT = "true"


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
    among: Among = Among()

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
