"""What the bertis flow measures."""

from typing import Literal

from seqtab.schemas.base import Schema
from seqtab.schemas.bertis_recipes import SequenceRecipe, WindowCounts
from seqtab.schemas.results.estimates import Estimate
from seqtab.schemas.results.report import Failure


class SequenceProfile(Schema):
    sequences: dict[str, int]  # by split
    terms: int
    shortest: int
    longest: int
    most_digits: int
    beyond_2_53: float  # the share of terms that float64 may not hold exactly
    simulated: bool
    warnings: list[str]


class SequenceViews(Schema):
    """What a recipe will see of the data."""

    epochs: float
    windows: WindowCounts | None  # the thesis's
    preview: list[str]  # a line a view: `.` a term, `#` one that is asked for from both sides


class Answers(Schema):
    """How one way of answering does on one test."""

    exact: Estimate
    exact_without_near_duplicates: Estimate | None
    log_error: Estimate  # mean |sign(x) log10(1 + |x|)| between answer and truth
    squared_error_ratio: Estimate | None  # to answering the mean of the truths


class Test(Schema):
    cases: int
    near_duplicates: int
    answers: dict[str, Answers]  # by who answers
    sources: dict[str, int] = {}  # noqa: RUF012 (of the right answers of network and rules)


class CategoryScores(Schema):
    """ROC AUC on the test split, of classifiers fitted on the training split."""

    mean: Estimate
    each: dict[str, Estimate]


class Similarity(Schema):
    shifted_copy: Estimate | None  # how often it is nearest to its own sequence
    category_precision: Estimate | None  # of the ten nearest training sequences


class Baselines(Schema):
    """What needs no network."""

    tests: dict[str, Test]
    trees: CategoryScores | None


class Evaluation(Schema):
    tests: dict[str, Test]
    next_part: dict[str, Estimate]  # accuracy, by the kind of negative
    categories: dict[str, CategoryScores]  # "trained" and "untrained"
    similarity: dict[str, Similarity]  # the same


class SequenceModelMetrics(Evaluation):
    recipe: SequenceRecipe
    views: SequenceViews
    parameters: int
    first_validation_loss: dict[str, float]
    last_validation_loss: dict[str, float]


class BertisMetrics(Schema):
    format_version: Literal[1] = 1
    flow: Literal["bertis"] = "bertis"
    data: SequenceProfile
    baselines: Baselines
    models: dict[str, SequenceModelMetrics]
    warnings: list[str]
    failures: tuple[Failure, ...] = ()
