"""What the report says about the answers to questions, and about the predictions of labels."""

from collections.abc import Callable, Iterator

from seqtab.evaluate.units import number, percent
from seqtab.predict.results import PredictionRuns
from seqtab.report import plots
from seqtab.report.tables import INTERVALS, shown
from seqtab.schemas.project.questions import UserQuestion
from seqtab.schemas.project.sources import datetime_at, shown_date
from seqtab.schemas.results.ads import AdsMetrics
from seqtab.schemas.results.questions import (
    BacktestResult,
    PredictionSummary,
    QuestionMetrics,
    TopUser,
)
from seqtab.schemas.results.report import Figure, ReportSection, ReportTable

_FEW_USERS = 300
Show = Callable[[float], str]


def findings(metrics: AdsMetrics, runs: PredictionRuns) -> Iterator[str]:
    """Yield the paragraphs with which the report opens, one for each question."""
    for name, result in metrics.questions.items():
        assert runs.plan
        question, zone = runs.plan.questions[name].question, runs.plan.timezone
        today = shown_date(datetime_at(runs.plan.as_of), zone)
        sentences = [f"`{name}`: {result.sentence}", f"As of {today}, {_answer(question, result)}."]
        if result.backtests:
            sentences += _tested(question, result.backtests[0], zone)
            if result.no_backtest:
                sentences.append(f"There is no earlier back-test, because {result.no_backtest}.")
        else:
            why = f", because {result.no_backtest}" if result.no_backtest else ""
            sentences.append(f"This answer has not been back-tested{why}.")
        yield " ".join(sentences)


def sections(
    metrics: AdsMetrics, runs: PredictionRuns, gallery: plots.Gallery, mark: str
) -> Iterator[ReportSection]:
    """Yield a section for each question, and then for each label."""
    tops = runs.predicted.top_users if runs.predicted else {}
    for index, (name, result) in enumerate(metrics.questions.items()):
        assert runs.plan
        question, zone = runs.plan.questions[name].question, runs.plan.timezone
        show = percent if question.binary else number
        tables = [
            _backtests(question, result.backtests, zone, mark),
            _drivers(result),
            _top_users(tops[name], show),
        ]
        latest = result.backtests[:1]
        yield ReportSection(
            title=f"`{name}`: {result.sentence}",
            text=_training(result, show, zone),
            figures=[f for test in latest for f in _figures(question, test, index, gallery)],
            tables=[table for table in tables if table.rows],
        )
    for name, label in metrics.labels.items():
        if label.predictions:
            show = percent if label.metric == "AUC" else number
            tables = [_drivers(label.predictions), _top_users(tops[name], show)]
            yield ReportSection(
                title=f"`{name}`: the predictions of this label",
                tables=[table for table in tables if table.rows],
            )


def _answer(question: UserQuestion, result: QuestionMetrics) -> str:
    mean, users = result.mean or 0, f"{result.users:,} users"
    if question.binary:
        outcome = "have one" if question.ask == "any" else "have none"
        count = f"{mean * result.users:,.0f} of {users} ({percent(mean)})"
        return f"about {count} are expected to {outcome}"
    total = number(mean * result.users)
    total = f"about {total} such events" if question.ask == "count" else f"a total of about {total}"
    return f"{users} are expected to have {total}, or {number(mean)} each"


def _tested(question: UserQuestion, test: BacktestResult, zone: str) -> list[str]:
    """Say how the predictions did in a back-test, and how the best simple rule did."""
    show, ours, rule = percent if question.binary else number, test.blend, test.rule
    start = f"In a back-test at {shown_date(test.as_of, zone)}"
    score = f"{test.metric} {ours.score.value:.3f}"
    rival = f"The best simple rule, ranking by {test.rule_name},"
    if ours.top_tenth is None or rule.top_tenth is None:
        sentences = [
            f"{start}, the predictions reached {score}.",
            f"{rival} reached {rule.score.value:.3f}.",
        ]
    else:
        most = ""
        if question.binary and test.actual > 0.1:
            most = f", where no tenth could hold more than {percent(0.1 / test.actual)}"
        sentences = [
            f"{start}, the top tenth of the list held {percent(ours.top_tenth)} of "
            f"{_outcome(question)}{most} ({score}).",
            f"{rival} held {percent(rule.top_tenth)} ({test.metric} {rule.score.value:.3f}).",
        ]
    if test.minus_rule.low > 0:
        verdict = "Over the whole list, the predictions are clearly better than that rule."
    elif test.minus_rule.high < 0:
        verdict = "Over the whole list, that rule is clearly better than the predictions."
    else:
        verdict = "Over the whole list, the predictions are not clearly better than that rule."
    each = "" if question.binary else " for each user"
    level = (
        f"The back-test predicted {show(test.predicted)}{each}, and {show(test.actual)} came true."
    )
    few = f"It had only {test.users:,} users, so these figures are rough."
    return [*sentences, verdict, level, *([few] if test.users < _FEW_USERS else [])]


def _outcome(question: UserQuestion) -> str:
    return {
        "any": "the users who then had one",
        "none": "the users who then had none",
        "count": "the events that followed",
        "sum": "the total that followed",
    }[question.ask]


def _training(result: QuestionMetrics, show: Show, zone: str) -> str:
    used = result.cut_offs[: result.cut_offs_used]
    first, last = (shown_date(each.as_of, zone) for each in (used[-1], used[0]))
    if len(used) == 1:
        rate = show(used[0].base_rate)
        text = f"The answer was learned from what followed {last}, when the base rate was {rate}."
    else:
        low, high = (show(f(each.base_rate for each in used)) for f in (min, max))
        text = (
            f"The answer was learned from what followed {len(used)} earlier dates, from {first} to "
            f"{last}. Their base rates run from {low} to {high}."
        )
    if len(used) < len(result.cut_offs):
        text += " Still earlier dates made the predictions worse, and were left out."
    return text


def _figures(
    question: UserQuestion, test: BacktestResult, index: int, gallery: plots.Gallery
) -> list[Figure]:
    figures = []
    if test.blend.gains:
        rankings = {
            "predictions": test.blend,
            "trees alone": test.trees,
            "best simple rule": test.rule,
        }
        curves = {name: ranking.gains for name, ranking in rankings.items()}
        title, what = (
            "How much did the top of the list hold?",
            _outcome(question).replace("then ", ""),
        )
        figures += gallery.drawn(title, f"gains-{index}.png", plots.plot_gains, curves, what)
    title, file = "Did as much come true as was predicted?", f"calibration-{index}.png"
    return figures + gallery.drawn(
        title, file, plots.plot_calibration, test.calibration, question.binary
    )


def _backtests(
    question: UserQuestion, tests: list[BacktestResult], zone: str, mark: str
) -> ReportTable:
    metric = "AUC" if question.binary else "Rank correlation"
    return ReportTable(
        title=f"Would it have worked before?{mark}",
        note="A back-test repeats the whole run, pretraining included, on the events before an "
        "earlier date, and is scored on what then happened. It reads the users' attributes as they "
        f"stand today. The simple rule is the one that turned out best. {INTERVALS}",
        columns=["Date", "Ranked by", metric, "Lead of the predictions", "Held by the top tenth"],
        rows=[
            [
                shown_date(test.as_of, zone),
                who,
                shown(ranking.score),
                shown(lead, "+.3f"),
                "-" if ranking.top_tenth is None else f"{ranking.top_tenth:.1%}",
            ]
            for test in tests
            for who, ranking, lead in (
                ("the predictions", test.blend, None),
                ("the trees alone", test.trees, test.minus_trees),
                (test.rule_name, test.rule, test.minus_rule),
            )
        ],
    )


def _drivers(summary: PredictionSummary) -> ReportTable:
    return ReportTable(
        title="What drives the predictions?",
        note="The weight is a driver's share of all that moves the predictions, up or down. A "
        "driver is only given as a reason if it also improves the predictions for held-out users. "
        "These are patterns, and need not be causes.",
        columns=["Driver", "Weight", "First reason for", "An example that raises the prediction"],
        rows=[
            [
                each.topic,
                percent(each.share),
                f"{percent(each.first_reason)} of users",
                each.example or "-",
            ]
            for each in summary.drivers
        ],
    )


def _top_users(users: list[TopUser], show: Show) -> ReportTable:
    return ReportTable(
        title="Who is at the top of the list?",
        note="predictions.parquet has every user.",
        columns=["User", "Prediction", "Reasons"],
        rows=[[user.id, show(user.predicted), "\n".join(user.reasons)] for user in users],
        private_columns=3,
    )
