"""Aggregates of a history, such as counts, gaps and totals, made for any columns.

The default model reads them, and so do the baselines that the report compares it with.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seqtab.ads.features.histories import Floats, HistoryWindow
from seqtab.schemas.features import DAY, RESERVED, SECOND, UNKNOWN, Numeric, Symbolic

GAP_LIMITS = {"10 s": 10, "1 min": 60, "3 min": 180, "15 min": 900, "1 h": 3600, "1 day": 86_400}
TIME_OF_DAY = "share of events "  # how the names of hours and weekdays start
_STATIC_VALUES = 24  # more would let a column tell users apart one by one
_LARGEST_LOG = 60.0  # so that sums stay within float32

Named = Iterator[tuple[Sequence[str], np.ndarray]]


class ColumnAggregate(str):
    """The name of an aggregate of one column, such as "highest price", with its two parts."""

    template: str  # such as "highest {}"
    column: str


class TableAggregate(str):
    """The name of an aggregate of the events of one table, with its two parts."""

    overall: str  # the name of the same aggregate of all events
    table: str


class Aggregates(NamedTuple):
    names: list[str]
    values: Floats  # [rows, names]; NaN where a history is too short to say


def aggregate(past: HistoryWindow, horizons: Sequence[float]) -> Aggregates:
    """Compute counts, gaps and each column's statistics, for each row of `past`.

    `horizons`, in seconds, are how quickly the "recent" aggregates forget.
    """
    recent, spans = past.decay(horizons), [span_of(seconds) for seconds in horizons]
    parts = [*_timing(past, recent, spans), *_numbers(past, recent, spans), *_symbols(past)]
    if not past.format_1:
        parts += _observations(past, recent, spans, horizons[-1])
    parts += _tables(past, recent, spans)
    return _joined(parts, len(past.users))


def attributes(past: HistoryWindow, vocabularies: Sequence[list[str]] = ()) -> Aggregates:
    """Return each numeric attribute, and a one-hot of the others' commonest values or words."""
    layout, table, users = past.arrays.layout.static, past.arrays.static, past.users
    parts: list[tuple[Sequence[str], np.ndarray]] = [
        (
            [column.name for column in layout.numeric],
            unscaled(past.static_numbers, layout.numeric),
        ),
        (
            [f"{column.name} is missing" for column in layout.numeric],
            np.isnan(past.static_numbers),
        ),
    ]
    known = table.read(users)
    for index, column in enumerate(layout.symbolic):
        codes, owners = known[:, index], np.arange(len(users))
        if index in table.bags:
            codes, offsets = table.bags[index].take(codes.astype(np.int64))
            owners = owners.repeat(np.diff(offsets))
        kept = attribute_values(column)
        present = np.zeros((len(users), kept), np.float32)
        present[owners, np.where(codes < kept, codes, UNKNOWN)] = 1
        values = value_names(vocabularies[index])[:kept] if vocabularies else range(kept)
        parts.append(([f"{column.name} = {value}" for value in values], present))
    return _joined(parts, len(users))


def attribute_values(column: Symbolic) -> int:
    """Count the codes of an attribute that get a column of their own."""
    return min(column.size, RESERVED + _STATIC_VALUES)


def unscaled(scaled: Floats, columns: Sequence[Numeric]) -> Floats:
    """Turn standardised numbers back into the units of the user's file."""
    means, scales = np.array([(c.mean, c.scale) for c in columns], np.float32).reshape(-1, 2).T
    logs = (scaled * scales + means).clip(-_LARGEST_LOG, _LARGEST_LOG)
    return np.sign(logs) * np.expm1(np.abs(logs))


def value_names(vocabulary: Sequence[str]) -> list[str]:
    """Return the text of each code."""
    return ["(missing)", "(other)", "(masked)", *vocabulary]


def span_of(seconds: float) -> str:
    """Return how the names of the aggregates with this horizon end."""
    return f"of the last {duration(seconds)} or so"


def duration(seconds: float) -> str:
    unit, size = next(
        (unit, size)
        for unit, size in (("days", 86_400), ("h", 3600), ("min", 60), ("s", 1))
        if seconds >= 2 * size or size == 1
    )
    return f"{seconds / size:,.0f} {unit}" if seconds >= 1 else f"{seconds:.2g} s"


def _named(template: str, columns: Iterable[Numeric | Symbolic]) -> list[str]:
    names: list[str] = []
    for column in columns:
        names.append(name := ColumnAggregate(template.format(column.name)))
        name.template, name.column = template, column.name
    return names


def _joined(parts: Sequence[tuple[Sequence[str], np.ndarray]], users: int) -> Aggregates:
    values = [part.reshape(users, len(names)) for names, part in parts]
    names = [name for own, _ in parts for name in own]
    return Aggregates(names, np.concatenate(values, 1, dtype=np.float32))


def _timing(past: HistoryWindow, recent: Floats, spans: list[str]) -> Named:
    arrays, gaps = past.arrays, past.gaps
    new_day = np.isnan(gaps) | (past.times // DAY != arrays.times[past.events - 1] // DAY)
    counts = past.sum(np.stack([np.ones(len(gaps), bool), past.visits, new_day], 1))
    events, visits, days = np.where(counts > 0, counts, np.nan).T
    recency, tenure = past.at(past.ages, -1), past.at(past.ages, 0)
    yield ["events", "distinct times", "active days"], counts
    yield (
        ["events per active day", "events per time"],
        np.stack([events / days, events / visits], 1),
    )
    yield ["seconds from first to last event"], tenure - recency
    yield [f"events {span}" for span in spans], past.sum(recent)
    yield [f"active days {span}" for span in spans], past.sum(recent * new_day[:, None])

    logs = np.log(np.where(gaps > 0, gaps, np.nan))
    log_gap = past.mean(logs)
    # The last event's visit opens with the last gap.
    opening = np.maximum.accumulate(np.arange(len(gaps)) * past.visits)
    figures = {
        "typical gap in seconds": np.exp(log_gap),
        "irregularity of gaps": past.std(logs, log_gap),
        "shortest gap in seconds": np.exp(past.reduce(np.fmin, logs)),
        "longest gap in seconds": np.exp(past.reduce(np.fmax, logs)),
        "mean gap in seconds": (tenure - recency) / np.where(visits > 1, visits - 1, np.nan),
        "last gap in seconds": past.at(gaps[opening], -1),
    }
    if arrays.clock.as_of is not None:
        figures |= {
            "seconds since the last event": recency,
            "seconds since the first event": tenure,
            "share of days that are active": days / (1 + tenure / 86_400),
            "silence over the mean gap": recency / figures["mean gap in seconds"].clip(min=1e-6),
        }
    yield list(figures), np.stack(list(figures.values()), 1)
    short = past.sum((gaps[:, None] < list(GAP_LIMITS.values())) & (gaps[:, None] > 0))
    shares = short / np.where(visits > 1, visits - 1, np.nan)[:, None]
    yield [f"share of gaps under {limit}" for limit in GAP_LIMITS], shares
    quarter, weekend = past.times % DAY // (DAY // 6), (past.times // DAY + 3) % 7 >= 5
    names = [f"{TIME_OF_DAY}from {hour} to {hour + 4} UTC" for hour in range(0, 24, 4)]
    yield names, past.mean(quarter[:, None] == np.arange(6))
    yield [f"{TIME_OF_DAY}at weekends"], past.mean(weekend)


def _tables(past: HistoryWindow, recent: Floats, spans: list[str]) -> Named:
    """Repeat the main counts and gaps for each table, if the log was merged from several."""
    for index, column in enumerate(past.arrays.layout.events.symbolic):
        if not column.tables:
            continue
        codes, back = past.arrays.events.codes[past.events, index], past.back[:, index]
        own = codes[:, None] == RESERVED + np.arange(len(column.tables))  # [events, tables]
        before = past.arrays.times[past.events - back]  # the table's previous event
        gaps = _only(back > 0, (past.times - before) / SECOND)[:, None]
        new_day = ((back == 0) | (past.times // DAY != before // DAY))[:, None]
        visits, ages = past.sum(own & (gaps != 0)), _only(own, past.ages[:, None])
        recency, tenure = past.reduce(np.fmin, ages), past.reduce(np.fmax, ages)
        logs = np.log(_only(own & (gaps > 0), gaps))
        figures = {
            "events": past.sum(own),
            "active days": past.sum(own & new_day),
            "seconds since the last event": recency,
            "seconds since the first event": tenure,
            "mean gap in seconds": (tenure - recency) / _only(visits > 1, visits - 1),
            "typical gap in seconds": np.exp(past.mean(logs)),
        }
        figures |= {f"events {s}": past.sum(own * recent[:, [i]]) for i, s in enumerate(spans)}
        for overall, figure in figures.items():
            names = [TableAggregate(f"{overall} in the table {table}") for table in column.tables]
            for name, table in zip(names, column.tables, strict=True):
                name.overall, name.table = overall, table
            yield names, figure


def _numbers(past: HistoryWindow, recent: Floats, spans: list[str]) -> Named:
    every = past.arrays.layout.events.numeric[:-1]  # the last is the gap
    numbers = past.numbers[:, :-1]
    of_vector = np.array([column.of_vector for column in every], bool)
    # A vector's components only mean something together, so their ranges and ends are left out.
    components, columns = numbers[:, of_vector], [c for c in every if c.of_vector]
    yield _named("typical {}", columns), past.mean(components)
    weights = recent[:, -1:] * (1 if past.format_1 else ~np.isnan(components))
    lately = past.sum(np.nan_to_num(components) * weights) / (past.sum(weights) + 1)
    yield _named("typical {} " + spans[-1], columns), lately

    columns, scaled = [c for c in every if not c.of_vector], numbers[:, ~of_vector]
    typical, values = past.mean(scaled), unscaled(scaled, columns)
    amounts, at = np.nan_to_num(values), past.at if past.format_1 else past.known_at
    zeros = _only(~np.isnan(values) | past.format_1, np.abs(values) < 1e-4)
    figures = {
        "typical {}": unscaled(typical, columns),
        "spread of {}": past.std(scaled, typical),
        "lowest {}": past.reduce(np.fmin, values),
        "highest {}": past.reduce(np.fmax, values),
        "first {}": at(values, 0),
        "last {}": at(values, -1),
        "total {}": past.sum(amounts),
        "total {} " + spans[-1]: past.sum(amounts * recent[:, -1:]),
        "total {} " + spans[-3]: past.sum(amounts * recent[:, -3:-2]),
        "share of zeros in {}": past.mean(zeros),
        "share missing in {}": past.mean(np.isnan(values)),
    }
    for name, figure in figures.items():
        yield _named(name, columns), figure


def _observations(past: HistoryWindow, recent: Floats, spans: list[str], longest: float) -> Named:
    """Describe how each numeric column has moved, and when a sparse one was observed."""
    every = past.arrays.layout.events.numeric[:-1]
    columns = [column for column in every if not column.of_vector]
    scaled = past.numbers[:, [i for i, column in enumerate(every) if not column.of_vector]]
    known = ~np.isnan(scaled)
    ages = _only(known, past.ages[:, None])
    lateness = (past.mean(ages)[past.owners] - ages) / longest
    figures = {
        # The slope of a fitted line, shrunk towards 0 where the observations lie close together.
        "trend of {}": past.mean(lateness * scaled) / (past.mean(np.square(lateness)) + 0.1),
        "change in {}": past.known_at(scaled, -1) - past.known_at(scaled, 0),
    }
    for i in (-1, -3):
        weights = recent[:, [i]] * known
        total = past.sum(weights)
        mean = past.sum(weights * np.nan_to_num(scaled)) / _only(total > 0, total)
        figures["typical {} " + spans[i]] = unscaled(mean, columns)
    for name, figure in figures.items():
        yield _named(name, columns), figure

    # In a column without empty cells, these would repeat the aggregates of the events.
    sparse = [i for i, column in enumerate(columns) if column.missing_share > 0]
    figures = {
        "observations of {}": past.sum(known[:, sparse]),
        "age of the first {} in seconds": past.reduce(np.fmax, ages[:, sparse]),
        "age of the last {} in seconds": past.reduce(np.fmin, ages[:, sparse]),
    }
    for name, figure in figures.items():
        yield _named(name, (columns[i] for i in sparse)), figure


def _symbols(past: HistoryWindow) -> Named:
    layout, table = past.arrays.layout.events, past.arrays.events
    filled, back = past.filled, past.back
    seen = past.seen.astype(np.float32) * filled
    counts = past.sum(filled)
    values = np.where(counts > 0, counts.astype(np.float64), np.nan)  # [rows, columns]
    distinct, popular = past.sum((seen == 0) & filled), _only(filled, past.popularity)
    # Summed over a value's events, these steps give count * ln(count).
    steps = np.log1p(seen) + seen * np.log1p(1 / seen.clip(min=1))
    figures: dict[str, np.ndarray] = {
        "distinct values of {}": distinct,
        "share of new values in {}": distinct / values,
        "share of the commonest {}": (past.reduce(np.maximum, seen) + 1) / values,
        "entropy of {}": np.log(values) - past.sum(steps) / values,
        "share of {} repeating the previous event's": past.sum((back == 1) & filled) / values,
        "users sharing a typical {}": np.exp(past.mean(popular)),
        "users sharing the first {}": np.exp(past.known_at(popular, 0)),
        "users sharing the last {}": np.exp(past.known_at(popular, -1)),
        "share of {} that no other user has": past.sum(popular == 0) / values,
    }
    if not past.format_1:
        figures["share missing in {}"] = past.mean(~filled)
    for name, figure in figures.items():
        yield _named(name, layout.symbolic), figure
    for index, stats in table.text_stats.items():
        own = _only(filled[:, [index]], stats[table.codes[past.events, index]])
        mean, text = past.mean(own), [layout.symbolic[index]]
        for start, figure in (("", mean), ("spread of the ", past.std(own, mean))):
            names = (f"{start}length of {{}}", f"{start}rarity of the words of {{}}")
            yield [*_named(names[0], text), *_named(names[1], text)], figure


def _only(counted: np.ndarray, values: np.ndarray) -> Floats:
    """Return `values`, with NaN where they do not count."""
    return np.where(counted, values.astype(np.float32), np.float32(np.nan))
