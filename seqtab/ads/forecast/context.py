"""What an event's own fields do not say: its age, its hour, and how new or rare its values are."""

import numpy as np

from seqtab.ads.features.histories import DAY, Floats, HistoryWindow

_FREQUENCIES = np.array([0.25, 0.5, 1, 2, 4], np.float32)


def context(latest: HistoryWindow, masked: np.ndarray, skips_missing: bool) -> Floats:
    """[events, columns]. Of a masked event only the time is told."""
    table, rows, filled = latest.arrays.events, latest.rows, latest.filled(skips_missing)
    age, gap = np.log1p(latest.ages / 60)[:, None], np.log1p(np.nan_to_num(latest.gaps))[:, None]
    turns = latest.times[:, None] % [DAY, 7 * DAY] / [DAY, 7 * DAY]
    angles = np.concatenate([age * _FREQUENCIES, 2 * np.pi * turns], 1)
    revealing = [
        np.sin(gap * _FREQUENCIES),
        np.cos(gap * _FREQUENCIES),
        # An empty cell is neither new nor repeated, and neither rare nor popular.
        (table.back[rows] == 0) & filled,
        (table.back[rows] == 1) & filled,
        np.log1p(table.seen[rows]) / 2 * filled,
        (table.popularity[rows] / 2 - 1) * filled,
        *(
            (np.log1p(traits[table.codes[rows, i]]) - 2) * filled[:, [i]]
            for i, traits in table.traits.items()
        ),
    ]
    columns = [age / 4 - 2, np.sin(angles), np.cos(angles)]
    columns += [each * ~masked[:, None] for each in revealing]
    return np.concatenate(columns, 1, dtype=np.float32)
