"""Gathers what the stages of the predictions have written, for metrics.json and the report."""

import json
from pathlib import Path
from typing import NamedTuple, Self

from seqtab.schemas.results.ads import AdsMetrics
from seqtab.schemas.results.questions import (
    BACKTEST_PLAN,
    BACKTEST_RESULTS,
    CUT_OFFS_USED,
    PLAN,
    SUMMARIES,
    BacktestPlan,
    BacktestResults,
    PredictionSummaries,
    QuestionMetrics,
    QuestionPlan,
)


class PredictionRuns(NamedTuple):
    """Any stage that has failed, or was not needed, is absent."""

    predicted: PredictionSummaries | None
    plan: QuestionPlan | None
    questions: dict[str, QuestionMetrics]

    @classmethod
    def read(
        cls,
        predicted: Path | None,
        plan_folder: Path | None = None,
        blend: Path | None = None,
        backtest: Path | None = None,
    ) -> Self:
        found = PredictionSummaries.read(predicted / SUMMARIES) if predicted else None
        plan = QuestionPlan.read(plan_folder / PLAN) if plan_folder else None
        if not (found and plan and plan_folder and blend):
            return cls(found, plan, {})
        used = json.loads((blend / CUT_OFFS_USED).read_bytes())
        tests = BacktestResults.read(backtest / BACKTEST_RESULTS).questions if backtest else {}
        skipped = BacktestPlan.read(plan_folder / BACKTEST_PLAN).skipped
        questions = {
            name: QuestionMetrics(
                **dict(found.summaries[name]),
                sentence=planned.sentence,
                cut_offs=planned.cut_offs,
                cut_offs_used=used[name],
                backtests=tests.get(name, []),
                no_backtest=skipped.get(name),
            )
            for name, planned in plan.questions.items()
        }
        return cls(found, plan, questions)

    def added_to(self, metrics: AdsMetrics) -> AdsMetrics:
        summaries = self.predicted.summaries if self.predicted else {}
        labels = {
            name: result.model_copy(update={"predictions": summaries.get(name)})
            for name, result in metrics.labels.items()
        }
        warnings = [*(self.plan.warnings if self.plan else ()), *metrics.warnings]
        changes = {"questions": self.questions, "labels": labels, "warnings": warnings}
        return metrics.model_copy(update=changes)
