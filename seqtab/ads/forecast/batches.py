"""Cut histories as tensors: the inputs from before the cut, and the targets from after it."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from seqtab.ads import batches as events
from seqtab.ads.features.aggregates import aggregate, attributes
from seqtab.ads.features.histories import SECOND, HistoryWindow, first_from
from seqtab.ads.features.value_counts import ValueCounts
from seqtab.ads.forecast.context import context
from seqtab.ads.forecast.cuts import cut, latest_view
from seqtab.ads.views import Draw, View
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints, offsets_of
from seqtab.schemas.recipes import Recipe
from seqtab.train.ranks import Ranks
from seqtab.train.rng import uniform

LEADING = 4  # tokens before the events: aggregates, mixes, attributes, [CLS]
VALUE_HORIZONS = [-3, -1]


class ForecastInputs(NamedTuple):
    tokens: events.TokenInputs
    context: Tensor  # [events, columns]
    from_end: Tensor  # [events] 0 for the latest
    event_tokens: Tensor  # [events]
    event_offsets: Tensor  # [users] where each one's events start
    aggregates: Tensor  # [users, columns]
    mixes: Tensor  # [users, values] visits with each value; recent ones count up to twice
    attributes: Tensor  # [users, columns]
    attributes_shown: Tensor  # [users]


class FutureTargets(NamedTuple):
    events: Tensor  # [users, horizons] counts
    visits: Tensor  # [users, horizons]
    observed: Tensor  # [users, horizons] the share of each horizon that lies before `as_of`
    values: Tensor  # [users, VALUE_HORIZONS, values] whether each comes up


class ForecastBatch(NamedTuple):
    inputs: ForecastInputs
    masked: events.Targets
    future: FutureTargets


class ForecastBatcher:
    def __init__(self, arrays: Arrays, recipe: Recipe, ranks: Ranks) -> None:
        assert recipe.forecast
        self.arrays, self.recipe, self.forecast, self.ranks = arrays, recipe, recipe.forecast, ranks
        self.events = events.TokenBatcher(
            arrays, recipe.model_copy(update={"static": False}), ranks, LEADING
        )
        self.mixes = ValueCounts(
            arrays.layout.events,
            self.forecast.mix_values,
            patterns=True,
            skips_missing=self.forecast.skips_missing,
        )

    def cut(self, users: Ints, step: int) -> HistoryWindow:
        return cut(self.arrays.forgetful(step), self.recipe, users, step)

    def batch(self, users: Ints, step: int) -> ForecastBatch:
        """This rank's share of `users`, with its targets."""
        past = self.cut(users[self.ranks.share(len(users))], step)
        view = latest_view(past, self.recipe, step)
        draws = uniform(self.recipe.optimisation.seed, Draw.STATIC_MASK, step, past.users)
        inputs = self.inputs(past, view, draws >= self.forecast.attribute_dropout)
        return ForecastBatch(inputs, self.events.event_targets(view, step), self.future(past))

    def whole(self, users: Ints) -> ForecastInputs:
        past = HistoryWindow.whole(self.arrays, users)
        return self.inputs(past, latest_view(past, self.recipe, None), np.ones(len(users), bool))

    def inputs(
        self, past: HistoryWindow, view: View, attributes_shown: np.ndarray
    ) -> ForecastInputs:
        latest, horizons = past.latest(self.recipe.max_events), self.forecast.horizons
        parts: tuple[np.ndarray, ...] = (
            context(latest, view.event_masked, self.forecast.skips_missing),
            latest.from_end,
            np.arange(len(latest.rows)) + (latest.owners + 1) * LEADING,
            offsets_of(latest.lengths)[:-1],
            aggregate(past, horizons, self.forecast.skips_missing).values,
            self.mixes.visits(past, horizons[-1]),
            attributes(past.arrays, past.users).values,
            attributes_shown,
        )
        return ForecastInputs(
            self.events.inputs(view, past.arrays.events), *map(self.events.tensor, parts)
        )

    def future(self, past: HistoryWindow) -> FutureTargets:
        reach = (np.array(self.forecast.horizons) * SECOND).astype(np.int64)
        ends = first_from(self.arrays, past.users, past.now + reach[-1])
        ahead = HistoryWindow(self.arrays, past.users, past.ends, ends, past.now)
        within = (ahead.times - past.now[ahead.owners])[:, None] < reach  # [events, horizons]
        counts = self.mixes.count(ahead, [within[:, [horizon]] for horizon in VALUE_HORIZONS])
        parts = (
            ahead.sum(within),
            ahead.sum(within & ahead.visits[:, None]),
            ((self.arrays.clock.end - past.now)[:, None] / reach).clip(0, 1).astype(np.float32),
            (np.stack(counts, 1) > 0).astype(np.float32),
        )
        return FutureTargets(*map(self.events.tensor, parts))
