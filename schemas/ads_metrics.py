"""What the probe and the bot rule measure, and how models compare."""

from typing import Literal

from seqtab.schemas.base import Schema
from seqtab.schemas.metrics import Estimate, Measured
from seqtab.schemas.recipes import Recipe
from seqtab.schemas.tables import Profile


class LabelResult(Schema):
    auc: Measured
    users: int
    positives: int
    folds: int


class ProbeResult(Schema):
    labels: dict[str, LabelResult]


class Cluster(Schema):
    cluster: int
    users: int
    events: int
    known_humans: int
    score: float


class BotsResult(Schema):
    """`fpr` and `recall` are cross-validated. The rest describes the rule that is handed out."""

    asked_fpr: float
    unit: Literal["events", "users"]
    fpr: Measured
    recall: Measured | None
    clusters: int
    cut: float
    weights: dict[str, float]  # of each heuristic
    flagged_users: int
    flagged_clusters: list[Cluster]
    warnings: list[str]


class Comparison(Schema):
    absolute: Estimate
    relative: Estimate | None  # to Sequence MLM, where it was run and its figure is not 0
    paper_relative: float | None


class BotMetrics(Schema):
    asked_fpr: float
    unit: Literal["events", "users"]
    fpr: Estimate
    recall: Comparison | None
    clusters: int
    heuristic_weights: dict[str, float]
    flagged_users: int
    flagged_clusters: list[Cluster]


class ModelMetrics(Schema):
    recipe: Recipe
    differs_from_paper: list[str]
    first_validation_loss: dict[str, float]
    last_validation_loss: dict[str, float]
    auc: dict[str, Comparison]  # by label
    bots: BotMetrics | None


class AdsMetrics(Schema):
    format_version: Literal[1] = 1
    flow: Literal["ads"] = "ads"
    data: Profile
    models: dict[str, ModelMetrics]
    warnings: list[str]
