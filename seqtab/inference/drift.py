"""Measures drift: how new files differ from those that a model was trained on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from seqtab.ads.features.activity import IDLE, activity_of
from seqtab.ads.features.histories import Floats, HistoryWindow
from seqtab.data.encode.arrays import Arrays, EncodedTable
from seqtab.data.ragged import Ints
from seqtab.schemas.features import MISSING, RESERVED, TableLayout

# A column or a history is warned of if it changes by more than these.
_MAX_RISE = 0.1  # in the share of missing or unseen values, or of idle users
_MAX_SHIFT = 0.5  # in standard deviations of the training values' logarithms
_MAX_RATIO = 1.5
_FEWEST_USERS = 30  # fewer differ from the average by chance


class Drift(NamedTuple):
    table: str
    column: str
    measure: str  # absent, missing, unseen, shift or history
    training: float
    now: float
    warning: str | None


def drift_of(
    arrays: Arrays,
    absent: Mapping[str, Sequence[str]],
    activity: Mapping[str, float],
    brief: bool = False,
) -> list[Drift]:
    """Compare each column, and the users' activity, with training's.

    `absent` has the features that `events` and `users` lack. `brief` skips what cannot warn.
    """
    unseen_only = brief and arrays.users < _FEWEST_USERS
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
    for name, table in tables.items():
        for column, measure, training, now in (
            _measures(*table, unseen_only) if len(table[2]) else ()
        ):
            if not {column, column.rpartition("[")[0]} & set(absent[name]):
                words = _change(measure, training, now)
                matters = words and (arrays.users >= _FEWEST_USERS or measure == "unseen")
                warning = f"{column!r} of `{name}`: {words} in training." if matters else None
                found.append(Drift(name, column, measure, training, now, warning))
    return found if unseen_only else [*found, *_history(arrays, activity)]


def _history(arrays: Arrays, training: Mapping[str, float]) -> Iterator[Drift]:
    for name, now in activity_of(arrays).items():
        then, warning = training[name], None
        low, high = sorted((now, then))
        moved = now > then + _MAX_RISE if name == IDLE else high > _MAX_RATIO * low
        if moved and arrays.users >= _FEWEST_USERS:
            warning = (
                f"Histories differ from training's ({name}: {now:.3g}, against {then:.3g}), so "
                "predictions and bot flags may be far off. Give as long a period as in "
                "training, up to `as_of`."
            )
        yield Drift("events", name, "history", then, now, warning)


def _change(measure: str, training: float, now: float) -> str | None:
    if measure != "shift":
        words = f"{now:.0%} of its values are {measure}, against {training:.0%}"
        return words if now > training + _MAX_RISE else None
    words = f"values are {abs(now):.1f} standard deviations {'higher' if now > 0 else 'lower'} than"
    return words if abs(now) > _MAX_SHIFT else None


def _measures(
    layout: TableLayout, table: EncodedTable, indices: Ints, numbers: Floats, unseen_only: bool
) -> Iterator[tuple[str, str, float, float]]:
    """Yield a column, a measure, and its figures in training and now."""
    for i, column in enumerate(layout.symbolic):
        codes = table.codes[indices, i]
        if not unseen_only:
            yield column.name, "missing", column.missing_share, float(np.mean(codes == MISSING))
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
            yield number.name, "missing", number.missing_share, float(missing.mean())
        if not missing.all():
            yield number.name, "shift", 0, float(scaled[~missing].mean(dtype=np.float64))
