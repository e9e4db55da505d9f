"""The backtest stage: scores predictions that were made at earlier dates on what then happened."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import rankdata

from seqtab.data.encode.arrays import Arrays, Rows
from seqtab.data.outputs import write_columns
from seqtab.data.scans import read
from seqtab.evaluate.folds import auc_of
from seqtab.evaluate.intervals import Floats, difference, estimate, measure
from seqtab.evaluate.units import exact_duration
from seqtab.predict.features import ALL, OWN, question_features
from seqtab.predict.questions.cut_offs import QuestionEvents
from seqtab.predict.questions.plan import selections_in
from seqtab.predict.questions.wording import clause_of
from seqtab.schemas.project.sources import moment_of
from seqtab.schemas.results.estimates import Measured
from seqtab.schemas.results.questions import (
    BACKTEST_RESULTS,
    BACKTESTS,
    PLAN,
    PREDICTIONS,
    BacktestResult,
    BacktestResults,
    QuestionPlan,
    RankingResult,
)
from seqtab.train.rng import uniform

_TOP_SHARES = np.arange(51) / 50
_ROWS_AT_ONCE = 20_000


def score_backtests(
    arrays: Path,
    plan_folder: Path,
    predicted: Mapping[datetime, Path],
    id_column: str,
    most_users: int,
    out: Path,
) -> None:
    """Write each earlier prediction beside what came true, and the figures of each back-test.

    `predicted` has the predict stage's folder for each date. The figures come from a sample of at
    most `most_users`.
    """
    plan, data = QuestionPlan.read(plan_folder / PLAN), Arrays.open(arrays)
    questions = {name: planned.question for name, planned in plan.questions.items()}
    results: dict[str, list[BacktestResult]] = {name: [] for name in questions}
    tables = []
    for date, folder in predicted.items():
        table, moment = read(folder / PREDICTIONS), moment_of(date)
        selections = selections_in(plan_folder, questions, table)
        rows = Rows(np.arange(len(table)), np.full(len(table), moment))
        columns = {id_column: table["original"], "as_of": pl.repeat(date, len(table), eager=True)}
        for name in (name for name in questions if f"predicted_{name}" in table):
            about = QuestionEvents(questions[name], selections, data.clock.lookback, plan.slack)
            ours, answers = table[f"predicted_{name}"], about.answers(rows)
            columns[ours.name] = ours
            columns[f"actual_{name}"] = pl.Series(answers).set(ours.is_null(), None)
            asked = np.flatnonzero(ours.is_not_null())
            some = np.sort(asked[np.argsort(uniform(asked))[:most_users]])
            rules = dict(_rules(about, data, rows.take(some), moment - plan.start))
            scores = [table[key].to_numpy()[some] for key in (ours.name, f"trees_{name}")]
            results[name].append(_result(date, about, scores, rules, answers[some]))
        tables.append(pl.DataFrame(columns))
    # Ids may be whole numbers at one date, and text at a later one.
    every = pl.concat(tables, how="diagonal_relaxed").to_arrow()
    write_columns([dict(zip(every.column_names, every.columns, strict=True))], out / BACKTESTS)
    BacktestResults(questions=results).write(out / BACKTEST_RESULTS)


def _rules(
    about: QuestionEvents, arrays: Arrays, rows: Rows, length: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the simple rules that a data scientist would try, and each row's value under them."""
    parts = [
        question_features(about, arrays, some, length, np.zeros_like(some.moments))
        for some in (
            rows.take(slice(i, i + _ROWS_AT_ONCE)) for i in range(0, len(rows.users), _ROWS_AT_ONCE)
        )
    ]
    question = about.question
    lately = f"in the last {exact_duration(question.within.total_seconds())}"
    for events, where in ((OWN, clause_of(question.own)), (ALL, "")):
        titles = {
            "recency": f"the time since the last event{where}",
            "events": f"the number of events{where}",
            "visits": f"the number of visits with an event{where}"
            if where
            else "the number of visits",
            "events of the last period": f"the number of events{where} {lately}",
            "total amount": f"the total {question.of}{where}",
            "amount of the last period": f"the total {question.of}{where} {lately}",
        }
        for name, title in titles.items():
            if (events, name) in parts[0]:
                values = np.concatenate([part[events, name] for part in parts])
                yield title, np.nan_to_num(values, nan=np.inf)  # never is longest ago


def _result(
    date: datetime,
    about: QuestionEvents,
    scores: list[np.ndarray],
    rules: Mapping[str, np.ndarray],
    y: np.ndarray,
) -> BacktestResult:
    binary, (ours, trees) = about.question.binary, scores
    # The rule is chosen with hindsight, so that it is the strongest rival. The covariance of the
    # ranks orders the rules as either metric does.
    ranks, target = {title: rankdata(x) for title, x in rules.items()}, _centred_ranks(y)
    strengths = {title: target @ each for title, each in ranks.items()}
    name = max(strengths, key=lambda title: abs(strengths[title]))
    every = ours, trees, ranks[name] * (1 if strengths[name] >= 0 else -1)
    measured = [auc_of(each, y) if binary else _rank_correlation(each, y) for each in every]
    blend, alone, rule = (_ranking(*pair, y) for pair in zip(measured, every, strict=True))
    tenths = np.array_split(np.argsort(ours, kind="stable"), 10)
    return BacktestResult(
        as_of=date,
        users=len(y),
        metric="AUC" if binary else "rank correlation",
        predicted=ours.mean(),
        actual=y.mean(),
        blend=blend,
        trees=alone,
        rule=rule,
        rule_name=name,
        minus_trees=difference(measured[0], measured[1]),
        minus_rule=difference(measured[0], measured[2]),
        calibration=[(ours[some].mean(), y[some].mean()) for some in tenths],
    )


def _ranking(measured: Measured, scores: np.ndarray, y: np.ndarray) -> RankingResult:
    """Add the gains curve, on which users with equal scores are taken in a random order."""
    if y.sum() < 0:  # as with refunds, whose top is the most negative
        scores, y = -scores, -y
    if y.sum() == 0:
        return RankingResult(score=estimate(measured), top_tenth=None, gains=[])
    groups = np.unique(-scores, return_inverse=True)[1]
    users, held = (np.append(0, np.bincount(groups, each).cumsum()) for each in (None, y))
    gains = np.interp(_TOP_SHARES, users / len(y), held / y.sum())
    curve = list(zip(_TOP_SHARES.tolist(), gains.tolist(), strict=True))
    return RankingResult(score=estimate(measured), top_tenth=dict(curve)[0.1], gains=curve)


def _rank_correlation(scores: np.ndarray, y: np.ndarray) -> Measured:
    """Return Spearman's correlation, as it is on average if equal scores are ordered at random.

    Otherwise a rule with few distinct values would gain from its ties, where most amounts are 0.
    """
    ours, theirs, untied = _centred_ranks(scores), _centred_ranks(y), (len(y) ** 2 - 1) / 12

    def correlation(weights: Floats) -> float:
        spreads = np.sqrt(untied * weights.sum() * (weights @ theirs**2))
        return float(weights @ (ours * theirs) / max(spreads, 1e-12))

    return measure(correlation, len(y))


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    return rankdata(values) - (len(values) + 1) / 2
