"""A model of event logs, as plain numbers."""

from typing import Literal, Self

from pydantic import Field, model_validator

from seqtab.schemas.base import Schema
from seqtab.schemas.bertis_recipes import ThesisSettings
from seqtab.schemas.project.settings import Train
from seqtab.schemas.training import EncoderShape, Optimisation

Part = Literal["future", "past", "masking", "mixes", "events", "start"]


class RecipeSettings(Schema):
    """The project file's `recipe`."""

    embedding: int | None = Field(
        default=None,
        ge=8,
        le=256,
        strict=True,
        description="The number of dimensions of the default model's embedding, from 8 to 256. "
        "By default it follows from `train.size` and the number of users",
    )
    max_events: int | None = Field(
        default=None,
        ge=1,
        le=65_536,
        strict=True,
        description="How many of a user's latest events the transformer reads. "
        "By default it follows from the model and `train.size`",
    )
    without: list[Part] = Field(
        default_factory=list, description="The parts of the default model to leave out, as a list"
    )

    @model_validator(mode="after")
    def _something_is_learned(self) -> Self:
        if {"future", "past"} <= set(self.without):
            raise ValueError("keep `future` or `past`, because the embedding is made of these two")
        return self


class ModelSettings(Train, RecipeSettings):
    """All that a recipe may depend on, beside the data. None leaves a choice to the model."""

    thesis: ThesisSettings = ThesisSettings()
    gpu: bool = False

    @classmethod
    def of(cls, train: Train, **others: object) -> Self:
        return cls.model_validate(train.model_dump(exclude={"processes"}) | others)


class Forecast(Schema):
    """What the recipe `seqtab` adds."""

    horizons: tuple[float, ...]  # seconds
    hidden: int
    mix_values: int  # of each symbolic column, the commonest that are counted
    columns: dict[str, int]  # of each input
    without: tuple[Part, ...]
    whole_share: float = 0.15  # of the training rows, the ones that keep their final moment
    components: int = 0  # the principal components of the input tables
    learned: int = 0  # the width of the network's output
    # Only format 1 has these: the share of the embedding that each input table starts as, and how
    # often training hides the attributes.
    shortcuts: dict[str, int] = Field(default_factory=dict)
    attribute_dropout: float = 0

    @property
    def format_1(self) -> bool:
        return not self.components


class Recipe(Schema):
    name: str
    objective: str  # "masked" (with the contrast between two views), "next" or "forecast"
    static: bool  # whether the user table is read
    encoder: EncoderShape
    output: int
    optimisation: Optimisation
    max_events: int = 100
    mask_rate: float = 0.2
    softmax_up_to: int = 512  # larger vocabularies, and all text, use sampled negatives
    negatives: int = 256
    forecast: Forecast | None = None


class ViewPlan(Schema):
    """What a recipe will see of the data. The shares are measured on the first steps' views."""

    training_users: int
    validation_users: int
    epochs: float
    truncated_users: float  # the share with more than `max_events` events
    events_seen: float  # the share of all events that lie within the latest `max_events`
    masked_events: float
    masked_static: float
    preview: list[str]  # a line a view: `.` an event, `#` masked, static fields before `|`
