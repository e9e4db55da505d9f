"""Computes indices into ragged data, which is a flat array of values and each row's length."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def offsets_of(lengths: Ints) -> Ints:
    """Return where each row starts, and the total: [2, 3] -> [0, 2, 5]."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def row_indices_of(lengths: Ints) -> Ints:
    """Return the row of each value: [2, 3] -> [0, 0, 1, 1, 1]."""
    return np.repeat(np.arange(len(lengths)), lengths)


def positions_of(lengths: Ints) -> Ints:
    """Return each value's position within its row: [2, 3] -> [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(offsets_of(lengths)[:-1], lengths)


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate ranges: [10, 20], [2, 3] -> [10, 11, 20, 21, 22]."""
    return np.repeat(starts, lengths) + positions_of(lengths)


def search_sorted_runs(values: Ints, starts: Ints, ends: Ints, targets: Ints) -> Ints:
    """Do `np.searchsorted` for each target in a run `values[start:end]` of its own.

    Return the index in `values` of the first that is not below the target, or else `end`.
    """
    found = ends.copy()
    pending = np.flatnonzero(starts < ends)
    pending = pending[values[ends[pending] - 1] >= targets[pending]]  # most lie past their run
    low, high, wanted = starts[pending], ends[pending] - 1, targets[pending]
    while (low < high).any():
        middle = (low + high) // 2
        below = values[middle] < wanted
        low, high = np.where(below, middle + 1, low), np.where(below, high, middle)
    found[pending] = low
    return found
