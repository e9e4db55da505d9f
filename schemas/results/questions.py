"""What is planned and measured for the questions of a project, and for its predictions."""

from datetime import datetime
from typing import Literal

from seqtab.schemas.base import Schema
from seqtab.schemas.project.questions import UserQuestion
from seqtab.schemas.results.estimates import Estimate

# The files that the stages write.
PLAN, BACKTEST_PLAN, CUT_OFFS_USED = "plan.json", "backtest-plan.json", "cut-offs.json"
PREDICTIONS, SUMMARIES = "predictions.parquet", "summaries.json"
BACKTESTS, BACKTEST_RESULTS = "backtests.parquet", "backtests.json"


class CutOff(Schema):
    """An earlier moment at which a question's answers are known from the log."""

    as_of: datetime
    users: int  # whom the question is asked of
    base_rate: float  # the mean answer: a share of the users, a count or a sum
    share_with_events: float  # of the users, those who then had a matching event


class PlannedQuestion(Schema):
    question: UserQuestion
    sentence: str
    cut_offs: list[CutOff]  # the latest first
    share_of_events: float  # of all events, those that match


class QuestionPlan(Schema):
    """Where each question's training rows lie. Times are in microseconds."""

    as_of: int
    timezone: str  # in which dates are shown
    # In a log of dates, a horizon ends this much early. Otherwise the start of daylight saving
    # would stretch it over one more midnight.
    slack: int
    start: int  # where the log gets going
    questions: dict[str, PlannedQuestion]
    warnings: list[str]


class BacktestPlan(Schema):
    dates: dict[datetime, list[str]]  # the questions that can be tested at each
    skipped: dict[str, str]  # why a question gets fewer back-tests than were asked for


class RankingResult(Schema):
    """How well one way of scoring users has ranked them in a back-test."""

    score: Estimate
    top_tenth: float | None  # the share of all that happened, which the top tenth of users held
    gains: list[tuple[float, float]]  # that share for each size of the top group


class BacktestResult(Schema):
    as_of: datetime
    users: int
    metric: Literal["AUC", "rank correlation"]
    predicted: float  # the mean prediction
    actual: float  # the mean of what came true
    blend: RankingResult
    trees: RankingResult
    rule: RankingResult
    rule_name: str
    minus_trees: Estimate
    minus_rule: Estimate
    calibration: list[tuple[float, float]]  # (predicted, actual) in each tenth of the users


class BacktestResults(Schema):
    questions: dict[str, list[BacktestResult]]  # the latest first


class Driver(Schema):
    """A column or an aspect of behaviour on which predictions rest."""

    topic: str
    share: float  # of the attributions' total size
    first_reason: float  # the share of users whose first reason it is
    example: str | None  # a reason that it gives for a high prediction


class PredictionSummary(Schema):
    """The predictions for one question or label, over all users."""

    users: int
    mean: float | None  # a label of many classes has none
    drivers: list[Driver]


class TopUser(Schema):
    id: str
    predicted: float
    reasons: list[str]


class PredictionSummaries(Schema):
    summaries: dict[str, PredictionSummary]
    top_users: dict[str, list[TopUser]]  # these stay out of metrics.json, which is uploaded


class QuestionMetrics(PredictionSummary):
    sentence: str
    cut_offs: list[CutOff]
    cut_offs_used: int  # so many of the latest were trained on
    backtests: list[BacktestResult]
    no_backtest: str | None  # why there are fewer than were asked for
