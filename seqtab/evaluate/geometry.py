"""The shape of a set of embeddings: a map of them, and whether they have collapsed."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from seqtab.evaluate.bots.clusters import standardising

_POINTS = 6000


class Geometry(NamedTuple):
    points: np.ndarray  # [sampled users, 2] the first two principal components
    flagged: np.ndarray  # [sampled users]
    directions: float  # the effective rank: e to the entropy of the components' variances


def geometry(vectors: np.ndarray, bots: Path | None) -> Geometry:
    rows = np.random.default_rng(0).permutation(len(vectors))[:_POINTS]
    flagged = np.zeros(len(vectors), bool)
    if bots:
        flagged = pq.ParquetFile(bots / "bots.parquet").read(["flagged"])["flagged"].to_numpy()
    mean, scale = standardising(vectors[rows])
    standard = ((vectors[rows] - mean) / scale).astype(np.float64)
    variances, axes = np.linalg.eigh(standard.T @ standard)
    shares = variances[variances > 1e-6] / max(variances.sum(), 1e-6)
    directions = float(np.exp(-shares @ np.log(shares))) if len(shares) else 0.0
    return Geometry(standard @ axes[:, :-3:-1], flagged[rows], directions)
