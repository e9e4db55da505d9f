"""Draws the training rows of the default model: users at random earlier moments, the cut-offs."""

import numpy as np

from seqtab.ads.features.histories import HistoryWindow
from seqtab.ads.views import Draw, View
from seqtab.data.encode.arrays import Arrays, Rows
from seqtab.data.ragged import Ints
from seqtab.schemas.recipes import Recipe
from seqtab.train.rng import uniform


def training_rows(arrays: Arrays, recipe: Recipe, users: Ints, step: int) -> Rows:
    """Draw a moment after each user's first event. Some users keep their final moment."""
    assert recipe.forecast
    seed, final = recipe.optimisation.seed, HistoryWindow.final(arrays, users)
    share = uniform(seed, Draw.CUT, step, users)
    starts = np.minimum(final.starts, len(arrays.times) - 1)
    if arrays.clock.as_of is None:
        # A final row's ages then count from its last event, so these lie just after one too.
        moments = arrays.times[starts + (share * final.lengths).astype(np.int64)] + 1
    else:
        first = arrays.times[starts] + 1
        moments = first + (share * (final.moments - first)).astype(np.int64)
    stays_final = uniform(seed, Draw.WHOLE, step, users) < recipe.forecast.whole_share
    stays_final |= final.lengths == 0
    return Rows(users, np.where(stays_final, final.reference_times, moments))


def latest_view(past: HistoryWindow, recipe: Recipe, step: int | None) -> View:
    """Return the events that the transformer reads. Without a training step, none is masked."""
    latest = past.latest(recipe.max_events)
    masked = np.zeros(len(latest.events), bool)
    if step is not None:
        masked = (
            uniform(recipe.optimisation.seed, Draw.EVENT_MASK, step, latest.events)
            < recipe.mask_rate
        )
    return View(latest, masked, np.zeros((len(past.users), 0), bool))
