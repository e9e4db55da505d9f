"""Packing sequences into tiles of one size."""

import numpy as np

from seqtab.data.ragged import Ints, offsets_of


def pack(lengths: Ints, size: int) -> tuple[Ints, int]:
    """The first slot of each sequence, and the number of tiles.

    A tile takes the longest sequence that still fits, again and again. Tiles of the same lengths
    are filled together, so the work follows the number of lengths, not of sequences.
    """
    order, counts = np.argsort(lengths, kind="stable"), np.bincount(lengths, minlength=size + 1)
    firsts, left = offsets_of(counts).tolist(), [0, *counts[1:].tolist()]
    starts, tiles = np.zeros(len(lengths), np.int64), 0
    while any(left):
        pattern, room = {}, size
        for length in range(size, 0, -1):
            if left[length] and length <= room:
                pattern[length] = min(left[length], room // length)
                room -= length * pattern[length]
        repeats = min(left[length] // each for length, each in pattern.items())
        corners = (tiles + np.arange(repeats))[:, None] * size
        for length, each in pattern.items():
            left[length] -= each * repeats
            taken = order[firsts[length] + left[length] :][: each * repeats]
            starts[taken] = (corners + length * np.arange(each)).ravel()
            corners += length * each
        tiles += repeats
    return starts, tiles
