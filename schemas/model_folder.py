"""The content of `model.json`, which describes a model folder."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from seqtab.schemas.base import Schema
from seqtab.schemas.bertis_recipes import SequenceRecipe
from seqtab.schemas.features import MAIN, Features, Layout
from seqtab.schemas.project.events import Events
from seqtab.schemas.project.reading import Spelling
from seqtab.schemas.project.sources import LabelKind
from seqtab.schemas.recipes import Recipe


class SavedLookup(Schema):
    """A lookup, of which the model folder has a copy."""

    name: str
    key: str
    column: str | None
    features: Features
    nulls: list[str]


class SavedEvents(Schema):
    """The keys of an event table that a model fixes, or offers as defaults."""

    user: str | list[str]
    time: str
    clock: str | None
    anonymous: Literal["refuse", "skip"]
    features: Features
    lookups: list[SavedLookup] = Field(default_factory=list)

    @classmethod
    def of(cls, events: Events) -> Self:
        kept = SavedLookup.model_fields.keys() - {"name"}
        lookups = [
            SavedLookup(name=each.title, **each.model_dump(include=kept)) for each in events.lookups
        ]
        return cls(
            **events.model_dump(include=cls.model_fields.keys() - {"lookups"}), lookups=lookups
        )


class InputSchema(Schema):
    """How the training files were read, so that new files can be read in the same way."""

    user: str | list[str]
    time: str
    clock: str | None
    anonymous: Literal["refuse", "skip"]
    event_features: Features  # of the log that all event tables and their lookups merge into
    static_user: str | list[str] | None
    static_features: Features
    timezone: str
    as_of: datetime | None
    ends_with_log: bool = False  # whether the end of the log stands in for a missing `as_of`
    lookback_seconds: int | None
    text_model: str | None
    spellings: dict[str, Spelling]  # of each event table, and of `users`
    nulls: dict[str, list[str]]
    merged: dict[str, SavedEvents] = Field(default_factory=dict)  # empty for one plain table

    @property
    def event_tables(self) -> dict[str, SavedEvents]:
        own = self.model_dump(include={"user", "time", "clock", "anonymous"})
        return self.merged or {MAIN: SavedEvents(**own, features=self.event_features)}

    @property
    def lookups(self) -> list[SavedLookup]:
        """The lookups of all event tables, in the order in which their copies are numbered."""
        return [lookup for table in self.merged.values() for lookup in table.lookups]

    @property
    def own_clocks(self) -> bool:
        """Whether each history ends at its own last event."""
        return self.as_of is None and not self.ends_with_log


class SavedBotRule(Schema):
    """Decides who is flagged as a bot. docs/outputs.md says how a bot score is computed."""

    cut: float | None  # the threshold: higher scores are flagged. None flags nobody
    limit: float | None  # users with more events than this rank above all others
    fpr: float
    unit: Literal["events", "users"]
    hidden: str | None = None  # the condition of the events that the score does not read
    explained: float | None = None  # higher scores get reasons. None gives them to the flagged


class Distributions(Schema):
    """How the training data was distributed: see `seqtab.ads.features.distributions`."""

    hours: dict[str, list[float]]  # by table: the share of a user's events in each hour, in UTC
    # By table and feature: how wide the middle half of the values is, and the middle 90%.
    spreads: dict[str, dict[str, tuple[float, float]]]


class Described(Schema):
    """What the folders of both flows have in common."""

    format_version: Literal[1, 2] = 2
    # The SHA-256 of every other file, by its path in the folder. Format 1 has none.
    files: dict[str, str] = Field(default_factory=dict)


class ModelFolder(Described):
    flow: Literal["ads"] = "ads"
    recipe: Recipe
    inputs: InputSchema
    layout: Layout
    activity: dict[str, float]  # of the training users: see `seqtab.ads.features.activity`
    probes: list[str]  # the label of each row in probes.safetensors
    probe_kinds: list[LabelKind]  # the kind of each of `probes`
    bots: SavedBotRule | None
    predicted: list[str] = Field(default_factory=list)  # the questions and labels in blends.json
    segments: list[str] = Field(default_factory=list)  # their names, in the order of their numbers
    distributions: Distributions | None = None  # for drift; format 1 has none


class SequenceModelFolder(Described):
    flow: Literal["bertis"] = "bertis"
    recipe: SequenceRecipe = Field(discriminator="name")
    ranked: bool  # whether ranking.safetensors chooses among the network's and the rules' answers
    searches: bool = False  # whether it has the wide search and its guide, which format 1 lacks
    probes: list[str]
