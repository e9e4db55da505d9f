"""A row's own history: the count, recency and rhythm of the events that a question is about."""

from dataclasses import replace

import numpy as np

from seqtab.ads.features.histories import Floats, HistoryWindow
from seqtab.data.encode.arrays import Arrays, Rows
from seqtab.predict.questions.matches import MatchingEvents
from seqtab.schemas.features import SECOND

# A pause of this share of the horizon, or of this many seconds, starts a new visit. Otherwise the
# clicks of one session would pass for a rhythm.
_SHORT_PAUSE, _LONG_PAUSE = 1 / 32, 6 * 3600
_MEMORIES = (0.25, 1, 3, 9)  # in horizons: how quickly each of the recent rates forgets


def own_history(
    arrays: Arrays, matches: MatchingEvents, rows: Rows, horizon: int, covered: np.ndarray
) -> dict[str, Floats]:
    """Return the features by name, with durations in seconds.

    `covered` is the length of log that lies before each row, in microseconds. Rates are divided by
    it, so that they mean the same at an early cut-off as they do today.
    """
    lookback = arrays.clock.lookback or 2**61
    starts, ends = matches.between(rows.users, rows.moments - lookback, rows.moments)
    if not len(matches.baskets):
        matches = replace(matches, baskets=np.zeros(1, matches.baskets.dtype))
    timeline = replace(arrays, times=matches.baskets["time"])
    past = HistoryWindow(timeline, rows.users, rows.moments, starts, ends, starts)
    events, amounts = (matches.baskets[name][past.events] for name in ("events", "amount"))
    period, periods = horizon / SECOND, np.maximum(covered / horizon, _SHORT_PAUSE)

    opens = ~(past.gaps < min(_SHORT_PAUSE * period, _LONG_PAUSE))  # the first event of each visit
    gaps = np.where(opens, past.gaps, np.nan)
    visits, recency, tenure = past.sum(opens), past.at(past.ages, -1), past.at(past.ages, 0)
    some, log_gap = np.where(visits > 0, visits, np.nan), past.mean(np.log(gaps))
    totals = opens.cumsum()
    later = totals[np.arange(len(opens)) + past.from_end] - totals  # visits after this one
    period_of = past.ages // period
    in_new_period = np.isnan(past.gaps) | (period_of != np.roll(period_of, 1))
    features = {
        "recency": recency,
        "second recency": past.reduce(np.fmin, np.where(later >= 1, past.ages, np.nan)),
        "third recency": past.reduce(np.fmin, np.where(later >= 2, past.ages, np.nan)),
        "overdue": recency / past.mean(gaps),
        "tenure": tenure,
        "mean gap": past.mean(gaps),
        "typical gap": np.exp(log_gap),
        "irregularity": past.std(np.log(gaps), log_gap),
        "longest gap": past.reduce(np.fmax, gaps),
        "last gap": past.known_at(gaps[:, None], -1)[:, 0],
        "visits": visits,
        "events": past.sum(events),
        "rate": visits / periods,
        "rate since the first": visits / (tenure / period + _MEMORIES[0]),
        "share of periods": past.sum(in_new_period) / (tenure // period + 1),
        "events of the last period": past.sum(events * (period_of == 0)),
        "visits of the last period": past.sum(opens * (period_of == 0)),
        "events per visit": past.sum(events) / some,
        "total amount": past.sum(amounts),
        "amount": past.sum(amounts) / periods,
        "amount of the last period": past.sum(amounts * (period_of == 0)),
        "amount per visit": past.sum(amounts) / some,
    }
    weights = past.decay([period * memory for memory in _MEMORIES])
    for memory, weight in zip(_MEMORIES, weights.T, strict=True):
        exposure = -memory * np.expm1(-periods / memory)
        for name, values in (("rate", opens), ("events", events), ("amount", amounts)):
            features[f"recent {name} {memory}"] = past.sum(weight * values) / exposure
    return {name: values.astype(np.float32) for name, values in features.items()}
