"""Names segments by what sets their users apart, in the words of the user's own columns.

A name says only which way a segment differs, as in "few events, often brand = Acme". Its profile
gives the figures, in the sentences that also describe clusters of bots.
"""

from typing import NamedTuple

import numpy as np

from seqtab.ads.features.aggregates import (
    Aggregates,
)
from seqtab.bots.describe import Describer
from seqtab.bots.heuristics import Mask
from seqtab.bots.phrases import comparison
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints
from seqtab.evaluate.features import column_aucs
from seqtab.segments.wording import Wording, wordings_of

_NAMED_TRAITS, _PROFILED_TRAITS = 3, 5
_LEAST_STRENGTH = 0.1  # how far a trait's AUC must be from 0.5
_LEAST_RATIO = 1.25  # between a trait's values inside and outside a segment
_LEAST_SHARE = 0.02  # of the events or users, below which a value is too rare for a name
_FEWEST_TIMES = 4  # with fewer, the gaps between them seem regular by chance
_ORDINARY = "like the average user"


class NamedProfile(NamedTuple):
    name: str
    profile: list[str]


def describe_segments(table: Aggregates, arrays: Arrays, segments: Ints) -> list[NamedProfile]:
    """Name and profile each segment, given a `feature_table` of users and the segment of each.

    No two segments get the same name.
    """
    worded = {i: each for i, each in enumerate(wordings_of(table, arrays)) if each}
    names, wordings = [table.names[i] for i in worded], list(worded.values())
    values = table.values[:, list(worded)]
    brief = table.values[:, table.names.index("distinct times")] < _FEWEST_TIMES
    values[brief, names.index("irregularity of gaps")] = np.nan
    everyone = Describer(Aggregates(names, values))
    groups = [segments == index for index in range(segments.max() + 1)]
    traits = [_traits(everyone, wordings, members) for members in groups]
    words = [[own[i] for i in _named(list(own), wordings)] for own in traits]
    for index, own in enumerate(known := [set(each) for each in words]):
        namesakes = [i for i, other in enumerate(known) if own <= other]
        if own and len(namesakes) > 1:  # its name fits those too, so say how it differs from them
            rows = np.isin(segments, namesakes)
            among = Describer(Aggregates(names, values[rows]))
            further = _traits(among, wordings, groups[index][rows])
            higher = column_aucs(everyone.known_ranks, groups[index]) > 0.5
            fitting = [  # it must also be true beside all users, as the profile compares with them
                (column, word)
                for column, word in further.items()
                if word not in own and higher[column] == (word == wordings[column].high)
            ]
            for column, word in fitting[:1]:
                words[index].append(word)
                traits[index][column] = word
    titles = [", ".join(own) or _ORDINARY for own in words]
    return [
        NamedProfile(
            f"{title} (segment {index})" if titles.count(title) > 1 else title,
            [comparison(names[i], *_split(everyone.values[:, i], members)) for i in own],
        )
        for index, (title, own, members) in enumerate(zip(titles, traits, groups, strict=True))
    ]


def _named(columns: list[int], wordings: list[Wording]) -> list[int]:
    """Pick the strongest traits for a name. If it can, the name says what users do, too."""
    own = [column for column in columns if wordings[column].is_about_a_column][:1]
    others = [column for column in columns if column not in own][: _NAMED_TRAITS - len(own)]
    return [column for column in columns if column in own + others]


def _is_noticeable(more: np.ndarray, less: np.ndarray, is_share: bool) -> bool:
    """Tell whether two groups' values differ by enough to matter, and not only in their order."""
    if not is_share:
        high, low = np.nanmedian(more), np.nanmedian(less)
        return bool(high - low > (1 - 1 / _LEAST_RATIO) * max(abs(high), abs(low)))
    # Means, since active users have a little of every value, which outranks others' zeros.
    high, low = np.nanmean(more), np.nanmean(less)
    pairs = (high, low), (1 - low, 1 - high)
    return any(common >= max(_LEAST_RATIO * rare, _LEAST_SHARE) for common, rare in pairs)


def _split(values: np.ndarray, members: Mask) -> tuple[np.ndarray, np.ndarray]:
    return values[members], values[~members]


def _traits(describer: Describer, wordings: list[Wording], members: Mask) -> dict[int, str]:
    """Return the columns that set `members` apart, the strongest first, with the words for each."""
    if members.all():
        return {}
    strengths = describer.strengths(members)
    higher = column_aucs(describer.known_ranks, members) > 0.5
    chosen: dict[int, str] = {}
    for column in np.argsort(-strengths.round(2), kind="stable").tolist():
        if strengths[column] <= _LEAST_STRENGTH or len(chosen) == _PROFILED_TRAITS:
            break
        topic, high, low, is_share = wordings[column]
        inside, outside = _split(describer.values[:, column], members)
        more, less = (inside, outside) if higher[column] else (outside, inside)
        if not _is_noticeable(more, less, is_share):
            continue
        word = high if higher[column] else low
        if word.startswith("few events") and not inside.any():
            word = word.replace("few", "no", 1)
        taken = any(wordings[other].topic == topic for other in chosen)
        if word and not taken and not describer.is_redundant(column, list(chosen)):
            chosen[column] = word
    return chosen
