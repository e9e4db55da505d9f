"""Users' aggregates as one table with named columns, for saying what sets users apart."""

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

_COMMONEST = 30
GIVES_AWAY = 0.97  # the AUC of one column alone


def feature_table(folder: Path, rows: Ints) -> Aggregates:
    arrays, words = Arrays.open(folder), Vocabularies.read(folder / "vocabularies.json")
    horizons, mixes = horizons_of(arrays), ValueCounts(arrays.layout.events, _COMMONEST)
    shares = [
        f"share of {column.name} {'with' if column.kind == 'text' else '='} {value}"
        for column, size, values in zip(
            arrays.layout.events.symbolic, mixes.sizes, words.events, strict=True
        )
        for value in value_names(values)[:size]
    ]
    parts = []
    for users in in_chunks(arrays, rows):
        past = HistoryWindow.whole(arrays, users)
        history, static = aggregate(past, horizons), attributes(arrays, users, words.static)
        (counts,) = mixes.count(past, [np.ones((len(past.rows), 1))])
        parts.append(
            np.hstack(
                [history.values, counts / past.lengths.clip(min=1)[:, None], static.values],
                dtype=np.float32,
            )
        )
    return Aggregates([*history.names, *shares, *static.names], np.concatenate(parts))


def ranks_of(values: np.ndarray) -> np.ndarray:
    return rankdata(np.where(np.isnan(values), -np.inf, values), axis=0)


def separations(ranks: np.ndarray, members: np.ndarray) -> np.ndarray:
    """[columns] the chance that a member's value is above another user's. NaN is left out."""
    own, others = (np.isfinite(ranks[group]).sum(0) for group in (members, ~members))
    wins = np.nansum(ranks[members], 0) - own * (own + 1) / 2
    return np.where(own * others > 0, wins / (own * others).clip(min=1), 0.5)


def giveaway(names: list[str], ranks: np.ndarray, members: np.ndarray) -> str | None:
    """The column that alone tells `members` from the other users, if there is one."""
    if min(members.sum(), (~members).sum()) < 20:  # among so few, one would by chance
        return None
    strengths = np.abs(separations(ranks, members) - 0.5) + 0.5
    return names[int(strengths.argmax())] if strengths.max() >= GIVES_AWAY else None
