"""How new files differ from those that a model was trained on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from seqtab.ads.activity import IDLE, activity_of
from seqtab.data.arrays import Arrays, Table
from seqtab.schemas.features import MISSING, RESERVED, UNKNOWN, TableLayout

_MORE = 0.1  # of the rows
_SHIFT = 0.5  # in standard deviations of the training values' logarithms
_TIMES = 1.5
_FEWEST_USERS = 30  # fewer differ from the average by chance


class Drift(NamedTuple):
    table: str
    column: str
    measure: str  # absent, missing, unseen, shift or history
    training: float
    now: float
    warning: str | None


def drift_of(
    arrays: Arrays, absent: Mapping[str, Sequence[str]], activity: Mapping[str, float]
) -> list[Drift]:
    """`absent` has the features that each of `events` and `users` lacks."""
    tables = {
        "events": (arrays.layout.events, arrays.events),
        "users": (arrays.layout.static, arrays.static),
    }
    found = [
        Drift(
            name,
            column,
            "absent",
            0,
            1,
            f"`{name}` has no column {column!r}: it counts as missing.",
        )
        for name, columns in absent.items()
        for column in columns
    ]
    for name, (layout, table) in tables.items():
        for column, measure, training, now, words in _measures(layout, table):
            feature = column.rpartition("[")[0] or column
            if column in absent[name] or feature in absent[name]:
                continue
            moved = abs(now) > _SHIFT if measure == "shift" else now > training + _MORE
            matters = moved and (arrays.users >= _FEWEST_USERS or measure == "unseen")
            warning = f"{column!r} of `{name}`: {words}." if matters else None
            found.append(Drift(name, column, measure, training, now, warning))
    return [*found, *_history(arrays, activity)]


def _history(arrays: Arrays, training: Mapping[str, float]) -> Iterator[Drift]:
    for name, now in activity_of(arrays).items():
        then, warning = training[name], None
        moved = now > then + _MORE if name == IDLE else max(now, then) > _TIMES * min(now, then)
        if moved and arrays.users >= _FEWEST_USERS:
            warning = (
                f"Histories differ from training's ({name}: {now:.3g}, against {then:.3g}), so "
                "probes and bot flags may be far off. Give as long a period as in training, "
                "up to `as_of`."
            )
        yield Drift("events", name, "history", then, now, warning)


def _measures(layout: TableLayout, table: Table) -> Iterator[tuple[str, str, float, float, str]]:
    def share(name: str, what: str, then: float, now: float) -> tuple[str, str, float, float, str]:
        return (
            name,
            what,
            then,
            now,
            f"{now:.0%} of its values are {what}, against {then:.0%} in training",
        )

    for i, column in enumerate(layout.symbolic):
        codes = table.codes[:, i]
        yield share(column.name, "missing", column.missing_share, float(np.mean(codes == MISSING)))
        values, counts = np.unique(codes[codes != MISSING], return_counts=True)
        if i in table.bags:
            values, offsets = table.bags[i].take(values[values >= RESERVED].astype(np.int64))
            counts = counts.repeat(np.diff(offsets))
        if counts.sum():
            unseen = float(np.average(values == UNKNOWN, weights=counts))
            yield share(column.name, "unseen", column.unknown_share, unseen)
    for i, number in enumerate(layout.numeric):
        known = table.numbers[:, i][~np.isnan(table.numbers[:, i])]
        if not number.of_vector or number.name.endswith("[0]"):
            yield share(
                number.name, "missing", number.missing_share, 1 - len(known) / len(table.numbers)
            )
        if len(known):
            shift = float(known.mean(dtype=np.float64))
            way = "higher" if shift > 0 else "lower"
            yield (
                number.name,
                "shift",
                0,
                shift,
                f"values are {abs(shift):.1f} standard deviations {way} than in training",
            )
