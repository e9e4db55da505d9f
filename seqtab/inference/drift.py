"""Measures drift: how new files differ from those that a model was trained on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from seqtab.ads.features.activity import IDLE, activity_of
from seqtab.ads.features.distributions import (
    FEWEST_USERS,
    HOURS,
    events_by_table,
    features_in,
    hour_shares,
    latest_numbers,
    spreads_of,
)
from seqtab.ads.features.histories import Floats, HistoryWindow
from seqtab.data.encode.arrays import Arrays, EncodedTable
from seqtab.data.ragged import Ints
from seqtab.schemas.features import (
    DAY,
    GAP,
    IN_ANY_TABLE,
    MISSING,
    RESERVED,
    Numeric,
    Symbolic,
    TableLayout,
)
from seqtab.schemas.model_folder import ModelFolder

# A column or a history is warned of if it changes by more than these.
_MAX_RISE = 0.1  # in the share of missing or unseen values, or of idle users
_MAX_SHIFT = 0.5  # in standard deviations of the training values' logarithms
_MAX_RATIO = 1.5
_STANDARD_ERRORS = 4.0  # by which a change must exceed chance
_MAX_MOVED_HOURS = 1  # daylight saving moves them by one
_MAX_MOVED_SHARE = 0.1  # of the events. Where all hours are alike, moving them changes nothing
# The share of the misfit that may remain after the move. A log of a few hours fits no move well.
_MAX_MISFIT = 0.6
# Standardised values with a variance of 1 have a middle half of at most this width.
_WIDEST_HALF = 8**0.5
# Principal components vary more on the vectors that they were fitted on than on new ones.
_OVERFIT = 4.0
_ALL = 0.999

_Measure = tuple[str, str, float, float]


class Drift(NamedTuple):
    table: str
    column: str
    measure: str  # absent, missing, unseen, shift, spread, hours or history
    training: float
    now: float
    warning: str | None


def drift_of(
    arrays: Arrays,
    absent: Mapping[str, Sequence[str]],
    trained: ModelFolder,
    brief: bool = False,
) -> list[Drift]:
    """Compare each column, and the users' hours and activity, with training's.

    `absent` has the features that `events` and `users` lack. `brief` skips what cannot warn.
    """
    unseen_only = brief and arrays.users < FEWEST_USERS
    # Where users have many rows each, about as many rows are measured as there are users.
    step = -(-arrays.users // (len(arrays.offsets) - 1))
    past = HistoryWindow.final(arrays, np.arange(0, arrays.users, step))
    tables = {
        "events": (arrays.layout.events, arrays.events, past.events, past.numbers),
        "users": (arrays.layout.static, arrays.static, past.users, past.static_numbers),
    }
    found = []
    for name, columns in absent.items():
        for column in columns:
            lack = f"`{name}` has no column {column!r}: it counts as missing."
            found.append(Drift(name, column, "absent", 0, 1, lack))
    by_table = events_by_table(past)
    for name, table in tables.items():
        for column, measure, training, now in (
            _measures(*table, by_table, unseen_only) if len(table[2]) else ()
        ):
            if not {column, column.rpartition("[")[0]} & set(absent[name]):
                words = _change(measure, training, now, arrays.users)
                matters = words and (arrays.users >= FEWEST_USERS or measure == "unseen")
                warning = f"{column!r} of `{name}`: {words} in training." if matters else None
                found.append(Drift(name, column, measure, training, now, warning))
    if unseen_only:
        return found
    found = _one_warning_for_each_number([*found, *_spreads(past, trained)])
    found += [*_hours(past, trained), *_table_sizes(past, by_table)]
    return [*found, *_history(arrays, trained)]


def _one_warning_for_each_number(found: list[Drift]) -> list[Drift]:
    """Join the warnings of a column's shift and spread, since another unit changes both."""
    warned = {each[:3]: i for i, each in enumerate(found) if each.warning}
    for (table, column, measure), i in warned.items():
        if measure == "spread" and (shift := warned.get((table, column, "shift"))) is not None:
            how = "more" if found[i].now > found[i].training else "less"
            warning = f"{found[shift].warning} They also vary far {how}."
            found[shift] = found[shift]._replace(warning=warning)
            found[i] = found[i]._replace(warning=None)
    return found


def _spreads(past: HistoryWindow, trained: ModelFolder) -> Iterator[Drift]:
    """Compare how widely each feature's values vary, taking each user's latest one.

    It warns if the middle half of one side's values is wider than the middle 90% of the other's,
    which chance and outliers cannot bring about.
    """
    stored, layout = trained.distributions, past.arrays.layout
    # A folder without stored spreads only tells the variance of all events' standardised values.
    events = latest_numbers(past) if stored else past.numbers
    tables = {"events": (layout.events, events), "users": (layout.static, past.static_numbers)}
    for name, (columns, numbers) in tables.items():
        scalars = {column.name for column in columns.numeric if not column.of_vector}
        for feature, values in features_in(columns, numbers, own_units=bool(stored)):
            before = stored.spreads[name].get(feature) if stored else (0.0, _WIDEST_HALF)
            if not before or (name, feature) == ("events", GAP):
                continue
            now, warning = spreads_of(values), None
            wider = now[0] > before[1]
            narrower = before[0] > now[1] * (1 if feature in scalars else _OVERFIT)
            if (wider or narrower) and min(len(values), len(past.users)) >= FEWEST_USERS:
                how = "more" if wider else "less"
                warning = f"{feature!r} of `{name}`: its values vary far {how} than in training."
            figures = (before[1], now[1]) if stored else (before[1], now[0])
            yield Drift(name, feature, "spread", *figures, warning)


def _hours(past: HistoryWindow, trained: ModelFolder) -> Iterator[Drift]:
    """Compare the daily rhythm of each event table, which shows a change of time zone."""
    usual = trained.distributions.hours if trained.distributions else {}
    for name, shares in hour_shares(past).items() if usual else ():
        if name in usual and len(shares):
            hours, warning = _moved_hours(shares, np.array(usual[name])), None
            time = trained.inputs.event_tables[name].time
            if abs(hours) > _MAX_MOVED_HOURS:
                warning = (
                    f"{time!r} of `{name}`: events happen about {abs(hours)} hours "
                    f"{'later' if hours > 0 else 'earlier'} in the day than in training. Check "
                    "that the times are in the same time zone."
                )
            elif shares.mean(0).max() > _ALL and max(usual[name]) < 0.5 < np.ptp(past.times) // DAY:
                warning = (
                    f"{time!r} of `{name}`: all events fall into one hour of the day, unlike in "
                    "training. Check that the times have not been cut to dates."
                )
            yield Drift(name, time, "hours", 0, hours, warning)


def _moved_hours(shares: Floats, usual: np.ndarray) -> int:
    """Return by how many hours the `usual` shares must move to fit the users', if that is clear."""
    mean, moves = shares.mean(0, np.float64), sorted(range(-11, HOURS - 11), key=abs)
    misfit = {hours: float(np.square(mean - np.roll(usual, hours)).sum()) for hours in moves}
    hours = min(moves, key=misfit.__getitem__)
    gains = shares @ (change := np.roll(usual, hours) - usual)  # how much better each user fits
    clear = (
        len(gains) >= FEWEST_USERS
        and gains.mean() > _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5
        and np.abs(change).sum() / 2 > _MAX_MOVED_SHARE
        and misfit[hours] < _MAX_MISFIT * misfit[0]
    )
    return hours if clear else 0


def _table_sizes(past: HistoryWindow, by_table: Mapping[str, np.ndarray]) -> Iterator[Drift]:
    """Compare each event table's size with that of the largest, which shows one that is cut."""
    usual = past.arrays.layout.events.table_shares
    counts = {name: int(own.sum()) for name, own in by_table.items() if own.any()}
    largest = max(counts, key=usual.__getitem__, default="")
    for name in filter(largest.__ne__, counts):
        then, now, warning = usual[name] / usual[largest], counts[name] / counts[largest], None
        # Users differ widely, so chance is measured over them and not over the events.
        excess = past.sum(by_table[name]) - then * past.sum(by_table[largest])
        clear = abs(excess.mean()) > _STANDARD_ERRORS * excess.std() / len(excess) ** 0.5
        if clear and max(now, then) > _MAX_RATIO * min(now, then):
            warning = (
                f"`{name}` has {now:.2g} events for each of `{largest}`, against {then:.2g} in "
                "training. Check that both tables are complete."
            )
        yield Drift(name, f"events for each of {largest}", "history", then, now, warning)


def _history(arrays: Arrays, trained: ModelFolder) -> Iterator[Drift]:
    for name, now in activity_of(arrays).items():
        then, warning = trained.activity[name], None
        low, high = sorted((now, then))
        moved = now > then + _MAX_RISE if name == IDLE else high > _MAX_RATIO * low
        if moved and arrays.users >= FEWEST_USERS:
            warning = (
                f"Histories differ from training's ({name}: {now:.3g}, against {then:.3g}), so "
                "predictions and bot flags may be far off. Give as long a period as in "
                "training, up to `as_of`."
            )
        yield Drift("events", name, "history", then, now, warning)


def _change(measure: str, training: float, now: float, users: int) -> str | None:
    if measure != "shift":
        words = f"{now:.0%} of its values are {measure}, against {training:.0%}"
        return words if now > training + _MAX_RISE else None
    words = f"values are {abs(now):.1f} standard deviations {'higher' if now > 0 else 'lower'} than"
    return words if abs(now) > max(_MAX_SHIFT, _STANDARD_ERRORS / users**0.5) else None


def _measures(
    layout: TableLayout,
    table: EncodedTable,
    indices: Ints,
    numbers: Floats,
    by_table: Mapping[str, np.ndarray],
    unseen_only: bool,
) -> Iterator[_Measure]:
    """Yield a column, a measure, and its figures in training and now."""

    def missing_in(column: Symbolic | Numeric, missing: np.ndarray) -> Iterator[_Measure]:
        """In a merged log, a column is only expected in the rows of its own table."""
        share = column.missing_share
        if own := layout.table_of(column):
            missing, share = missing[by_table[own[0]]], own[1]
        if len(missing) and not column.name.endswith(IN_ANY_TABLE):
            yield column.name, "missing", share, float(missing.mean())

    for i, column in enumerate(layout.symbolic):
        codes = table.codes[indices, i]
        if not unseen_only:
            yield from missing_in(column, codes == MISSING)
        values: np.ndarray = np.flatnonzero(counts := np.bincount(codes))
        counts = counts[values := values[values != MISSING]]
        if i in table.bags:
            values, offsets = table.bags[i].take(values[values >= RESERVED].astype(np.int64))
            counts = counts.repeat(np.diff(offsets))
        if counts.sum():
            unseen = float(column.is_unknown(values) @ counts / counts.sum())
            yield column.name, "unseen", column.unknown_share, unseen
    for i, number in enumerate(() if unseen_only else layout.numeric):
        missing = np.isnan(scaled := numbers[:, i])
        if not number.of_vector or number.name.endswith("[0]"):
            yield from missing_in(number, missing)
        if not missing.all():
            known = scaled[~missing].astype(np.float64)
            # A vector's components have a variance of 1 only on average.
            unit = max(1, known.std()) if number.of_vector else 1
            yield number.name, "shift", 0, float(known.mean() / unit)
