"""What `seqtab init` and `seqtab check` say about questions."""

from collections.abc import Iterator
from pathlib import Path

from seqtab.data import sql
from seqtab.data.tables import info_of
from seqtab.evaluate.units import number, percent
from seqtab.schemas.features import DAY, SECOND
from seqtab.schemas.project.sources import shown_date
from seqtab.schemas.results.questions import BACKTEST_PLAN, PLAN, BacktestPlan, QuestionPlan

_HOUR = 3600 * SECOND
_HORIZONS = {f"{n}d": n * DAY for n in (365, 180, 90, 60, 28, 14, 7, 3, 2, 1)}
_HORIZONS |= {f"{n}h": n * _HOUR for n in (12, 6, 3, 1)} | {"10m": _HOUR // 6, "1m": _HOUR // 60}
_HORIZONS_IN_A_LOG = 3  # one to learn from, one to back-test on, and one of history before those
# The longest horizon is suggested in which such a share of the users lapse.
_LAPSING, _LONGEST_USUAL = (0.05, 0.7), 90 * DAY


def suggested_question(events: Path) -> list[str]:
    """Return commented lines with a question on who lapses, whose horizon suits the log."""
    info = info_of(events)
    assert info.period
    end, length = info.period.last + 1, info.period.last - info.period.first
    fitting = {
        text: span for text, span in _HORIZONS.items() if _HORIZONS_IN_A_LOG * span <= length
    }
    shares = {}
    with sql.database() as db:
        for text, span in fitting.items():
            (shares[text],) = sql.one_row(
                db,
                f"""SELECT avg((last < {end - span})::INT) FROM (
                    SELECT max(time) AS last FROM {sql.table(events)} WHERE time < {end} GROUP BY id
                    HAVING bool_or(time BETWEEN {end - 4 * span} AND {end - span - 1}))""",
            )
    # A question needs users with either answer.
    useful = [text for text, share in shares.items() if share and share < 1]
    if not useful:
        return []
    low, high = _LAPSING
    good = [t for t in useful if low <= shares[t] <= high and fitting[t] <= _LONGEST_USUAL]
    best = good[0] if good else min(useful, key=lambda text: abs(shares[text] - (low + high) / 2))
    recent = f"{3 * int(best[:-1])}{best[-1]}"
    among = "" if info.clock and info.clock.lookback else f", among: {{within: {recent}}}"
    return [
        "",
        "# To get a ranked list with reasons, ask a question. This one asks who will have no event",
        f"# in the next {best}. Lately, that held for {percent(shares[best])} of active users.",
        "# questions:",
        f"#   lapses: {{ask: none, within: {best}{among}}}",
    ]


def question_lines(folder: Path) -> Iterator[str]:
    """Yield each question as a sentence, with its base rates and its back-tests."""
    plan, tests = QuestionPlan.read(folder / PLAN), BacktestPlan.read(folder / BACKTEST_PLAN)
    for name, planned in plan.questions.items():
        yield f"\n{name}: {planned.sentence}"
        show = percent if planned.question.binary else number
        dates = [shown_date(each.as_of, plan.timezone) for each in planned.cut_offs]
        width = max(map(len, dates))
        yield f"  {'Cut-off':{width}}  {'Users':>10}  Base rate"
        for date, each in zip(dates[::-1], planned.cut_offs[::-1], strict=True):
            yield f"  {date:{width}}  {each.users:10,}  {show(each.base_rate):>9}"
        if own := [
            shown_date(d, plan.timezone) for d, names in tests.dates.items() if name in names
        ]:
            yield f"  It will be back-tested at {', '.join(own)}."
        if why := tests.skipped.get(name):
            yield f"  It gets no {'earlier ' * bool(own)}back-test, because {why}."
    yield from (f"Warning: {warning}" for warning in plan.warnings)
