"""Warns of logs from which a question can be learned, but probably not well."""

from collections.abc import Iterator

import numpy as np

from seqtab.evaluate.units import duration, percent
from seqtab.predict.questions.matches import MatchingEvents
from seqtab.schemas.features import SECOND
from seqtab.schemas.project.sources import shown_date
from seqtab.schemas.results.questions import PlannedQuestion

# A base rate has jumped if its odds differ by this factor, and by this many standard errors.
# Seasons and growing histories mostly move them by less than a factor of 2.
_ODDS_RATIO, _STANDARD_ERRORS = 2.5, 4
_LEAST_RATIO = 1.2  # of the rates themselves, because near 100% odds change easily


def jump_warning(
    name: str, planned: PlannedQuestion, events: MatchingEvents, as_of: int, timezone: str
) -> Iterator[str]:
    """Warn if the share of users with a matching event differs widely between the cut-offs.

    `events` are all the events of the log, from which the likely cause is told.
    """
    cut_offs = planned.cut_offs
    users = np.array([each.users for each in cut_offs])
    hits = users * [each.share_with_events for each in cut_offs] + 0.5
    misses = users + 1 - hits
    log_odds, variances = np.log(hits / misses), 1 / hits + 1 / misses
    rises = log_odds[:, None] - log_odds
    rises *= rises > _STANDARD_ERRORS * np.sqrt(variances[:, None] + variances)
    rates = hits / (users + 1)
    rises *= rates[:, None] > _LEAST_RATIO * rates
    if rises.max() < np.log(_ODDS_RATIO):
        return
    high, low = (cut_offs[i] for i in np.unravel_index(rises.argmax(), rises.shape))
    times = events.baskets["time"]
    silence = as_of - times[events.users["end"].to_numpy() - 1].min()
    if 2 * silence < as_of - times[events.users["start"].to_numpy()].min():
        cause = (
            f"Every user has an event in the last {duration(silence / SECOND)}, so the log is "
            "probably an export of only the recently active users. Then those who left are "
            "missing, and the predictions are far too hopeful. Export all users."
        )
    elif not planned.question.among.within and len(rates) > 3 and _falls_steadily(rates):
        return  # users who have left pile up among those who are asked, which is no fault
    else:
        cause = (
            "The likely causes are an export of only the recently active users, a gap in the log, "
            "a change in what is logged, and a strong season. Check the log around these dates, "
            "and trust the back-test over the predicted totals."
        )
    first, second = (
        f"{percent(each.share_with_events)} after {shown_date(each.as_of, timezone)}"
        for each in sorted((high, low), key=lambda each: each.as_of)
    )
    yield (
        f"The base rate of `{name}` jumps between cut-offs: the share of users with a matching "
        f"event is {first}, and {second}. {cause}"
    )


def _falls_steadily(rates: np.ndarray) -> bool:
    """Tell whether rates, the latest first, lie near a falling line."""
    return bool(np.corrcoef(np.arange(len(rates)), rates)[0, 1] > 0.95)


def short_history_warning(name: str, history: int, horizon: int) -> Iterator[str]:
    """Warn if even the latest cut-off has much less log before it than the horizon is long."""
    if history < horizon / 2:
        yield (
            f"`{name}` is learned from histories of only {duration(history / SECOND)}, because its "
            "horizon takes up most of the log. Today's histories are longer, so its predictions "
            "may be far off. Give a longer log, or shorten `within`."
        )
