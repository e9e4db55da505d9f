"""What the bertis flow measures: the results of its stages, and the content of metrics.json."""

from typing import Literal

from seqtab.schemas.base import Schema
from seqtab.schemas.bertis_recipes import SequenceRecipe, WindowCounts
from seqtab.schemas.results.estimates import Estimate
from seqtab.schemas.results.report import Failure


class SequenceProfile(Schema):
    sequences: dict[str, int]  # the number in each split
    terms: int
    shortest: int
    longest: int
    most_digits: int
    beyond_2_53: float  # the share of terms that float64 may not hold exactly
    simulated: bool
    warnings: list[str]


class SequenceViews(Schema):
    """A summary of the training examples that a recipe draws from the data."""

    epochs: float
    windows: WindowCounts | None  # only for the thesis's model
    preview: list[str]  # one line for each view: `.` is a term, `#` one predicted from both sides


class Answers(Schema):
    """How well one method answers the cases of one test."""

    exact: Estimate
    exact_without_near_duplicates: Estimate | None
    log_error: Estimate  # the mean absolute error of sign(x) log10(1 + |x|)
    squared_error_ratio: Estimate | None  # relative to always answering the true terms' mean


class Confirmed(Schema):
    """How often a formula was confirmed, and how often its value was then the true one."""

    share: Estimate
    right: Estimate | None


class Test(Schema):
    cases: int
    near_duplicates: int
    answers: dict[str, Answers]  # by method, such as `network`, `rules`, `guided` or `both`
    # How many of the right answers of `both` came from the network and from each rule.
    sources: dict[str, int] = {}  # noqa: RUF012
    confirmed: Confirmed | None = None


class CategoryScores(Schema):
    """The ROC AUC on the test split of classifiers that were fitted on the training split."""

    mean: Estimate
    each: dict[str, Estimate]


class Similarity(Schema):
    shifted_copy: Estimate | None  # how often a shifted copy is nearest to its own sequence
    category_precision: Estimate | None  # among the ten nearest training sequences


class Baselines(Schema):
    """The results of the methods that need no network."""

    tests: dict[str, Test]
    trees: CategoryScores | None


class Evaluation(Schema):
    tests: dict[str, Test]
    next_part: dict[str, Estimate]  # accuracy, by the kind of negative
    categories: dict[str, CategoryScores]  # for the "trained" and the "untrained" network
    similarity: dict[str, Similarity]  # with the same two keys


class SequenceModelMetrics(Evaluation):
    recipe: SequenceRecipe
    views: SequenceViews
    parameters: int
    first_validation_loss: dict[str, float]
    last_validation_loss: dict[str, float]


class BertisMetrics(Schema):
    """The content of metrics.json for integer sequences."""

    format_version: Literal[1] = 1
    flow: Literal["bertis"] = "bertis"
    data: SequenceProfile
    baselines: Baselines
    models: dict[str, SequenceModelMetrics]
    warnings: list[str]
    failures: tuple[Failure, ...] = ()
