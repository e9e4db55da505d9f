"""Chooses the earlier moments at which a question's answers are known, and looks them up."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from seqtab.data.encode.arrays import Rows
from seqtab.predict.questions.matches import MatchingEvents
from seqtab.schemas.features import DAY, SECOND
from seqtab.schemas.project.questions import Selection, UserQuestion
from seqtab.schemas.project.sources import microseconds

EVER = 2**61  # longer than any log
_MOST_CUT_OFFS = 18
_LEAST_HISTORY = 0.25  # that a cut-off has before it, as a share of what the latest one has
_ROUND_STEPS = (7 * DAY, DAY, 3600 * SECOND, 60 * SECOND, SECOND, 1)


def cut_offs(start: int, as_of: int, end: int, horizon: int) -> list[int]:
    """Return the moments, latest first, whose horizons end by `end` in a log from `start`.

    All but the latest lie on a grid that every question shares, so that their rows are described
    only once. Its step is a whole number of weeks or days, so that they resemble `as_of`.
    """
    latest, length = end - horizon, as_of - start
    if latest <= start:
        return []
    unit = next((unit for unit in _ROUND_STEPS if 6 * unit <= length), 1)
    step = unit * max(1, round((1 - _LEAST_HISTORY) * length / _MOST_CUT_OFFS / unit))
    earliest = start + int(_LEAST_HISTORY * (latest - start))
    return [latest, *(at for at in range(as_of, earliest, -step) if at <= latest - step // 2)]


@dataclass(frozen=True)
class QuestionEvents:
    """A question, with the events of one log that it is about."""

    question: UserQuestion
    selections: Mapping[Selection, MatchingEvents]  # they all number the users alike
    lookback: int | None
    slack: int = 0  # see `QuestionPlan.slack`

    @property
    def horizon(self) -> int:
        return microseconds(self.question.within)

    @property
    def own(self) -> MatchingEvents:
        return self.selections[self.question.own]

    def asked(self, rows: Rows) -> np.ndarray:
        """Tell which rows the question is asked of. None of them is without a history."""
        among = self.question.among
        period = microseconds(among.within) if among.within else self.lookback or EVER
        return self.selections[self.question.qualifying].any_before(rows, period)

    def asked_at(self, moment: int) -> Rows:
        everyone = np.arange(len(self.own.users))
        rows = Rows(everyone, np.full(len(everyone), moment))
        return rows.take(np.flatnonzero(self.asked(rows)))

    def counts(self, rows: Rows) -> np.ndarray:
        """Count the matching events in each row's horizon."""
        return self.own.total_after(rows, self.horizon - self.slack, "events")

    def answers(self, rows: Rows) -> np.ndarray:
        """Return what came true in each row's horizon."""
        if self.question.ask == "sum":
            return self.own.total_after(rows, self.horizon - self.slack, "amount")
        counts = self.counts(rows)
        by_ask = {"count": counts, "any": counts > 0, "none": counts == 0}
        return by_ask[self.question.ask].astype(np.float64)
