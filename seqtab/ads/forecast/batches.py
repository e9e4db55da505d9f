"""The default model's batches: inputs from before each row's moment, and targets from after it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from seqtab.ads.batches import Targets, TokenBatcher, TokenInputs
from seqtab.ads.features.aggregates import aggregate, attributes
from seqtab.ads.features.histories import HistoryWindow
from seqtab.ads.features.value_counts import ValueCounts
from seqtab.ads.forecast.context import context
from seqtab.ads.forecast.rows import latest_view, training_rows
from seqtab.ads.views import Draw, View
from seqtab.data.encode.arrays import Arrays, Rows
from seqtab.data.ragged import Ints, offsets_of
from seqtab.schemas.features import SECOND
from seqtab.schemas.recipes import Forecast, Recipe
from seqtab.train.ranks import Ranks
from seqtab.train.rng import uniform

VALUE_HORIZONS = [-3, -1]  # the horizons for which the model predicts which values come up


def leading_tokens(plan: Forecast) -> int:
    """Count the tokens before the events: the summary, or format 1's three tables, and [CLS]."""
    return 4 if plan.format_1 else 2


class ForecastInputs(NamedTuple):
    tokens: TokenInputs
    context: Tensor  # [events, columns]
    from_end: Tensor  # [events] 0 for the latest
    event_tokens: Tensor  # [events] the position of each among all tokens
    event_offsets: Tensor  # [rows] where each one's events start
    aggregates: Tensor  # [rows, columns]
    value_counts: Tensor  # [rows, values]
    attributes: Tensor  # [rows, columns]
    attributes_shown: Tensor  # [rows]; only format 1 ever hides them


class FutureTargets(NamedTuple):
    events: Tensor  # [rows, horizons] counts
    visits: Tensor  # [rows, horizons] counts
    observed: Tensor  # [rows, horizons] the share of each horizon that lies before `as_of`
    values: Tensor  # [rows, VALUE_HORIZONS, values] whether each comes up


class ForecastBatch(NamedTuple):
    inputs: ForecastInputs
    masked: Targets
    future: FutureTargets


class ForecastBatcher:
    def __init__(self, arrays: Arrays, recipe: Recipe, ranks: Ranks) -> None:
        assert recipe.forecast
        self.arrays, self.recipe, self.forecast, self.ranks = arrays, recipe, recipe.forecast, ranks
        # The attributes enter as one table, and not as the paper's token for each column.
        events_only = recipe.model_copy(update={"static": False})
        self.tokens = TokenBatcher(arrays, events_only, ranks, leading_tokens(self.forecast))
        self.value_counts = ValueCounts(
            arrays.layout.events, self.forecast.mix_values, patterns=True
        )

    def training_window(self, users: Ints, step: int) -> HistoryWindow:
        rows = training_rows(self.arrays, self.recipe, users, step)
        return self._window(self.arrays.with_noise(step), rows)

    def batch(self, users: Ints, step: int) -> ForecastBatch:
        """Return this rank's share of a training step, with masks, dropout and targets."""
        past = self.training_window(users[self.ranks.share(len(users))], step)
        view = latest_view(past, self.recipe, step)
        draws = uniform(self.recipe.optimisation.seed, Draw.STATIC_MASK, step, past.users)
        inputs = self._inputs(past, view, draws >= self.forecast.attribute_dropout)
        return ForecastBatch(inputs, self.tokens.event_targets(view, step), self.future(past))

    def inputs(self, rows: Rows) -> ForecastInputs:
        """Return the inputs from which any rows are embedded."""
        past = self._window(self.arrays, rows)
        return self._inputs(
            past, latest_view(past, self.recipe, None), np.ones(len(rows.users), bool)
        )

    def future(self, past: HistoryWindow) -> FutureTargets:
        horizons = (np.array(self.forecast.horizons) * SECOND).astype(np.int64)
        ahead = replace(past, arrays=self.arrays).following(horizons[-1])  # targets have no noise
        waits = ahead.times - past.moments[ahead.owners]
        within = waits[:, None] < horizons  # [events, horizons]
        counts = self.value_counts.count(ahead, [within[:, [each]] for each in VALUE_HORIZONS])
        observed = (self.arrays.clock.end - past.moments)[:, None] / horizons
        parts = (
            ahead.sum(within),
            ahead.sum(within & ahead.visits[:, None]),
            observed.clip(0, 1).astype(np.float32),
            (np.stack(counts, 1) > 0).astype(np.float32),
        )
        return FutureTargets(*map(self.tokens.tensor, parts))

    def _window(self, arrays: Arrays, rows: Rows) -> HistoryWindow:
        return replace(HistoryWindow.of(arrays, rows), format_1=self.forecast.format_1)

    def _counts(self, past: HistoryWindow) -> np.ndarray:
        counter, horizons = self.value_counts, self.forecast.horizons
        if past.format_1:
            return counter.count(past, [counter.visits(past) * (1 + past.decay(horizons[-1:]))])[0]
        return counter.features(past, horizons)

    def _inputs(
        self, past: HistoryWindow, view: View, attributes_shown: np.ndarray
    ) -> ForecastInputs:
        latest, horizons = view.history, self.forecast.horizons
        parts: tuple[np.ndarray, ...] = (
            context(latest, view.event_masked),
            latest.from_end,
            np.arange(len(latest.events)) + (latest.owners + 1) * self.tokens.leading,
            offsets_of(latest.lengths)[:-1],
            aggregate(past, horizons).values,
            self._counts(past),
            attributes(past).values,
            attributes_shown,
        )
        return ForecastInputs(self.tokens.inputs(view), *map(self.tokens.tensor, parts))
