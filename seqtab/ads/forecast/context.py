"""Describes what an event's fields do not: its age, its hour, and how new its values are."""

import numpy as np

from seqtab.ads.features.histories import Floats, HistoryWindow
from seqtab.schemas.features import DAY

_FREQUENCIES = np.array([0.25, 0.5, 1, 2, 4], np.float32)


def context(latest: HistoryWindow, masked: np.ndarray) -> Floats:
    """Return [events, columns]. For a masked event, only the columns about its time are filled."""
    table, filled = latest.arrays.events, latest.filled
    age, gap = np.log1p(latest.ages / 60)[:, None], np.log1p(np.nan_to_num(latest.gaps))[:, None]
    turns = latest.times[:, None] % [DAY, 7 * DAY] / [DAY, 7 * DAY]
    angles = np.concatenate([age * _FREQUENCIES, 2 * np.pi * turns], 1)
    revealing = [
        np.sin(gap * _FREQUENCIES),
        np.cos(gap * _FREQUENCIES),
        # An empty cell is neither new nor repeated, and neither rare nor popular.
        (latest.back == 0) & filled,
        (latest.back == 1) & filled,
        np.log1p(latest.seen) / 2 * filled,
        (latest.popularity / 2 - 1) * filled,
        *(
            (np.log1p(stats[table.codes[latest.events, i]]) - 2) * filled[:, [i]]
            for i, stats in table.text_stats.items()
        ),
    ]
    columns = [age / 4 - 2, np.sin(angles), np.cos(angles)]
    columns += [each * ~masked[:, None] for each in revealing]
    return np.concatenate(columns, 1, dtype=np.float32)
