"""What the probe and the bot rules measure, and how models compare."""

from typing import Literal

from seqtab.schemas.base import Schema
from seqtab.schemas.project.sources import LabelKind
from seqtab.schemas.recipes import Recipe
from seqtab.schemas.results.estimates import Estimate, Measured
from seqtab.schemas.results.report import Failure
from seqtab.schemas.tables import Profile

Metric = Literal["AUC", "R²"]
Baseline = Literal["trees", "regression", "own-features"]
# The title of each one's row, which is also its key in metrics.json.
BASELINES: dict[Baseline, str] = {
    "trees": "trees on aggregates",
    "own-features": "trees on your features",
    "regression": "regression on aggregates",
}
TREES, REGRESSION = BASELINES["trees"], BASELINES["regression"]


class LabelResult(Schema):
    metric: Metric
    score: Measured
    by_fold: list[float]
    few_labels: dict[int, Measured]  # by the number of labelled users that it was fitted on
    users: int


class ProbeResult(Schema):
    labels: dict[str, LabelResult]
    outputs: list[str]  # of each row of probes.safetensors
    kinds: list[LabelKind]  # as `outputs`


class BaselineResult(Schema):
    labels: dict[str, LabelResult]


class FlaggedCluster(Schema):
    cluster: int
    users: int
    flagged: int
    events: int
    known_humans: int
    score: float  # the members' mean
    description: str


class Flags(Schema):
    """Cross-validated."""

    fpr: Measured
    recall: Measured | None
    recall_by_fold: list[float]  # of the folds that have known bots
    flagged_users: int
    curve: list[tuple[float, float]]  # (false-positive rate, recall) at several asked rates


class BotsResult(Schema):
    """`methods` are measured. The rest describes the rule that is handed out."""

    asked_fpr: float
    unit: Literal["events", "users"]
    method: str
    methods: dict[str, Flags]
    clusters: int
    cut: float | None  # none if nobody can be flagged
    limit: float | None  # of events, above which volume alone ranks a user
    weights: dict[str, float]  # of each heuristic
    flagged_users: int
    flagged_clusters: list[FlaggedCluster]
    warnings: list[str]


class Comparison(Schema):
    absolute: Estimate
    relative: Estimate | None  # to Sequence MLM, where it was run and its figure is above 0
    paper_relative: float | None


class MethodMetrics(Schema):
    fpr: Estimate
    recall: Comparison | None
    flagged_users: int  # by the cross-validated rules
    curve: list[tuple[float, float]]


class BotMetrics(Schema):
    asked_fpr: float
    unit: Literal["events", "users"]
    method: str
    methods: dict[str, MethodMetrics]
    clusters: int
    heuristic_weights: dict[str, float]
    flagged_users: int
    flagged_clusters: list[FlaggedCluster]


class ModelMetrics(Schema):
    recipe: Recipe
    differs_from_paper: list[str]
    first_validation_loss: dict[str, float]
    last_validation_loss: dict[str, float]  # of the weights that were kept
    probe: dict[str, Comparison]  # by label
    bots: BotMetrics | None


class Contender(Schema):
    score: Estimate
    # Paired differences. Each is none where the other row has failed.
    minus_trees: Estimate | None
    minus_regression: Estimate | None = None  # these two are the first model's alone
    minus_untrained: Estimate | None = None
    few_labels: dict[int, Estimate]


class LabelMetrics(Schema):
    metric: Metric
    users: int
    rows: dict[str, Contender]


class AdsMetrics(Schema):
    format_version: Literal[1] = 1
    flow: Literal["ads"] = "ads"
    data: Profile
    labels: dict[str, LabelMetrics]
    models: dict[str, ModelMetrics]
    warnings: list[str]
    failures: tuple[Failure, ...] = ()
