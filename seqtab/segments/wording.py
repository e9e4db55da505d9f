"""The few words with which a segment's name says that an aggregate is high or low."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seqtab.ads.features.aggregates import (
    TIME_OF_DAY,
    Aggregates,
    ColumnAggregate,
    TableAggregate,
    value_names,
)
from seqtab.data.encode.arrays import Arrays
from seqtab.schemas.features import Symbolic

_LONGEST_VALUE = 40
_MISSING, _OTHER, _ = value_names([])


class Wording(NamedTuple):
    """What a name says of users with a high value of an aggregate, and of those with a low one."""

    topic: str  # a name has one trait of each topic
    high: str
    low: str = ""  # empty if a low value is not worth saying
    is_share: bool = False  # of the events or users that have some value

    @property
    def is_about_a_column(self) -> bool:
        return self.topic.startswith("column ")


_TIMING = {
    "events": Wording("amount", "many events", "few events"),
    "active days": Wording("amount", "many active days", "few active days"),
    "events per active day": Wording("amount", "many events a day", "few events a day"),
    "seconds since the last event": Wording("recency", "long inactive", "recently active"),
    "seconds since the first event": Wording("tenure", "started early", "started recently"),
    "typical gap in seconds": Wording("gaps", "long gaps", "short gaps"),
    "irregularity of gaps": Wording("gaps", "irregular gaps", "regular gaps"),
}


def wordings_of(table: Aggregates, arrays: Arrays) -> Iterator[Wording | None]:
    """Yield the wording of each column of a `feature_table`, or None if it makes no plain name."""
    numbers = dict(_of_numbers(table, arrays))
    for name in table.names:
        if isinstance(name, TableAggregate):
            own = _TIMING.get(name.overall)
            where = f" in {name.table}"
            yield own and Wording(own.topic + where, own.high + where, own.low + where)
        elif name in numbers or isinstance(name, ColumnAggregate):
            yield numbers.get(name)
        elif match := re.fullmatch(TIME_OF_DAY + r"(?:from (\d+) to (\d+) UTC|at weekends)", name):
            when = f"{match[1]}:00-{match[2]}:00 UTC" if match[1] else "weekends"
            yield Wording("hours", f"often at {when}", is_share=True)
        else:
            yield _TIMING.get(name) or _of_value(name, arrays)


def _of_numbers(table: Aggregates, arrays: Arrays) -> Iterator[tuple[str, Wording]]:
    """Yield the name of the one aggregate that stands for each numeric column, and its wording."""
    layout, columns = arrays.layout, dict(zip(table.names, table.values.T, strict=True))
    parts = (layout.events, arrays.events, "typical "), (layout.static, arrays.static, "")
    for part, encoded, start in parts:
        for i, number in enumerate(part.numeric):
            name, topic = number.name, f"column {number.name}"
            zeros = columns.get(of_zeros := f"share of zeros in {name}", np.zeros(0))
            if number.of_vector:
                continue
            if i in encoded.dates:  # its aggregates are ages
                yield start + name, Wording(topic, f"early {name}", f"late {name}")
            elif number.is_flag and not start:
                yield name, Wording(topic, f"{name} = 1", f"{name} = 0", is_share=True)
            elif start and (number.is_flag or (zeros > 0.5).sum() > (zeros <= 0.5).sum()):
                some = f"{name} = 1" if number.is_flag else f"{name} other than 0"
                yield of_zeros, Wording(topic, f"rarely {some}", f"often {some}", is_share=True)
            else:
                yield start + name, Wording(topic, f"high {name}", f"low {name}")


def _of_value(name: str, arrays: Arrays) -> Wording | None:
    """Word the share of events that have some value, or an attribute's value."""
    events, static = arrays.layout.events.symbolic, arrays.layout.static.symbolic
    merged = any(column.tables for column in events)
    for column in events:
        start = f"share of {column.name} {'with' if column.kind == 'text' else '='} "
        if name.startswith(start) and not column.tables:
            value = name.removeprefix(start)
            # In a merged log, an empty cell mostly means an event of another table.
            if value == _OTHER or (merged and value == _MISSING):
                return None
            return Wording(f"column {column.name}", f"often {_words(column, value)}", "", True)
    for column in static:
        if (value := name.removeprefix(f"{column.name} = ")) not in (name, _OTHER):
            return Wording(f"column {column.name}", _words(column, value), is_share=True)
    return None


def _words(column: Symbolic, value: str) -> str:
    if value == _MISSING:
        return f"{column.name} missing"
    value = " ".join(value.split())
    value = value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}…"
    return f"{value!r} in {column.name}" if column.kind == "text" else f"{column.name} = {value}"
