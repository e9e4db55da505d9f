"""Where histories are cut, and how far ahead of a cut the embedding is asked to see."""

import numpy as np

from seqtab.ads.features.histories import HistoryWindow
from seqtab.ads.views import Draw, View
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints
from seqtab.schemas.recipes import Recipe
from seqtab.train.rng import uniform


def cut(arrays: Arrays, recipe: Recipe, users: Ints, step: int) -> HistoryWindow:
    """Each history up to a random moment after its first event; some are left whole."""
    assert recipe.forecast
    seed, forecast = recipe.optimisation.seed, recipe.forecast
    whole, place = HistoryWindow.whole(arrays, users), uniform(seed, Draw.CUT, step, users)
    starts = np.minimum(whole.starts, len(arrays.times) - 1)
    if arrays.clock.as_of is None:
        # At inference such a history ends with an event, so a cut comes right after one.
        now = arrays.times[starts + (place * whole.lengths).astype(np.int64)] + 1
    else:
        first = arrays.times[starts] + 1
        now = first + (place * (whole.now - first)).astype(np.int64)
    uncut = (uniform(seed, Draw.WHOLE, step, users) < forecast.whole_share) | (whole.lengths == 0)
    return HistoryWindow.before(arrays, users, np.where(uncut, whole.now, now))


def latest_view(past: HistoryWindow, recipe: Recipe, step: int | None) -> View:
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
