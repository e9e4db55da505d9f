"""Settings of bot detection."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from seqtab.schemas.base import Schema
from seqtab.schemas.project.sources import ByLabel, Location, UserTable


def _form(value: object) -> str:
    if isinstance(value, UserTable) or (isinstance(value, dict) and "path" in value):
        return "<table>"
    return "<label>" if isinstance(value, dict | ByLabel) else "<path>"


Members = Annotated[
    Annotated[Location, Tag("<path>")]
    | Annotated[UserTable, Tag("<table>")]
    | Annotated[ByLabel, Tag("<label>")],
    Discriminator(_form),  # without this, one mistake is reported once for each form
]


class BotRule(Schema):
    fpr: float = Field(default=0.01, gt=0, lt=1, description="The false-positive rate to keep")
    unit: Literal["events", "users"] = Field(
        default="events", description="What the rate and the recall count"
    )
    clusters: int | None = Field(
        default=None, ge=2, strict=True, description="The k of k-means. Default: √users, up to 256"
    )
    method: Literal["combined", "clusters"] | None = Field(
        default=None, description="Default: `combined` for `seqtab`, `clusters` for the paper's"
    )
    rules: dict[str, str] = Field(
        default_factory=dict, description="Name: an SQL expression over a cluster's statistics"
    )


class Bots(BotRule):
    humans: Members = Field(
        description="Known humans, usually purchasers: a path, a table, or `label` and `value`"
    )
    known_bots: Members | None = Field(
        default=None, description="The same forms. They only measure recall"
    )

    def rule_for(self, model: str) -> BotRule:
        method = self.method or ("combined" if model == "seqtab" else "clusters")
        own = self.model_dump(include=set(BotRule.model_fields))
        return BotRule.model_validate(own | {"method": method})
