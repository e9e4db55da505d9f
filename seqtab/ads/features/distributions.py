"""Measures at which hours users act and how widely their numbers vary, for drift to compare.

Every user counts once, so that a few very active ones cannot move the figures.
"""

from collections.abc import Iterator

import numpy as np

from seqtab.ads.features.aggregates import unscaled
from seqtab.ads.features.histories import Floats, HistoryWindow, in_chunks
from seqtab.data.encode.arrays import Arrays
from seqtab.schemas.features import DAY, MAIN, RESERVED, TableLayout
from seqtab.schemas.model_folder import Distributions

HOURS = 24
FEWEST_USERS = 30  # fewer differ from the average by chance
_SAMPLED_USERS = 20_000


def distributions_of(arrays: Arrays) -> Distributions:
    """Measure the training users, or an evenly spread sample of them."""
    users = np.arange(0, arrays.users, -(-arrays.users // _SAMPLED_USERS))
    windows = (HistoryWindow.final(arrays, some) for some in in_chunks(arrays, users))
    hours, latest, attributes = zip(
        *((hour_shares(w), latest_numbers(w), w.static_numbers) for w in windows),
        strict=True,
    )
    shares = {name: np.concatenate([part[name] for part in hours]) for name in hours[0]}
    tables = {
        "events": (arrays.layout.events, np.concatenate(latest)),
        "users": (arrays.layout.static, np.concatenate(attributes)),
    }
    return Distributions(
        hours={
            name: own.mean(0, np.float64).tolist()
            for name, own in shares.items()
            if len(own) >= FEWEST_USERS
        },
        spreads={
            name: {
                feature: spreads_of(values)
                for feature, values in features_in(*table)
                if len(values) >= FEWEST_USERS
            }
            for name, table in tables.items()
        },
    )


def hour_shares(past: HistoryWindow) -> dict[str, Floats]:
    """Return the share of each user's events in each hour of the day, in UTC, by event table.

    Each is [users with events in that table, hours].
    """
    cells = past.owners * HOURS + past.times % DAY // (DAY // HOURS)
    tables = {name: cells[own] for name, own in events_by_table(past).items()} or {MAIN: cells}
    shares = {}
    for name, own in tables.items():
        counts = np.bincount(own, minlength=len(past.users) * HOURS).reshape(-1, HOURS)
        counts = counts[counts.any(1)]
        shares[name] = (counts / counts.sum(1, keepdims=True)).astype(np.float32)
    return shares


def events_by_table(past: HistoryWindow) -> dict[str, np.ndarray]:
    """Return a mask of the events of each table, if the log was merged from several."""
    for i, column in enumerate(past.arrays.layout.events.symbolic):
        if column.tables:
            codes = past.arrays.events.codes[past.events, i]
            return {name: codes == code for code, name in enumerate(column.tables, RESERVED)}
    return {}


def latest_numbers(past: HistoryWindow) -> Floats:
    """Return [users, numeric columns]: each user's latest value that is neither missing nor 0."""
    return past.known_at(_without_zeros(past.arrays.layout.events, past.numbers), -1)


def _without_zeros(layout: TableLayout, numbers: Floats) -> Floats:
    """Turn zeros into NaN, since a column such as a discount may hold little else."""
    zeros = [np.nan if c.of_vector else -c.mean / c.scale for c in layout.numeric]
    return np.where(np.isclose(numbers, zeros, 1e-6, 1e-6), np.float32(np.nan), numbers)


def features_in(
    layout: TableLayout, numbers: Floats, own_units: bool = True
) -> Iterator[tuple[str, Floats]]:
    """Yield each numeric, datetime and vector feature with its known values, [values, width].

    They stay standardised unless `own_units` is set, which also leaves out zeros. A vector stays
    its principal components.
    """
    numbers = _without_zeros(layout, numbers) if own_units else numbers
    columns: dict[str, list[int]] = {}
    for i, column in enumerate(layout.numeric):
        name = column.name.rpartition("[")[0] if column.of_vector else column.name
        columns.setdefault(name, []).append(i)
    for name, indices in columns.items():
        values, first = numbers[:, indices], layout.numeric[indices[0]]
        values = values[~np.isnan(values[:, 0])]
        if own_units and not first.of_vector:
            values = unscaled(values, [first])
        if len(values):
            yield name, values


def spreads_of(values: Floats) -> tuple[float, float]:
    """Return how wide the middle half of the values is, and how wide the middle 90% are."""
    lowest, low, high, highest = np.quantile(values.astype(np.float64), (0.05, 0.25, 0.75, 0.95), 0)
    half, most = np.sqrt(np.square([high - low, highest - lowest]).mean(1))
    return float(half), float(most)
