"""The time scales of a log: how far back "recent" reaches, and how far ahead a model predicts."""

import numpy as np

from seqtab.ads.features.histories import SECOND
from seqtab.data.encode.arrays import Arrays

HORIZONS = 6
_SAMPLED_GAPS = 200_000


def horizons_of(arrays: Arrays) -> tuple[float, ...]:
    """In seconds: even steps of the logarithm, from a short gap to a third of the log's span."""
    rows = np.arange(1, len(arrays.times), max(1, len(arrays.times) // _SAMPLED_GAPS))
    rows = rows[arrays.offsets[np.searchsorted(arrays.offsets, rows)] != rows]
    gaps = (arrays.times[rows] - arrays.times[rows - 1]) / SECOND
    # A log that starts with a trickle is measured from where it gets going.
    start = max(arrays.clock.start, np.quantile(arrays.times[rows], 0.01) if len(rows) else -np.inf)
    longest = max((arrays.clock.end - start) / SECOND / 3, 1e-3)
    short = float(np.quantile(gaps[gaps > 0], 0.25)) if (gaps > 0).any() else longest
    steps = np.geomspace(min(short, longest / 8), longest, HORIZONS)
    return tuple(float(f"{seconds:.4g}") for seconds in steps)
