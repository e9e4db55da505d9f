"""A model of event logs, as plain numbers."""

from typing import Literal

from seqtab.schemas.base import Schema
from seqtab.schemas.training import EncoderShape, Optimisation


class Recipe(Schema):
    name: str
    objective: Literal["masked", "next"]  # "masked" includes the contrast between two views
    static: bool  # whether the user table is read
    encoder: EncoderShape
    output: int
    optimisation: Optimisation
    max_events: int = 100
    mask_rate: float = 0.2
    softmax_up_to: int = 512  # larger vocabularies, and all text, use sampled negatives
    negatives: int = 256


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
