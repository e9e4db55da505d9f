"""Chooses hard negatives for the next-part task: false continuations of a similar magnitude."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.terms import signed_log10, term_records


def profiles(logs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Summarise the parts' logarithms by ends, mean and spread: [..., terms] -> [4, ...]."""
    return np.stack([logs[..., 0], logs[..., -1], logs.mean(-1), logs.std(-1)])


def closest(
    profile: NDArray[np.float64], pool: NDArray[np.float64], differs: Callable[[int], bool]
) -> int | None:
    """Return the index of the nearest profile in a [4, parts] pool that `differs` accepts."""
    distances = np.square(pool - profile[:, None]).sum(0)
    for _ in range(len(distances)):
        best = int(distances.argmin())
        if differs(best):
            return best
        distances[best] = np.inf
    return None


def matched_negatives(parts: Sequence[Sequence[int]]) -> list[int]:
    """Return, for each part, the index of the different part that is closest in magnitude."""
    exact = [tuple(part) for part in parts]
    if len(set(exact)) < 2 or not all(exact):
        raise ValueError("Matching needs at least two different parts, and no empty one.")
    pool = np.stack([profiles(signed_log10(term_records(part))) for part in exact], 1)

    def match(index: int) -> int:
        found = closest(pool[:, index], pool, lambda other: exact[other] != exact[index])
        assert found is not None
        return found

    return [match(index) for index in range(len(exact))]
