"""Packs sequences of different lengths into tiles of one size, with little padding."""

import numpy as np

from seqtab.data.ragged import Ints, offsets_of


def pack(lengths: Ints, size: int) -> tuple[Ints, int]:
    """Return the first slot of each sequence, and the number of tiles.

    A tile is filled greedily with the longest sequences that still fit. Tiles with the same pattern
    of lengths are filled together, so the work grows with the distinct lengths, not the sequences.
    """
    order = np.argsort(lengths, kind="stable")
    counts = np.bincount(lengths, minlength=size + 1)
    firsts = offsets_of(counts).tolist()  # where each length begins in `order`
    left = [0, *counts[1:].tolist()]  # how many sequences of each length have no tile yet
    starts, tiles = np.zeros(len(lengths), np.int64), 0
    while any(left):
        pattern, room = {}, size  # the pattern says how many of each length a tile takes
        for length in range(size, 0, -1):
            if left[length] and length <= room:
                pattern[length] = min(left[length], room // length)
                room -= length * pattern[length]
        repeats = min(left[length] // each for length, each in pattern.items())
        free_slots = (tiles + np.arange(repeats))[:, None] * size
        for length, each in pattern.items():
            left[length] -= each * repeats
            taken = order[firsts[length] + left[length] :][: each * repeats]
            starts[taken] = (free_slots + length * np.arange(each)).ravel()
            free_slots += length * each
        tiles += repeats
    return starts, tiles
