"""Sentences that state one fact about one user, in human units and beside the usual value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from seqtab.evaluate.units import duration, number, percent


class Peers(NamedTuple):
    """What to call the users whom one is compared with."""

    median: str
    mean: str
    everyone: str


USERS, KNOWN_HUMANS = Peers("typical user", "average user", "users"), Peers(*["known humans"] * 3)


class Observed(NamedTuple):
    """One user's value of a fact."""

    value: float
    usual: float  # among the peers
    second: float = math.nan  # another value of the user, which some sentences need
    peers: Peers = USERS

    def beside(self, show: Callable[[float], str]) -> str:
        return "" if math.isnan(self.usual) else f" ({self.peers.median}: {show(self.usual)})"


Phrase = Callable[[Observed], str]


def beside_typical(show: Callable[[float], str], before: str, after: str = "") -> Phrase:
    """Return the phrase for a sentence such as "The highest price is 40 (typical user: 12)"."""
    return lambda seen: f"{before}{show(seen.value)}{after}{seen.beside(show)}"


@dataclass(frozen=True)
class CountPhrase:
    """The phrase for a sentence such as "3 events in the last 7 days (typical user: 1)"."""

    noun: str
    after: str

    def __call__(self, seen: Observed) -> str:
        few = {0: f"No {self.noun}", 1: f"1 {self.noun}"}
        start = few.get(round(seen.value), f"{seen.value:,.0f} {self.noun}s")
        return f"{start}{self.after}{seen.beside(_count)}"


def recency(where: str) -> Phrase:
    """Return the phrase for the time since the last event. Its second value is the mean gap."""

    def phrase(seen: Observed) -> str:
        silence, usual, gap, peers = seen
        beside = seen.beside(duration)
        if peers == USERS and not math.isnan(gap):
            usual, beside = min(usual, gap), f" (usually every {duration(gap)})"
        if silence > usual:
            return f"No event{where} for {duration(silence)}{beside}"
        return f"The last event{where} was {duration(silence)} ago{beside}"

    return phrase


def value_share(value_text: str) -> Phrase:
    """Return the phrase for the share of events with a value. Its second value counts them all."""

    def phrase(seen: Observed) -> str:
        share, usual, events, peers = seen
        some = min(round(share * events), round(events))  # a text may have a word twice
        start = f"{some:,} of {events:,.0f} events {'has' if some == 1 else 'have'}"
        start = "No event has" if not some else "The only event has" if events == 1 else start
        return f"{start} {value_text} ({peers.mean}: {percent(min(usual, 1))} of events)"

    return phrase


def share(after: str) -> Phrase:
    return lambda seen: f"{percent(seen.value)}{after} ({seen.peers.mean}: {percent(seen.usual)})"


def attribute(text: str) -> Phrase:
    return lambda seen: f"{text} (as for {percent(seen.usual)} of {seen.peers.everyone})"


def flag(before: str) -> Phrase:
    """Return the phrase for a value that is 0 or 1."""

    def phrase(seen: Observed) -> str:
        alike = seen.usual if (value := round(seen.value)) else 1 - seen.usual
        return f"{before}{value} (as for {percent(alike)} of {seen.peers.everyone})"

    return phrase


def first_event(where: str) -> Phrase:
    return beside_typical(duration, f"The first event{where} was ", " ago")


def irregularity() -> Phrase:
    """Return the phrase for the standard deviation of the logarithms of the gaps."""

    def show(spread: float) -> str:
        factor = math.exp(spread)
        return percent(factor - 1) if factor < 2 else f"a factor of {factor:,.0f}"

    return beside_typical(show, "The gaps between events vary by ")


def date(column: str) -> Phrase:
    """Return the phrase for a date, whose value is its age in days."""

    def show(days: float) -> str:
        return f"{duration(abs(days) * 86_400)} {'ago' if days >= 0 else 'from now'}"

    return beside_typical(show, f"{column} is ")


def amount(before: str) -> Phrase:
    return beside_typical(lambda value: number(round(value, 4) + 0.0), before)


def _count(value: float) -> str:
    return f"{value:.1g}" if value < 0.95 else f"{value:,.0f}"
