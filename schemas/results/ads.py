"""What the ads flow measures: the results of its stages, and the content of metrics.json."""

from typing import Literal

from pydantic import Field

from seqtab.schemas.base import Schema
from seqtab.schemas.project.sources import LabelKind
from seqtab.schemas.recipes import Recipe
from seqtab.schemas.results.estimates import Estimate, Measured
from seqtab.schemas.results.questions import PredictionSummary, QuestionMetrics, TopUser
from seqtab.schemas.results.report import Failure
from seqtab.schemas.results.segments import Segment
from seqtab.schemas.tables import Profile

Metric = Literal["AUC", "R²"]
Baseline = Literal["trees", "regression", "own-features"]
# The title of each baseline's row in the report, which is also its key in metrics.json.
BASELINES: dict[Baseline, str] = {
    "trees": "trees on aggregates",
    "own-features": "trees on your features",
    "regression": "regression on aggregates",
}
TREES, REGRESSION = BASELINES["trees"], BASELINES["regression"]
BLEND, BLEND_SCORES = "predictions", "scores.json"  # the row of the blend, and its stage's file


class LabelResult(Schema):
    """The cross-validated score of a probe or a baseline on one label."""

    metric: Metric
    score: Measured
    by_fold: list[float]
    few_labels: dict[int, Measured]  # the score with fewer labelled users, by their number
    users: int


class ProbeResult(Schema):
    labels: dict[str, LabelResult]
    outputs: list[str]  # the name of each row of probes.safetensors
    kinds: list[LabelKind]  # the kind of label behind each of `outputs`


class BaselineResult(Schema):
    labels: dict[str, LabelResult]


class BlendResult(Schema):
    labels: dict[str, Measured]  # the cross-validated score of each label's predictions


class FlaggedCluster(Schema):
    cluster: int
    users: int
    flagged: int
    events: int
    known_humans: int
    score: float  # the mean bot score of its users
    description: str


class Flags(Schema):
    """How well one method flags bots, measured by cross-validation."""

    fpr: Measured
    recall: Measured | None
    recall_by_fold: list[float]  # only for the folds that have known bots
    flagged_users: int
    curve: list[tuple[float, float]]  # (false-positive rate, recall) at several target rates


class BotExamples(Schema):
    """The users whom the report names. They stay out of metrics.json, which is uploaded."""

    by_cluster: dict[int, list[str]]
    highest: list[TopUser]


class ReviewSummary(Schema):
    """What the verdicts say. Only those on users who were drawn at random measure anything."""

    bots: int = 0
    humans: int = 0
    random: int = 0
    random_humans: int = 0
    random_flagged: int = 0
    precision: Estimate | None = None  # the share of bots among the flagged ones of those


class BotsResult(Schema):
    """The bots stage's result. All but `methods` describes the rule fitted on all known humans."""

    asked_fpr: float
    unit: Literal["events", "users"]
    method: str
    methods: dict[str, Flags]  # empty if there are no known humans to measure them on
    known_humans: int
    weighted: bool  # whether those are weighted by their activity
    hidden: str | None  # the condition of the events that the score does not read
    verdicts: ReviewSummary
    clusters: int
    cut: float | None  # the threshold of the bot score; None if nobody can be flagged
    limit: float | None  # users with more events than this rank above all others
    weights: dict[str, float]  # the fitted weight of each heuristic
    flagged_users: int
    flagged_clusters: list[FlaggedCluster]
    warnings: list[str]
    alarms: list[str]  # the warnings that must come before all others


class Comparison(Schema):
    """A figure, with its ratio to Sequence MLM in this run and in the paper."""

    absolute: Estimate
    relative: Estimate | None  # the ratio to Sequence MLM, if that ran and scored above 0
    paper_relative: float | None


class MethodMetrics(Schema):
    fpr: Estimate
    recall: Comparison | None
    flagged_users: int  # as flagged in cross-validation
    curve: list[tuple[float, float]]


class BotMetrics(Schema):
    asked_fpr: float
    unit: Literal["events", "users"]
    method: str
    methods: dict[str, MethodMetrics]
    known_humans: int
    weighted: bool
    verdicts: ReviewSummary
    clusters: int
    heuristic_weights: dict[str, float]
    flagged_users: int
    flagged_clusters: list[FlaggedCluster]


class ModelMetrics(Schema):
    recipe: Recipe
    differs_from_paper: list[str]
    first_validation_loss: dict[str, float]
    last_validation_loss: dict[str, float]  # at the checkpoint that was kept
    probe: dict[str, Comparison]  # by label
    bots: BotMetrics | None


class PredictorScores(Schema):
    """One row of a label's table in the report: a model's probe, or a baseline."""

    score: Estimate
    # These differences are paired. Each is None if the other row has failed.
    minus_trees: Estimate | None
    minus_regression: Estimate | None = None  # only the first model has this and the next
    minus_untrained: Estimate | None = None
    few_labels: dict[int, Estimate]


class LabelMetrics(Schema):
    metric: Metric
    users: int
    rows: dict[str, PredictorScores]
    predictions: PredictionSummary | None = None


class AdsMetrics(Schema):
    """The content of metrics.json for an event log."""

    format_version: Literal[1] = 1
    flow: Literal["ads"] = "ads"
    data: Profile
    questions: dict[str, QuestionMetrics] = Field(default_factory=dict)
    labels: dict[str, LabelMetrics]
    segments: list[Segment] = Field(default_factory=list)  # of the first model
    models: dict[str, ModelMetrics]
    warnings: list[str]
    failures: tuple[Failure, ...] = ()
