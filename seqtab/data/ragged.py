"""Computes indices into ragged data, which is a flat array of values and each row's length."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def offsets_of(lengths: Ints) -> Ints:
    """Return where each row starts, and the total: [2, 3] -> [0, 2, 5]."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners_of(lengths: Ints) -> Ints:
    """Return the row of each value: [2, 3] -> [0, 0, 1, 1, 1]."""
    return np.repeat(np.arange(len(lengths)), lengths)


def positions_of(lengths: Ints) -> Ints:
    """Return each value's position within its row: [2, 3] -> [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(offsets_of(lengths)[:-1], lengths)


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate ranges: [10, 20], [2, 3] -> [10, 11, 20, 21, 22]."""
    return np.repeat(starts, lengths) + positions_of(lengths)
