"""Principal components of a sample of embeddings, for the map of users and to detect collapse."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from seqtab.data.outputs import count_rows, read_embeddings, read_rows
from seqtab.evaluate.linear import mean_and_scale

_POINTS = 6000


class Geometry(NamedTuple):
    points: np.ndarray  # [sampled users, 2] the first two principal components
    flagged: np.ndarray  # [sampled users]
    effective_rank: float  # e to the entropy of the components' variances


def mapped_rows(users: int) -> np.ndarray:
    """Return the rows of the users who are drawn on the map."""
    return np.sort(np.random.default_rng(0).choice(users, min(users, _POINTS), replace=False))


def geometry(embeddings: Path, bots: Path | None) -> Geometry:
    rows = mapped_rows(count_rows(embeddings))
    flagged = np.zeros(len(rows), bool)
    if bots:
        flagged = read_rows(bots / "bots.parquet", "flagged", rows)
    vectors = read_embeddings(embeddings, rows)
    mean, scale = mean_and_scale(vectors)
    standard = ((vectors - mean) / scale).astype(np.float64)
    variances, axes = np.linalg.eigh(standard.T @ standard)
    shares = variances[variances > 1e-6] / max(variances.sum(), 1e-6)
    effective_rank = float(np.exp(-shares @ np.log(shares))) if len(shares) else 0.0
    return Geometry(standard @ axes[:, :-3:-1], flagged, effective_rank)
