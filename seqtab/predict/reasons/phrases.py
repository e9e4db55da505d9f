"""Sentences that state one fact about one user, in human units and beside the usual value."""

import math
from collections.abc import Callable

from seqtab.evaluate.units import duration, number, percent

# Takes the user's value, the typical user's, and a second value of the user that some facts have.
Phrase = Callable[[float, float, float], str]


def beside_typical(show: Callable[[float], str], before: str, after: str = "") -> Phrase:
    """Return the phrase for a sentence such as "The highest price is 40 (typical user: 12)"."""
    return lambda value, usual, _: f"{before}{show(value)}{after}{_typical(show, usual)}"


def count(noun: str, after: str) -> Phrase:
    """Return the phrase for a sentence such as "3 events in the last 7 days (typical user: 1)"."""

    def phrase(value: float, usual: float, _: float) -> str:
        start = {0: f"No {noun}", 1: f"1 {noun}"}.get(round(value), f"{value:,.0f} {noun}s")
        return f"{start}{after}{_typical(_count, usual)}"

    return phrase


def recency(where: str) -> Phrase:
    """Return the phrase for the time since the last event. Its second value is the mean gap."""

    def phrase(value: float, usual: float, gap: float) -> str:
        beside = (
            _typical(duration, usual) if math.isnan(gap) else f" (usually every {duration(gap)})"
        )
        if value > (usual if math.isnan(gap) else min(usual, gap)):
            return f"No event{where} for {duration(value)}{beside}"
        return f"The last event{where} was {duration(value)} ago{beside}"

    return phrase


def value_share(value_text: str) -> Phrase:
    """Return the phrase for the share of events with a value. Its second value counts them all."""

    def phrase(share: float, usual: float, events: float) -> str:
        some = min(round(share * events), round(events))  # a text may have a word twice
        start = f"{some:,} of {events:,.0f} events {'has' if some == 1 else 'have'}"
        start = "No event has" if not some else "The only event has" if events == 1 else start
        return f"{start} {value_text} (average user: {percent(usual)} of events)"

    return phrase


def share(after: str) -> Phrase:
    return lambda value, usual, _: f"{percent(value)}{after} (average user: {percent(usual)})"


def attribute(text: str) -> Phrase:
    return lambda _, usual, __: f"{text} (as for {percent(usual)} of users)"


def first_event(where: str) -> Phrase:
    return beside_typical(duration, f"The first event{where} was ", " ago")


def date(column: str) -> Phrase:
    """Return the phrase for a date, whose value is its age in days."""

    def show(days: float) -> str:
        return f"{duration(abs(days) * 86_400)} {'ago' if days >= 0 else 'from now'}"

    return beside_typical(show, f"{column} is ")


def amount(before: str) -> Phrase:
    return beside_typical(lambda value: number(round(value, 4) + 0.0), before)


def _count(value: float) -> str:
    return f"{value:.1g}" if value < 0.95 else f"{value:,.0f}"


def _typical(show: Callable[[float], str], usual: float) -> str:
    return "" if math.isnan(usual) else f" (typical user: {show(usual)})"
