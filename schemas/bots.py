"""Settings of bot detection."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from seqtab.schemas.base import Schema
from seqtab.schemas.sources import ByLabel, Location

Members = Annotated[
    Annotated[Location, Tag("<path>")] | Annotated[ByLabel, Tag("<label>")],
    # Without this, one mistake is reported once for each form.
    Discriminator(lambda value: "<label>" if isinstance(value, dict | ByLabel) else "<path>"),
]


class BotRule(Schema):
    fpr: float = Field(default=0.01, gt=0, lt=1)
    unit: Literal["events", "users"] = "events"
    clusters: int | None = Field(default=None, ge=2, strict=True)
    method: Literal["combined", "clusters"] | None = None  # default: "clusters" for the paper's
    rules: dict[str, str] = Field(default_factory=dict)


class Bots(BotRule):
    humans: Members
    known_bots: Members | None = None

    def rule_for(self, model: str) -> BotRule:
        method = self.method or ("combined" if model == "seqtab" else "clusters")
        own = self.model_dump(include=set(BotRule.model_fields))
        return BotRule.model_validate(own | {"method": method})
