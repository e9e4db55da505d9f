"""The questions stage: finds each question's events, training rows and back-test dates.

It needs no model, so a question that cannot be learned stops the run before any training.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import polars as pl

from seqtab.data.capacity import Capacity
from seqtab.data.encode.arrays import Rows
from seqtab.data.scans import read
from seqtab.data.tables import aliases, info_of, shard_path, shards_of
from seqtab.errors import InputError, bad_input
from seqtab.evaluate.units import duration, exact_duration
from seqtab.predict.questions.cut_offs import QuestionEvents, cut_offs
from seqtab.predict.questions.matches import MatchingEvents, save_matches, selections_of
from seqtab.predict.questions.warnings import jump_warning, short_history_warning
from seqtab.predict.questions.wording import sentence_of
from seqtab.schemas.features import DAY, SECOND
from seqtab.schemas.project.questions import Selection, UserQuestion
from seqtab.schemas.project.sources import datetime_at, nearest_midnight, shown_date
from seqtab.schemas.results.questions import (
    BACKTEST_PLAN,
    PLAN,
    BacktestPlan,
    CutOff,
    PlannedQuestion,
    QuestionPlan,
)
from seqtab.schemas.tables import Source
from seqtab.train.rng import uniform

_HOUR = 3600 * SECOND
_FEWEST_USERS, _FEWEST_ANSWERS = 10, 5  # to learn from: the latter of each kind
_LATEST_SHARE = 0.4  # of a question's training rows, the most that the latest cut-off takes
_ROWS_PER_SAMPLED_USER, _FEWEST_ROWS = 1.4, 2000
_BYTES_PER_ROW, _BYTES_PER_FEATURE = 10_000, 320  # with the copies that fitting makes


def plan_questions(
    events: Path,
    source: Source,
    questions: Mapping[str, UserQuestion],
    backtests: int,
    capacity: Capacity,
    out: Path,
) -> None:
    """Write the plans, the matching events, and a table of training rows with their answers."""
    for index, (selection, key) in enumerate(selections_of(questions).items()):
        shards = (read(file) for file in shards_of(events))
        parts = (MatchingEvents.find(shard, source, selection, key) for shard in shards)
        save_matches(parts, out / f"matches-{index}")
    log = _Log(events, source, selections_in(out, questions))
    planned = {name: log.plan(name, question, log.as_of) for name, question in questions.items()}
    warnings = [warning for each in planned.items() for warning in log.warnings(*each)]
    plan = QuestionPlan(
        as_of=log.as_of,
        slack=log.slack,
        timezone=source.timezone,
        start=log.start,
        questions=planned,
        warnings=warnings,
    )
    plan.write(out / PLAN)
    log.backtests(questions, backtests).write(out / BACKTEST_PLAN)

    row_bytes = _BYTES_PER_ROW + _BYTES_PER_FEATURE * len(source.features)
    most = min(_ROWS_PER_SAMPLED_USER * capacity.sampled_users, capacity.memory / row_bytes)
    tables = [
        log.training_rows(question, max(_FEWEST_ROWS, int(most))).rename({"answer": alias})
        for question, alias in zip(questions.values(), aliases(questions), strict=True)
    ]
    rows = reduce(lambda a, b: a.join(b, ["id", "time"], "full", coalesce=True), tables)
    rows.sort("id", "time").write_parquet(shard_path(out, 0))


def selections_in(
    plan: Path, questions: Mapping[str, UserQuestion], ids: pl.DataFrame | None = None
) -> dict[Selection, MatchingEvents]:
    """Open the matching events in a plan's folder, for the users `ids` or else for the log's."""
    found = {
        selection: MatchingEvents.open(plan / f"matches-{index}")
        for index, selection in enumerate(selections_of(questions))
    }
    ids = found[Selection()].users if ids is None else ids
    return {selection: matches.of_users(ids) for selection, matches in found.items()}


@dataclass
class _Log:
    """An ingested log, as the questions see it."""

    events: Path
    source: Source
    selections: dict[Selection, MatchingEvents]

    def __post_init__(self) -> None:
        info = info_of(self.events)
        assert info.period and info.clock and info.clock.as_of is not None
        self.period, self.as_of, self.lookback = info.period, info.clock.as_of, info.clock.lookback
        self.slack = 2 * _HOUR if info.period.only_dates else 0

    @cached_property
    def start(self) -> int:
        """Where the log gets going. Many begin with a trickle."""
        times = self.selections[Selection()].baskets["time"]
        return max(self.period.first, int(np.quantile(times[:: 1 + len(times) // 10**6], 0.005)))

    def plan(self, name: str, question: UserQuestion, as_of: int) -> PlannedQuestion:
        """Plan a question as it would be asked at `as_of`, or raise if it cannot be learned."""
        key, about = f"questions.{name}", self._about(question)
        self._check_matches(key, about)
        if self.period.only_dates and about.horizon % DAY:
            typed = exact_duration(about.horizon / SECOND)
            problem = f"the log has only dates, and {typed} are not whole days"
            raise bad_input(f"{key}.within", problem, "Write days, such as 90d. `m` means minutes")
        if not (moments := self._cut_offs(about, as_of)):
            horizon, length = question.within.total_seconds(), max(0, as_of - self.start) / SECOND
            problem = (
                f"the horizon is {exact_duration(horizon)}, but the log covers only "
                f"{duration(length)} before `as_of`, so no earlier answer is known to learn from"
            )
            cure = f"Give a longer log, or shorten `within` to {duration(length / 3)} or less"
            raise bad_input(f"{key}.within", problem, cure)
        found = [self._cut_off(about, moment) for moment in moments]
        self._check_answers(key, question, found)
        everything = self.selections[Selection()].baskets["events"].sum()
        return PlannedQuestion(
            question=question,
            sentence=sentence_of(question),
            cut_offs=[each for each in found if each.users],
            share_of_events=about.own.baskets["events"].sum() / everything,
        )

    def warnings(self, name: str, planned: PlannedQuestion) -> list[str]:
        about, everything = self._about(planned.question), self.selections[Selection()]
        latest = self._cut_offs(about, self.as_of)[0]
        found = [
            *jump_warning(name, planned, everything, self.as_of, self.source.timezone),
            *short_history_warning(name, latest - self.start, about.horizon),
        ]
        if self._end(about, self.as_of) < self.as_of:
            found.append(
                f"The log ends {duration((self.as_of - self.period.last) / SECOND)} before "
                f"`as_of`, so every user looks inactive to `{name}`. Give the complete log, or "
                "remove `as_of` to ask at the end of the log."
            )
        return found

    def backtests(self, questions: Mapping[str, UserQuestion], count: int) -> BacktestPlan:
        """Choose dates that lie one horizon apart. All questions share them, to share training."""
        abouts = {name: self._about(question) for name, question in questions.items()}
        skipped = {}
        for name, about in abouts.items() if count else ():
            if why := self._why_not_at(name, self._end(about, self.as_of) - about.horizon, about):
                skipped[name] = why
        tested = {name: about for name, about in abouts.items() if name not in skipped}
        dates = {}
        if count and tested:
            step = max(about.horizon for about in tested.values())
            date = min(self._end(about, self.as_of) for about in tested.values())
            for _ in range(count):
                date = self._rounded(date - step)
                for name, about in tested.items():
                    if name not in skipped and (why := self._why_not_at(name, date, about)):
                        skipped[name] = why
                if names := [name for name in tested if name not in skipped]:
                    dates[datetime_at(date)] = names
        return BacktestPlan(dates=dates, skipped=skipped)

    def training_rows(self, question: UserQuestion, most: int) -> pl.DataFrame:
        """Draw about `most` rows from the cut-offs, with their `answer`."""
        about = self._about(question)
        latest, *earlier = self._cut_offs(about, self.as_of)
        parts = [_sampled(about.asked_at(latest), int(most * (_LATEST_SHARE if earlier else 1)))]
        each = (most - len(parts[0].users)) // max(1, len(earlier))
        parts += [_sampled(about.asked_at(moment), each) for moment in earlier]
        rows = Rows(*np.concatenate(parts, 1))
        ids = about.own.users["id"].gather(rows.users)
        return pl.DataFrame({"id": ids, "time": rows.moments, "answer": about.answers(rows)})

    def _about(self, question: UserQuestion) -> QuestionEvents:
        return QuestionEvents(question, self.selections, self.lookback, self.slack)

    def _end(self, about: QuestionEvents, as_of: int) -> int:
        """Return the moment up to which the log tells what happened."""
        # A log of dates ends at the start of its last day.
        slack = max(about.horizon // 10, DAY + _HOUR if about.horizon >= DAY else 0)
        return (
            as_of
            if as_of - self.period.last <= slack
            else self.period.last + (DAY if self.period.only_dates else 1)
        )

    def _cut_offs(self, about: QuestionEvents, as_of: int) -> list[int]:
        moments = cut_offs(self.start, as_of, self._end(about, as_of), about.horizon)
        return list(dict.fromkeys(map(self._rounded, moments)))

    def _rounded(self, moment: int) -> int:
        """In a log of dates, keep a moment at midnight across a change of daylight saving."""
        midnight = (
            nearest_midnight(moment, self.source.timezone) if self.period.only_dates else moment
        )
        return midnight if abs(midnight - moment) <= _HOUR else moment

    def _cut_off(self, about: QuestionEvents, moment: int) -> CutOff:
        rows = about.asked_at(moment)
        count = max(1, len(rows.users))
        return CutOff(
            as_of=datetime_at(moment),
            users=len(rows.users),
            base_rate=about.answers(rows).sum() / count,
            share_with_events=np.count_nonzero(about.counts(rows)) / count,
        )

    def _check_matches(self, key: str, about: QuestionEvents) -> None:
        question = about.question
        cure = "Correct it. Text must match exactly, in letter case too"
        for part, selection in (("where", question.own), ("among.where", question.qualifying)):
            if not len(self.selections[selection].baskets):
                of_table = f" of {selection.table!r}" if selection.table else ""
                problem = f"no event{of_table} before `as_of` meets {selection.where!r}"
                raise bad_input(f"{key}.{part}", problem, cure)
        if not len(about.asked_at(self.as_of).users):
            problem = "no user has a matching event so shortly before `as_of`"
            raise bad_input(f"{key}.among", problem, "Lengthen its `within`, or move `as_of`")

    def _check_answers(self, key: str, question: UserQuestion, found: list[CutOff]) -> None:
        if (latest := found[0]).users < _FEWEST_USERS:
            problem = (
                f"the latest moment whose answers are known is "
                f"{shown_date(latest.as_of, self.source.timezone)}, and only {latest.users} users "
                "can be asked then"
            )
            raise bad_input(key, problem, "Give a longer log, shorten `within`, or widen `among`")
        rows = sum(each.users for each in found)
        hits = round(sum(each.users * each.share_with_events for each in found))
        if hits < _FEWEST_ANSWERS:
            problem = f"only {hits} of {rows:,} earlier cases had a matching event in their horizon"
            raise bad_input(key, problem, "Widen `where`, or lengthen `within`")
        if question.binary and rows - hits < _FEWEST_ANSWERS:
            problem = f"{hits:,} of {rows:,} earlier cases had a matching event in their horizon"
            cure = "Narrow `where` or shorten `within`, and check that the log has inactive users"
            raise bad_input(key, problem, cure)
        if not any(each.base_rate for each in found):
            raise bad_input(f"{key}.of", "every earlier sum is 0", "Name another column")

    def _why_not_at(self, name: str, date: int, about: QuestionEvents) -> str | None:
        """Say why a question cannot be back-tested at a date, or return None if it can."""
        if date - about.horizon - self.start < about.horizon / 4:
            needed = duration((self.as_of - date + 1.25 * about.horizon) / SECOND)
            covered = duration((self.as_of - self.start) / SECOND)
            return f"the log is too short: it covers {covered}, and that takes {needed}"
        day = shown_date(datetime_at(date), self.source.timezone)
        try:
            self.plan(name, about.question, date)
        except InputError:
            return f"too few answers were known before {day} to learn from"
        answers = about.answers(about.asked_at(date))
        if len(answers) < _FEWEST_USERS or not np.ptp(answers):
            return f"after {day}, too few users differ in what they did"
        return None


def _sampled(rows: Rows, most: int) -> Rows:
    """Take at most so many rows. Questions tend to take the same, which are described once."""
    return rows.take(np.sort(np.argsort(uniform(rows.users, rows.moments))[:most]))
