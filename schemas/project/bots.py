"""The `bots` section of the project file."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from seqtab.registry import MODELS
from seqtab.schemas.base import Schema
from seqtab.schemas.project.sources import ByLabel, Location, UserTable


def _form(value: object) -> str:
    """Tell in which of its three forms a set of users is given."""
    if isinstance(value, UserTable) or (isinstance(value, dict) and "path" in value):
        return "<table>"
    return "<label>" if isinstance(value, dict | ByLabel) else "<path>"


Members = Annotated[
    Annotated[Location, Tag("<path>")]
    | Annotated[UserTable, Tag("<table>")]
    | Annotated[ByLabel, Tag("<label>")],
    Discriminator(_form),  # Without this, one mistake is reported once for each form.
]


class BotRule(Schema):
    """How users are scored and flagged, apart from who the known humans and bots are."""

    fpr: float = Field(
        default=0.01,
        gt=0,
        lt=1,
        description="The highest false-positive rate to allow: the share of humans flagged",
    )
    unit: Literal["events", "users"] = Field(
        default="events",
        description="Whether the false-positive rate and recall are shares of events or of users",
    )
    clusters: int | None = Field(
        default=None,
        ge=2,
        strict=True,
        description="The number of k-means clusters. By default it is the square root of the "
        "number of users, up to 256",
    )
    method: Literal["combined", "clusters"] | None = Field(
        default=None,
        description="How the bot score is made. By default it is `combined` for the default model "
        "and `clusters` for the paper's models",
    )
    rules: dict[str, str] = Field(
        default_factory=dict,
        description="Your own rules, by name. Each is an SQL expression over a cluster's "
        "statistics, whose value is added to the bot score",
    )


class Bots(BotRule):
    humans: Members = Field(
        description="Users who are known to be human, usually purchasers. Give the path of a table "
        "of their ids, a section with `path`, or a section with `label`"
    )
    known_bots: Members | None = Field(
        default=None,
        description="Users who are known to be bots, in the same forms as `humans`. They are used "
        "only to measure recall",
    )

    def rule_for(self, model: str) -> BotRule:
        method = self.method or ("clusters" if MODELS[model].from_paper else "combined")
        own = self.model_dump(include=set(BotRule.model_fields))
        return BotRule.model_validate(own | {"method": method})
