"""The `bots` section of the project file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag, field_validator

from seqtab.registry import MODELS
from seqtab.schemas.base import Schema
from seqtab.schemas.project.locations import Location, url_of
from seqtab.schemas.project.sources import ByLabel, UserTable


class ByEvent(Schema):
    """The users who have an event before `as_of` that meets a condition."""

    where: str = Field(
        description="An SQL condition on an event, such as `kind = 'purchase'`. Its users are the "
        "known humans, and the bot score reads no event that meets it"
    )


def _form(value: object) -> str:
    """Tell in which form a set of users is given."""
    if isinstance(value, UserTable) or (isinstance(value, dict) and "path" in value):
        return "<table>"
    return "<label>" if isinstance(value, dict | ByLabel) else "<path>"


Members = Annotated[
    Annotated[Location, Tag("<path>")]
    | Annotated[UserTable, Tag("<table>")]
    | Annotated[ByLabel, Tag("<label>")],
    Discriminator(_form),  # Without this, one mistake is reported once for each form.
]


def _form_of_humans(value: object) -> str:
    by_event = isinstance(value, ByEvent) or (isinstance(value, dict) and "where" in value)
    return "<event>" if by_event else "<members>"


Humans = Annotated[
    Annotated[Members, Tag("<members>")] | Annotated[ByEvent, Tag("<event>")],
    Discriminator(_form_of_humans),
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
    representative: bool = Field(
        default=False,
        description="Whether the known humans are a random sample of all humans. If they are not, "
        "they are weighted by their activity",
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
    humans: Humans | None = Field(
        default=None,
        description="Users who are known to be human, usually purchasers. Give the path of a table "
        "of their ids, or a section with `path`, `label` or `where`. Without them, users are only "
        "ranked",
    )
    known_bots: Members | None = Field(
        default=None,
        description="Users who are known to be bots, as a path, or a section with `path` or "
        "`label`. They are used only to measure recall",
    )
    verdicts: Location | None = Field(
        default=None,
        description="A CSV file with the user id column and `verdict`, which is `bot` or `human`. "
        "`seqtab review` writes it, and the score learns from it",
    )

    @field_validator("verdicts")
    @classmethod
    def _is_local_text(cls, path: Path | None) -> Path | None:
        if path and (url_of(path) or path.suffix.lower() not in (".csv", ".tsv", ".txt")):
            raise ValueError("expected a .csv file on this machine")
        return path

    @property
    def hidden(self) -> str | None:
        """The condition of the events that the bot score must not read."""
        return self.humans.where if isinstance(self.humans, ByEvent) else None

    def rule_for(self, model: str) -> BotRule:
        method = self.method or ("clusters" if MODELS[model].from_paper else "combined")
        own = self.model_dump(include=set(BotRule.model_fields))
        return BotRule.model_validate(own | {"method": method})
