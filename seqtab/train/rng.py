"""Randomness as a pure function of its keys.

A draw does not depend on the batch, the rank or what was drawn before it, so any number of ranks
see the same views, and a resumed run continues exactly.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqtab.data.ragged import Ints, offsets_of

BLOCK = 2**20  # the most examples that are put in order at once


def uniform(*keys: ArrayLike) -> NDArray[np.float64]:
    """A number in [0, 1) for each element of the broadcast integer keys (SplitMix64's mixer)."""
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
    """Which of `examples` a step reads. An epoch's last batch is filled up from its first."""
    epoch, index = divmod(step, steps_per_epoch(examples, batch))
    places = index * batch + np.arange(min(batch, examples))
    places, blocks = places % examples, -(-examples // BLOCK)
    # An epoch takes every `blocks`-th example in turn, so no order of all of them is ever held.
    sizes = (examples - np.arange(blocks) + blocks - 1) // blocks
    starts = offsets_of(sizes)
    block_of, chosen = np.searchsorted(starts, places, side="right") - 1, np.empty_like(places)
    for block in np.unique(block_of).tolist():
        own, order = block_of == block, _shuffled(int(sizes[block]), seed, epoch, block)
        chosen[own] = block + blocks * order[places[own] - starts[block]]
    return chosen


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int, block: int) -> Ints:
    return np.random.default_rng([seed, epoch, block]).permutation(count)
