"""Finds nearest neighbours by cosine similarity, after standardising each dimension."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from seqtab.data.ragged import Ints

_BATCH_SIZE = 256


class NearestNeighbours:
    def __init__(self, known: np.ndarray) -> None:
        known = known.astype(np.float32)
        self.mean, self.deviation = known.mean(0), known.std(0)
        self.known = unit_vectors(known, self.mean, self.deviation)

    def find(self, vectors: np.ndarray, k: int) -> tuple[Ints, NDArray[np.float32]]:
        """Return the nearest known rows and their similarities, both [vectors, k], best first."""
        return nearest_in([self.known], unit_vectors(vectors, self.mean, self.deviation), k)


def unit_vectors(vectors: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Standardise each dimension, and scale each vector to a length of 1."""
    centred = (vectors - mean) / (deviation + 1e-6)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)


def nearest_in(
    blocks: Iterable[np.ndarray], queries: np.ndarray, k: int
) -> tuple[Ints, NDArray[np.float32]]:
    """Return the rows with the highest dot products, and those, both [queries, k], best first.

    The rows are numbered through all `blocks`, of which only one is in memory at a time.
    """
    rows, scores = np.zeros((len(queries), 0), np.int64), np.zeros((len(queries), 0), np.float32)
    batches, done = range(0, len(queries), _BATCH_SIZE), 0
    for block in blocks:
        found = [_highest(queries[i : i + _BATCH_SIZE] @ block.T, k) for i in batches]
        places, products = map(np.concatenate, zip(*found, strict=True))
        kept, scores = _highest(np.hstack([scores, products]), k)
        rows = np.take_along_axis(np.hstack([rows, done + places]), kept, 1)
        done += len(block)
    return rows, scores


def _highest(scores: np.ndarray, k: int) -> tuple[Ints, NDArray[np.float32]]:
    """Return the places of each row's `k` highest scores, and those scores, best first."""
    k = min(k, scores.shape[1])
    best = np.argpartition(-scores, k - 1)[:, :k]
    order = np.argsort(-np.take_along_axis(scores, best, 1), kind="stable")
    places = np.take_along_axis(best, order, 1)
    return places, np.take_along_axis(scores, places, 1)
