"""Says what each column of a feature table is about, and which fact about a user stands for it.

Many columns, such as a decayed count, mean little to a reader. So each belongs to a topic, which
is one of the user's columns or an aspect of timing, and may point to a fact that can be checked
against the log, such as the number of events in the last 30 days.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from seqtab.ads.features.aggregates import (
    GAP_LIMITS,
    TIME_OF_DAY,
    Aggregates,
    ColumnAggregate,
    TableAggregate,
    aggregate,
    attribute_values,
    span_of,
    unscaled,
)
from seqtab.ads.features.histories import HistoryWindow
from seqtab.ads.features.value_counts import ValueCounts, counted_values
from seqtab.data.encode.arrays import Arrays
from seqtab.errors import excerpt
from seqtab.evaluate.baselines.inputs import LATEST_EVENTS
from seqtab.evaluate.units import duration, exact_duration, number, rounded_duration
from seqtab.predict.reasons import phrases
from seqtab.predict.reasons.phrases import Phrase
from seqtab.schemas.features import (
    IN_ANY_TABLE,
    MISSING,
    RESERVED,
    TABLE,
    Numeric,
    Symbolic,
    TableLayout,
    Vocabularies,
)

EVENTS, GAP_MEAN, SILENCE = "events", "mean gap in seconds", "seconds since the last event"
_DISTINCT, _FEW_VALUES = "distinct values of {}", 64
_MISSING = "share missing in {}"
_VARIETY = (_DISTINCT, "share of {} repeating")


class Topic(NamedTuple):
    title: str
    table: str = ""  # `events` or `users`, if the topic is one of that table's columns


RECENCY, ACTIVITY = Topic("Time since the last event"), Topic("Number of events")
TENURE, GAPS = Topic("Time since the first event"), Topic("Gaps between events")
HOURS, REGULARITY = Topic("Hours and weekdays"), Topic("Regularity of the gaps")


class Fact(NamedTuple):
    """Something that a sentence can state. Its values are looked up by its key."""

    topic: Topic
    phrase: Phrase
    second: object = None  # the key of another value that the sentence needs
    averaged: bool = False  # whether the usual value is the mean, and not the median
    counts_events: bool = False  # whether it is a count that cannot exceed the number of events


@dataclass
class Meanings:
    """The topic of each column of a feature table, and the key of its fact if it has one."""

    topics: list[Topic] = field(default_factory=list)
    keys: list[object] = field(default_factory=list)
    facts: dict[object, Fact] = field(default_factory=dict)
    # A user with too few events has no gaps to speak of, and the reason is then the few events.
    fallbacks: dict[Topic, Topic] = field(
        default_factory=lambda: dict.fromkeys((RECENCY, TENURE, GAPS, HOURS, REGULARITY), ACTIVITY)
    )

    def add(self, topic: Topic, key: object = None) -> None:
        """Describe the next column."""
        self.topics.append(topic)
        self.keys.append(key)

    def state(self, key: object, fact: Fact) -> None:
        """Describe the next column, which has a fact of its own."""
        self.facts[key] = fact
        self.add(fact.topic, key)


_TIMING_FACTS = {
    EVENTS: Fact(ACTIVITY, phrases.CountPhrase("event", " so far")),
    "distinct times": Fact(ACTIVITY, phrases.CountPhrase("distinct event time", " so far")),
    "active days": Fact(ACTIVITY, phrases.CountPhrase("active day", " so far")),
    "events per active day": Fact(
        ACTIVITY, phrases.beside_typical(number, "The mean number of events on an active day is ")
    ),
    "seconds from first to last event": Fact(
        TENURE, phrases.beside_typical(duration, "The events span ")
    ),
    "seconds since the first event": Fact(TENURE, phrases.first_event("")),
    SILENCE: Fact(RECENCY, phrases.recency(""), GAP_MEAN),
    "irregularity of gaps": Fact(REGULARITY, phrases.irregularity()),
    GAP_MEAN: Fact(GAPS, phrases.beside_typical(duration, "About ", " between events on average")),
    **{
        f"{which} gap in seconds": Fact(
            GAPS, phrases.beside_typical(duration, f"The {which} gap between events is ")
        )
        for which in ("typical", "shortest", "longest", "last")
    },
    **{
        f"share of gaps under {limit}": Fact(
            GAPS,
            phrases.share(f" of the gaps between events are under {exact_duration(seconds)}"),
            averaged=True,
        )
        for limit, seconds in GAP_LIMITS.items()
    },
}
# Aggregates without a sentence of their own. Any other is taken to be about the gaps.
_TIMING_STAND_INS = {
    "events per time": (ACTIVITY, "events per active day"),
    "share of days that are active": (ACTIVITY, "active days"),
    "silence over the mean gap": (RECENCY, SILENCE),
}


def column_topic(name: str, of_vector: bool = False, table: str = "events") -> Topic:
    return Topic(name.rpartition("[")[0] if of_vector else name, table)


def meanings_of(
    nobody: HistoryWindow, horizons: Sequence[float], vocabularies: Vocabularies
) -> Meanings:
    """Describe the columns of `InputTables`, in their order. `nobody` is a window with no rows."""
    meanings, layout = Meanings(), nobody.arrays.layout.events
    topics = {column.name: column_topic(column.name) for column in layout.symbolic}
    topics |= {
        column.name: column_topic(column.name, column.of_vector) for column in layout.numeric
    }
    few_values = {column.name for column in layout.symbolic if column.size <= _FEW_VALUES}
    flags = {column.name for column in layout.numeric if column.is_flag}
    dates = {layout.numeric[i].name for i in nobody.arrays.events.dates}
    clock = nobody.arrays.clock  # without a common moment, windows end at each user's last event
    last = "the user's last" if clock.as_of is None and clock.until is None else "the last"
    windows = {each: f"in {last} {exact_duration(rounded_duration(each))}" for each in horizons}
    absences = _absences(layout)
    for name in aggregate(nobody, horizons).names:
        if isinstance(name, TableAggregate):
            _add_table(meanings, name)
        elif not isinstance(name, ColumnAggregate):
            _add_timing(meanings, name, windows)
        elif name.template == _MISSING and name.column in absences:
            meanings.add(*absences[name.column])
        elif topics[name.column].title != name.column or (
            name.column in few_values and name.template.startswith(_VARIETY)
        ):
            # A vector's components mean nothing alone, and a few values are better named.
            meanings.add(topics[name.column])
        elif name.column in flags:
            _add_flag(meanings, name)
        else:
            _add_aggregate(meanings, name, name.column in dates, windows)
    _add_attributes(meanings, nobody.arrays, vocabularies)
    fields = [column.name for column in layout.symbolic if column.kind != "text"]
    fields += [column.name for column in layout.numeric[:-1]]
    for topic in [RECENCY, *(topics[name] for name in fields), GAPS] * LATEST_EVENTS:
        meanings.add(topic)
    _add_value_counts(meanings, layout, vocabularies)
    return meanings


def fact_values(
    past: HistoryWindow, horizons: Sequence[float], aggregates: Aggregates, attributes: np.ndarray
) -> dict[object, np.ndarray]:
    """Return the values of the facts in `meanings_of`."""
    layout = past.arrays.layout.events
    values: dict[object, np.ndarray] = dict(
        zip(map(_key, aggregates.names), aggregates.values.T, strict=True)
    )
    for i, column in enumerate(attributes.T):
        # What a user is, and not what a user is not, makes a reason.
        is_flag = i >= len(past.arrays.layout.static.numeric)
        values["attribute", i] = np.where(column == 0, np.nan, column) if is_flag else column
    numbers = unscaled(past.numbers, layout.numeric)
    amounts = np.nan_to_num(numbers)
    shares = past.sum(amounts) / np.where(past.lengths > 0, past.lengths, np.nan)[:, None]
    for column, mean, share in zip(layout.numeric, past.mean(numbers).T, shares.T, strict=True):
        values["mean", column.name] = share if column.is_flag else mean
    for seconds in horizons:
        recent = past.ages <= rounded_duration(seconds)
        values[EVENTS, seconds] = past.sum(recent)
        if seconds in (horizons[-1], horizons[-3]):
            totals = past.sum(amounts * recent[:, None]).T
            keys = (("total", column.name, seconds) for column in layout.numeric)
            values |= dict(zip(keys, totals, strict=True))
    counter = ValueCounts(layout, counted_values(layout))
    (counts,) = counter.count(past, [np.ones((len(past.events), 1))])
    shares = counts / np.where(past.lengths > 0, past.lengths, np.nan)[:, None]
    return values | {("value", i): column for i, column in enumerate(shares.T)}


def _absences(layout: TableLayout) -> dict[str, tuple[Topic, object]]:
    """Return the topic and the fact that stand for each column's empty cells in a merged log.

    Most of those cells are in the rows of other tables, so "has no value" would mislead.
    """
    found: dict[str, tuple[Topic, object]] = {}
    columns: list[Symbolic | Numeric] = [*layout.symbolic, *layout.numeric]
    for column in columns:
        own = layout.table_of(column)
        if own and not own[1]:
            where = f" in the table {own[0]}"
            found[column.name] = Topic(f"Events{where}"), EVENTS + where
        elif own or column.name.endswith(IN_ANY_TABLE):
            found[column.name] = column_topic(column.name if own else TABLE), None
    return found


def _key(name: str) -> object:
    return (name.template, name.column) if isinstance(name, ColumnAggregate) else name


def _add_timing(meanings: Meanings, name: str, windows: dict[float, str]) -> None:
    for seconds, window in windows.items():
        if name.endswith(span_of(seconds)):
            phrase = phrases.CountPhrase("event", f" {window}")
            return meanings.state((EVENTS, seconds), Fact(ACTIVITY, phrase))
    if name in _TIMING_FACTS:
        return meanings.state(name, _TIMING_FACTS[name])
    if name.startswith(TIME_OF_DAY):
        when = re.sub(r"from (\d+) to (\d+)", r"between \1:00 and \2:00", name[len(TIME_OF_DAY) :])
        return meanings.state(
            name, Fact(HOURS, phrases.share(f" of events are {when}"), averaged=True)
        )
    topic, stand_in = _TIMING_STAND_INS.get(name, (GAPS, GAP_MEAN))
    meanings.add(topic, stand_in)


def _add_table(meanings: Meanings, name: TableAggregate) -> None:
    where = name.removeprefix(name.overall)  # " in the table visits"
    topic = Topic(f"Events{where}")
    own: dict[str, Phrase] = {
        EVENTS: phrases.CountPhrase("event", f"{where} so far"),
        "active days": phrases.CountPhrase("active day", f"{where} so far"),
        SILENCE: phrases.recency(where),
        "seconds since the first event": phrases.first_event(where),
        GAP_MEAN: phrases.beside_typical(duration, "About ", f" between events{where} on average"),
    }
    if name.overall in own:
        second = GAP_MEAN + where if name.overall == SILENCE else None
        meanings.state(str(name), Fact(topic, own[name.overall], second))
    else:
        meanings.add(topic, (GAP_MEAN if "gap" in name.overall else SILENCE) + where)


def _add_aggregate(
    meanings: Meanings, name: ColumnAggregate, is_date: bool, windows: dict[float, str]
) -> None:
    topic, template = column_topic(name.column), name.template
    column = f"age in days of {name.column}" if is_date else name.column
    *_, shorter, _, longest = windows.items()
    for seconds, window in (longest, shorter):
        if template == "total {} " + span_of(seconds):
            phrase = phrases.amount(f"The total {column} {window} is ")
            return meanings.state(("total", name.column, seconds), Fact(topic, phrase))
    first = template.split()[0]
    if first == "typical":  # models read a mean of logarithms, which nobody could check
        fact = Fact(topic, phrases.amount(f"The mean {column} is "))
        return meanings.state(("mean", name.column), fact)
    if template == f"{first} {{}}":  # lowest, highest, first, last or total
        phrase = phrases.amount(f"The {first} {column} is ")
    elif template == "share of zeros in {}":
        phrase = phrases.share(f" of the values of {column} are 0")
    elif template == _MISSING:
        phrase = phrases.share(f" of events have no {name.column}")
    elif template == "share of {} repeating the previous event's":
        phrase = phrases.share(f" of events have the same {column} as the one before")
    elif template == _DISTINCT:
        phrase = phrases.CountPhrase("different value", f" of {column}")
    elif template == "observations of {}":
        phrase = phrases.CountPhrase("event", f" with a value of {name.column}")
    elif template == "age of the last {} in seconds":
        phrase = phrases.beside_typical(duration, f"The last {name.column} was recorded ", " ago")
    else:
        return meanings.add(topic)
    counts = first in ("distinct", "observations")
    meanings.state(_key(name), Fact(topic, phrase, averaged=first == "share", counts_events=counts))


def _add_flag(meanings: Meanings, name: ColumnAggregate) -> None:
    """Describe an aggregate of a column of yes and no, by how often it is yes."""
    topic = column_topic(name.column)
    if name.template == "last {}":
        phrase = phrases.flag(f"The last event has {name.column} = ")
        return meanings.state(_key(name), Fact(topic, phrase, averaged=True))
    phrase = phrases.value_share(f"{name.column} = 1")
    meanings.state(("mean", name.column), Fact(topic, phrase, EVENTS, averaged=True))


def _add_attributes(meanings: Meanings, arrays: Arrays, vocabularies: Vocabularies) -> None:
    layout, keys = arrays.layout.static, (("attribute", i) for i in itertools.count())
    topics = [column_topic(column.name, column.of_vector, "users") for column in layout.numeric]
    for i, column in enumerate(layout.numeric):
        if column.of_vector:
            next(keys)
            meanings.add(topics[i])
        elif i in arrays.static.dates:
            meanings.state(next(keys), Fact(topics[i], phrases.date(column.name)))
        elif column.is_flag:
            meanings.state(
                next(keys), Fact(topics[i], phrases.flag(f"{column.name} is "), averaged=True)
            )
        else:
            meanings.state(next(keys), Fact(topics[i], phrases.amount(f"{column.name} is ")))
    flags = [(topic, f"{topic.title} is missing") for topic in topics]
    for symbols, vocabulary in zip(layout.symbolic, vocabularies.static, strict=True):
        texts = _value_texts(
            symbols, vocabulary, "{} is missing", "{} has a rare value", "{} is {}"
        )
        topic = column_topic(symbols.name, table="users")
        flags += [(topic, text) for text in texts[: attribute_values(symbols)]]
    for topic, text in flags:
        meanings.state(next(keys), Fact(topic, phrases.attribute(text), averaged=True))


def _add_value_counts(meanings: Meanings, layout: TableLayout, vocabularies: Vocabularies) -> None:
    counter = ValueCounts(layout, counted_values(layout), patterns=True)
    absences = _absences(layout)
    start, keys = len(meanings.topics), (("value", i) for i in itertools.count())
    for column, size, vocabulary in zip(
        layout.symbolic, counter.sizes, vocabularies.events, strict=True
    ):
        texts = _value_texts(column, vocabulary[:size], "no {}", "a rare {}", "{} = {}")[:size]
        for code, (text, key) in enumerate(zip(texts, keys, strict=False)):
            if code == MISSING and column.name in absences:
                meanings.add(*absences[column.name])
            else:
                phrase = phrases.value_share(text)
                meanings.state(key, Fact(column_topic(column.name), phrase, EVENTS, averaged=True))
    for index in counter.columns()[len(meanings.topics) - start :]:
        meanings.add(column_topic(layout.symbolic[index].name))


def _value_texts(
    column: Symbolic, vocabulary: Sequence[str], missing: str, rare: str, equal: str
) -> list[str]:
    """Put each code of a column into words, with the three templates."""
    if column.kind == "text":
        equal = "{} with the word {}" if "=" in equal else "{} has the word {}"
    reserved = [missing.format(column.name), *[rare.format(column.name)] * (RESERVED - 1)]
    return reserved + [equal.format(column.name, excerpt(value)) for value in vocabulary]
