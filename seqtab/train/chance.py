"""Randomness as a pure function of its keys.

A draw does not depend on the batch, the rank or what was drawn before it, so any number of ranks
see the same views, and a resumed run continues exactly.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqtab.nn.ragged import Ints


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
    return _shuffled(examples, seed, epoch)[places % examples]


@lru_cache(maxsize=1)
def _shuffled(examples: int, seed: int, epoch: int) -> Ints:
    return np.random.default_rng([seed, epoch]).permutation(examples)
