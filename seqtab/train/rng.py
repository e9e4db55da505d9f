"""Provides counter-based random numbers: each draw is a pure function of its integer keys.

A draw does not depend on the batch, the rank or what was drawn before it, so any number of ranks
see the same views, and a resumed run continues exactly.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqtab.data.ragged import Ints, offsets_of

SHUFFLE_BLOCK = 2**20  # the most examples that are shuffled at once


def uniform(*keys: ArrayLike) -> NDArray[np.float64]:
    """Return a number in [0, 1) for each element of the broadcast keys, hashed by SplitMix64."""
    state = np.zeros(1, np.uint64)
    for key in keys:
        state = (state ^ np.asarray(key).astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return (state >> np.uint64(11)) / 2.0**53


def steps_per_epoch(examples: int, batch: int) -> int:
    return -(-examples // batch)


def batch_at(step: int, examples: int, batch: int, seed: int) -> Ints:
    """Return the examples that a step reads. An epoch's last batch is filled up from its first."""
    epoch, index = divmod(step, steps_per_epoch(examples, batch))
    positions = (index * batch + np.arange(min(batch, examples))) % examples
    # Block b holds the examples b, b + blocks, b + 2 * blocks and so on. An epoch shuffles and
    # reads one block after another, so a permutation of all examples is never in memory.
    blocks = -(-examples // SHUFFLE_BLOCK)
    sizes = (examples - np.arange(blocks) + blocks - 1) // blocks
    starts = offsets_of(sizes)
    block_of = np.searchsorted(starts, positions, side="right") - 1
    chosen = np.empty_like(positions)
    for block in np.unique(block_of).tolist():
        inside = block_of == block
        order = _shuffled(int(sizes[block]), seed, epoch, block)
        chosen[inside] = block + blocks * order[positions[inside] - starts[block]]
    return chosen


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int, block: int) -> Ints:
    return np.random.default_rng([seed, epoch, block]).permutation(count)
