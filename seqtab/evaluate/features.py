"""A table of named aggregates, used to explain what sets users apart and to find leaks."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from seqtab.ads.features.aggregates import Aggregates, aggregate, attributes, value_names
from seqtab.ads.features.histories import HistoryWindow, in_chunks
from seqtab.ads.features.horizons import horizons_of
from seqtab.ads.features.value_counts import ValueCounts
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints
from seqtab.schemas.features import Vocabularies

MIN_GROUP = 20  # in a smaller group of users, some column would stand out by chance
_TOP_VALUES = 30
_LEAK_AUC = 0.97


def feature_table(folder: Path, rows: Ints) -> Aggregates:
    """Return the aggregates, shares of common values and attributes of the users at `rows`."""
    arrays, words = Arrays.open(folder), Vocabularies.read(folder / "vocabularies.json")
    horizons = horizons_of(arrays)
    value_counts = ValueCounts(arrays.layout.events, _TOP_VALUES)
    shares = [
        f"share of {column.name} {'with' if column.kind == 'text' else '='} {value}"
        for column, size, values in zip(
            arrays.layout.events.symbolic, value_counts.sizes, words.events, strict=True
        )
        for value in value_names(values)[:size]
    ]
    parts = []
    for users in in_chunks(arrays, rows):
        past = replace(HistoryWindow.final(arrays, users), counts_ties=True)
        history, static = aggregate(past, horizons), attributes(past, words.static)
        (counts,) = value_counts.count(past, [np.ones((len(past.events), 1))])
        fractions = counts / past.lengths.clip(min=1)[:, None]
        parts.append(np.hstack([history.values, fractions, static.values], dtype=np.float32))
    return Aggregates([*history.names, *shares, *static.names], np.concatenate(parts))


def column_ranks(values: np.ndarray) -> np.ndarray:
    """Rank the users in each column, with NaN as the lowest value."""
    return rankdata(np.where(np.isnan(values), -np.inf, values), axis=0)


def column_aucs(ranks: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return each column's AUC for `members` against the other users, leaving out NaN ranks."""
    inside, outside = (np.isfinite(ranks[group]).sum(0) for group in (members, ~members))
    wins = np.nansum(ranks[members], 0) - inside * (inside + 1) / 2
    return np.where(inside * outside > 0, wins / (inside * outside).clip(min=1), 0.5)


def leaking_column(names: list[str], ranks: np.ndarray, members: np.ndarray) -> str | None:
    """Return the column that alone separates `members` from the other users, if there is one."""
    if min(members.sum(), (~members).sum()) < MIN_GROUP:
        return None
    aucs = np.abs(column_aucs(ranks, members) - 0.5) + 0.5
    return names[int(aucs.argmax())] if aucs.max() >= _LEAK_AUC else None
