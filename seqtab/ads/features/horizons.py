"""The time scales of a log: how far back "recent" reaches, and how far ahead a model predicts."""

import numpy as np

from seqtab.data.encode.arrays import Arrays
from seqtab.schemas.features import SECOND

HORIZONS = 6
_SAMPLED_GAPS = 200_000


def horizons_of(arrays: Arrays) -> tuple[float, ...]:
    """Return horizons in seconds, in geometric steps from a short gap to a third of the log."""
    events = np.arange(1, len(arrays.times), max(1, len(arrays.times) // _SAMPLED_GAPS))
    events = events[arrays.offsets[np.searchsorted(arrays.offsets, events)] != events]
    gaps = (arrays.times[events] - arrays.times[events - 1]) / SECOND
    # A log that starts with a trickle is measured from where it gets going.
    start = max(
        arrays.clock.start, np.quantile(arrays.times[events], 0.01) if len(events) else -np.inf
    )
    if arrays.clock.lookback and arrays.clock.as_of is not None:
        start = max(start, arrays.clock.oldest(arrays.clock.as_of))
    longest = max((arrays.clock.end - start) / SECOND / 3, 1e-3)
    short = float(np.quantile(gaps[gaps > 0], 0.25)) if (gaps > 0).any() else longest
    steps = np.geomspace(min(short, longest / 8), longest, HORIZONS)
    return tuple(float(f"{seconds:.4g}") for seconds in steps)
