"""Sentences that compare a group of users with the others in one aggregate, in human units."""

import re
from collections.abc import Callable

import numpy as np

from seqtab.ads.features.aggregates import TableAggregate
from seqtab.evaluate.units import duration, number, percent

# For each way to show a value: patterns of aggregates' names, and their sentences. {x} is the
# value, {s} its plural ending, and {0} the pattern's first group. The first match is used.
_SENTENCES: dict[Callable[[float], str], dict[str, str]] = {
    duration: {
        "typical gap in seconds": "They typically wait about {x} between events",
        r"(\w+) gap in seconds": "Their {0} gap between events is about {x}",
        "seconds since the (first|last) event": "Their {0} event was about {x} ago",
        "age of the (.+) in seconds": "Their {0} was recorded about {x} ago",
        "seconds from first to last event": "Their history spans about {x}",
    },
    percent: {
        "share of days that are active": "They are active on {x} of days",
        "share of gaps under (.+)": "{x} of the gaps between their events are under {0}",
        r"share of events from (\d+) to (\d+) UTC": "{x} of their events are at {0}:00-{1}:00 UTC",
        "share of events at weekends": "{x} of their events are at weekends",
        "share of (.+? = .*)": "{x} of their events have {0}",
        "share of zeros in (.+)": "{x} of their values of {0} are zero",
        "share missing in (.+)": "{x} of their events have no {0}",
        "share of new values in (.+)": "{x} of their events have a {0} that is new to the user",
        "share of the commonest (.+)": "{x} of their events have the user's commonest {0}",
        "share of (.+) repeating the previous event's": "{x} of their events repeat the last {0}",
        "share of (.+) that no other user has": "{x} of their events have a {0} unique to the user",
        "share of (.+) with (.+)": "{x} of their events have {1!r} in {0}",
        "(.+ = .*)": "{x} of them have {0}",
        "(.+) is missing": "{x} of them have no {0}",
    },
    number: {
        "events": "They have {x} event{s} each",
        "distinct times": "They have events at {x} distinct time{s}",
        "active days": "They are active on {x} day{s}",
        "events per active day": "They have {x} event{s} per active day",
        "events per time": "They have {x} event{s} per timestamp",
        "events of the last (.+)": "They have about {x} event{s} in the last {0}",
        "active days of the last (.+)": "They have about {x} active day{s} in the last {0}",
        "irregularity of gaps": "The logarithm of their gaps has a standard deviation of {x}",
        "silence over the mean gap": "They have been inactive for {x} times their mean gap",
        "distinct values of (.+)": "They have {x} distinct value{s} of {0}",
        "entropy of (.+)": "The variety (entropy) of their {0} is {x}",
        "users sharing (?:a|the) (.+)": "Their {0} is used by {x} user{s}",
        "spread of (?:the )?(.+)": "The spread of their {0}, on a log scale, is {x}",
        "observations of (.+)": "They have {x} event{s} with a value of {0}",
        "((?:trend of|change in) .+)": "The {0} over their history, on a log scale, is {x}",
        "length of (.+)": "The length of their {0}, on a log scale, is {x}",
        "rarity of the words of (.+)": "The rarity of the words in their {0} is {x}",
        "((?:typical|lowest|highest|first|last|total) .+)": "Their {0} is {x}",
        "(.*)": "Their value of {0} is {x}",
    },
}


def comparison(name: str, inside: np.ndarray, outside: np.ndarray) -> str:
    """Compare a group's values of the aggregate `name` with the others', leaving out NaN."""
    if isinstance(name, TableAggregate):
        overall = comparison(name.overall, inside, outside)
        return f"In the table {name.table}, {overall[0].lower()}{overall[1:]}"
    show, sentence, groups = next(
        (show, sentence, match.groups())
        for show, sentences in _SENTENCES.items()
        for pattern, sentence in sentences.items()
        if (match := re.fullmatch(pattern, name, re.DOTALL))
    )
    inside, outside = (np.ma.masked_invalid(values) for values in (inside, outside))
    # Medians are easier to picture, but they say nothing if equal, or of a share of users.
    use_mean = "of them" in sentence or np.ma.median(inside) == np.ma.median(outside)
    middle = np.ma.mean if use_mean else np.ma.median
    ours, others = (show(middle(x)) if x.count() else "none" for x in (inside, outside))
    plural = "" if ours == "1" else "s"
    return f"{sentence.format(*groups, x=ours, s=plural)} (other users: {others})."
