"""Similarity search: the cosine between embeddings, once each dimension is standardised."""

import numpy as np
from numpy.typing import NDArray

from seqtab.data.ragged import Ints

_AT_ONCE = 256


class Nearest:
    def __init__(self, known: np.ndarray) -> None:
        known = known.astype(np.float32)
        self.mean, self.scale = known.mean(0), known.std(0) + 1e-6
        self.known = self._directions(known)

    def find(self, vectors: np.ndarray, k: int) -> tuple[Ints, NDArray[np.float32]]:
        """Rows of the known vectors and their similarities, [vectors, k], nearest first."""
        k, rows, similarities = min(k, len(self.known)), [], []
        for start in range(0, len(vectors), _AT_ONCE):
            cosines = self._directions(vectors[start : start + _AT_ONCE]) @ self.known.T
            best = np.argpartition(-cosines, k - 1)[:, :k]
            order = np.argsort(-np.take_along_axis(cosines, best, 1), kind="stable")
            rows.append(np.take_along_axis(best, order, 1))
            similarities.append(np.take_along_axis(cosines, rows[-1], 1))
        return np.concatenate(rows), np.concatenate(similarities)

    def _directions(self, vectors: np.ndarray) -> NDArray[np.float32]:
        centred = (vectors - self.mean) / self.scale
        return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)
