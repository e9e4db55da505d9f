"""Finds nearest neighbours by cosine similarity, after standardising each dimension."""

import numpy as np
from numpy.typing import NDArray

from seqtab.data.ragged import Ints

_BATCH_SIZE = 256


class NearestNeighbours:
    def __init__(self, known: np.ndarray) -> None:
        known = known.astype(np.float32)
        self.mean, self.scale = known.mean(0), known.std(0) + 1e-6
        self.known = self._unit_vectors(known)

    def find(self, vectors: np.ndarray, k: int) -> tuple[Ints, NDArray[np.float32]]:
        """Return the nearest known rows and their similarities, both [vectors, k], best first."""
        k = min(k, len(self.known))
        rows, similarities = [], []
        for start in range(0, len(vectors), _BATCH_SIZE):
            cosines = self._unit_vectors(vectors[start : start + _BATCH_SIZE]) @ self.known.T
            best = np.argpartition(-cosines, k - 1)[:, :k]
            order = np.argsort(-np.take_along_axis(cosines, best, 1), kind="stable")
            rows.append(np.take_along_axis(best, order, 1))
            similarities.append(np.take_along_axis(cosines, rows[-1], 1))
        return np.concatenate(rows), np.concatenate(similarities)

    def _unit_vectors(self, vectors: np.ndarray) -> NDArray[np.float32]:
        centred = (vectors - self.mean) / self.scale
        return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)
