"""The content of `blends.json`, which describes how a model folder makes its predictions."""

from typing import Literal

from pydantic import Field

from seqtab.schemas.base import Schema
from seqtab.schemas.project.questions import UserQuestion

LossName = Literal["binary", "tweedie", "regression"]  # as LightGBM names its objectives


class SavedTrees(Schema):
    """A LightGBM model. Its score is `offset + scale *` the sum of its leaves."""

    text: str
    columns: list[int] | None  # those of the feature table that it reads; None for all
    offset: float
    scale: float


class SavedBlend(Schema):
    """One blend. Its arrays are in blends.safetensors."""

    loss: LossName
    trees: list[list[SavedTrees]]  # for each fold
    weights: list[float]
    bias: float


class AskedQuestion(Schema):
    question: UserQuestion
    log_length: int  # in training, in microseconds
    share_of_events: float  # of the training log's events, those that matched


class PredictorInputs(Schema):
    """What is predicted, and from what."""

    asked: AskedQuestion | None = None  # a label has none
    classes: list[str] = Field(default_factory=list)  # of a label with many; each has its own blend
    horizons: tuple[float, ...]  # of the aggregates, in seconds
    columns: list[int] | None = None  # those of the input tables that it reads; None for all
    reads: Literal["embedding", "summary"]  # the whole embedding, or its fixed components
    never_negative: bool = False
    factor: float = 1  # on each prediction; below 1 for a sum whose smaller side was left out


class SavedPredictor(Schema):
    inputs: PredictorInputs
    blends: list[SavedBlend]


class SavedPredictors(Schema):
    predictors: dict[str, SavedPredictor]
