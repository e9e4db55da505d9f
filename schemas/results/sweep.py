"""The content of a sweep's metrics.json."""

from typing import Literal

from seqtab.schemas.base import Schema
from seqtab.schemas.results.estimates import Estimate
from seqtab.schemas.results.report import Failure


class Scores(Schema):
    figures: dict[str, Estimate]
    by_fold: dict[str, list[float]]  # for choosing on some folds and confirming on the others
    first_validation_loss: dict[str, float]
    last_validation_loss: dict[str, float]
    parameters: int


class Trial(Schema):
    model: str
    settings: list[str]  # each as KEY=VALUE, the form that `--set` takes
    scores: Scores | None  # None if training diverged


class SweepMetrics(Schema):
    format_version: Literal[1] = 1
    flow: Literal["sweep"] = "sweep"
    simulated: bool
    trials: list[Trial]
    failures: tuple[Failure, ...] = ()
