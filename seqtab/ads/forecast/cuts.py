"""Where histories are cut, and how far ahead of a cut the embedding is asked to see."""

import numpy as np

from seqtab.ads.histories import SECOND, Stretch
from seqtab.ads.views import Draw, View
from seqtab.data.arrays import Arrays
from seqtab.nn.ragged import Ints
from seqtab.schemas.recipes import Recipe
from seqtab.train.chance import uniform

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


def cut(arrays: Arrays, recipe: Recipe, users: Ints, step: int) -> Stretch:
    """Each history up to a random moment after its first event; some are left whole."""
    assert recipe.forecast
    seed, forecast = recipe.optimisation.seed, recipe.forecast
    whole, place = Stretch.whole(arrays, users), uniform(seed, Draw.CUT, step, users)
    starts = np.minimum(whole.starts, len(arrays.times) - 1)
    if arrays.clock.as_of is None:
        # At inference such a history ends with an event, so a cut comes right after one.
        now = arrays.times[starts + (place * whole.lengths).astype(np.int64)] + 1
    else:
        first = arrays.times[starts] + 1
        now = first + (place * (whole.now - first)).astype(np.int64)
    uncut = (uniform(seed, Draw.WHOLE, step, users) < forecast.whole_share) | (whole.lengths == 0)
    return Stretch.before(arrays, users, np.where(uncut, whole.now, now))


def latest_view(past: Stretch, recipe: Recipe, step: int | None) -> View:
    """The events that the transformer reads. Without a step, none is masked."""
    latest = past.latest(recipe.max_events)
    masked = np.zeros(len(latest.rows), bool)
    if step is not None:
        masked = (
            uniform(recipe.optimisation.seed, Draw.EVENT_MASK, step, latest.rows) < recipe.mask_rate
        )
    return View(
        past.users, latest.lengths, latest.rows, masked, np.zeros((len(past.users), 0), bool)
    )
