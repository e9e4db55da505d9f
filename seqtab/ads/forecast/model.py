"""The default model, `seqtab`, as the registry and the training loop see it."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from seqtab.ads.contract import EventLogModel, Summariser
from seqtab.ads.features.aggregates import TIME_OF_DAY, aggregate
from seqtab.ads.features.histories import HistoryWindow, in_chunks
from seqtab.ads.forecast.batches import (
    ForecastBatch,
    ForecastBatcher,
    ForecastInputs,
    FutureTargets,
)
from seqtab.ads.forecast.format_1 import Format1Network
from seqtab.ads.forecast.network import ForecastNetwork
from seqtab.ads.forecast.recipe import forecast_recipe
from seqtab.ads.forecast.rows import latest_view, training_rows
from seqtab.ads.views import VALIDATION_STEP, View, split_users, users_at
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints
from seqtab.nn.transfer import ensure_on_device
from seqtab.schemas.features import Layout
from seqtab.schemas.recipes import ModelSettings, Recipe
from seqtab.train.ranks import Ranks
from seqtab.train.rng import batch_at

_SAMPLED_USERS, _USERS_FOR_RATES = 12_000, 2000
_VALIDATION_VIEWS = 512  # few users each get several rows
_HOURS = 0.3  # the weight of hours and weekdays, by which k-means would else split similar bots up

Network = ForecastNetwork | Format1Network


def _network(layout: Layout, recipe: Recipe) -> Network:
    assert recipe.forecast
    return (Format1Network if recipe.forecast.format_1 else ForecastNetwork)(layout, recipe)


def _emphasis(layout: Layout, names: list[str], sample: list[ForecastInputs]) -> Tensor:
    """Return the weight that each aggregate has in the principal components."""
    weights = torch.tensor([_HOURS if name.startswith(TIME_OF_DAY) else 1.0 for name in names])
    # A vector's components keep their relative sizes, or its weak ones would drown the strong.
    starts = tuple(f"typical {column.name}" for column in layout.events.numeric if column.of_vector)
    of_vector = [name.startswith(starts) for name in names]
    values = torch.cat([inputs.aggregates[:, of_vector] for inputs in sample])
    variances = (values - values.nanmean(0)).nan_to_num().square().mean(0)
    weights[of_vector] = (variances / variances.mean().clamp(min=1e-12)).sqrt()
    return weights


class ForecastPretraining:
    def __init__(self, arrays: Arrays, recipe: Recipe, ranks: Ranks) -> None:
        self.recipe, self.optimisation = recipe, recipe.optimisation
        self.batcher = ForecastBatcher(arrays, recipe, ranks)
        self.training_users, self.validation_users = split_users(
            arrays.users, self.optimisation.seed
        )
        torch.manual_seed(self.optimisation.seed)
        self.model = _network(arrays.layout, recipe)
        if isinstance(self.model, ForecastNetwork):  # format 1 only starts from saved weights
            self._fit(self.model, ForecastBatcher(arrays, recipe, Ranks()))

    def training_batch(self, step: int) -> ForecastBatch:
        return self.batcher.batch(users_at(step, self.training_users, self.recipe), step)

    def validation_batches(self) -> list[ForecastBatch]:
        return self._validation

    @cached_property
    def _validation(self) -> list[ForecastBatch]:
        """The batches are kept, since building them takes longer than the network does."""
        users, size = self.validation_users, self.optimisation.batch
        return [
            self.batcher.batch(users[start : start + size], VALIDATION_STEP - round_)
            for round_ in range(min(8, -(-_VALIDATION_VIEWS // len(users))))
            for start in range(0, len(users), size)
        ]

    def _fit(self, network: ForecastNetwork, batcher: ForecastBatcher) -> None:
        """Fit the principal components and the base rates. Every rank uses the same sample."""
        arrays, training, seed = batcher.arrays, self.training_users, self.optimisation.seed
        users = training[batch_at(0, len(training), _SAMPLED_USERS, seed)]
        chunks = in_chunks(arrays, np.sort(users))
        sample = [batcher.inputs(arrays.final_rows(some)) for some in chunks]
        names = aggregate(HistoryWindow.final(arrays, users[:0]), batcher.forecast.horizons).names
        network.summary.fit(sample, _emphasis(arrays.layout, names, sample))
        chunks = in_chunks(arrays, users[:_USERS_FOR_RATES])
        futures = [batcher.future(batcher.training_window(some, 0)) for some in chunks]
        network.future.start(FutureTargets(*map(torch.cat, zip(*futures, strict=True))))


class ForecastEmbedder:
    def __init__(self, model: Network, arrays: Arrays, recipe: Recipe, ranks: Ranks) -> None:
        self.model, self.arrays, self.width = (
            ensure_on_device(model, ranks.device),
            arrays,
            recipe.output,
        )
        self.batcher = ForecastBatcher(arrays, recipe, ranks)

    def __len__(self) -> int:
        return self.arrays.users

    def __call__(self, rows: Ints) -> Tensor:
        chunks = in_chunks(self.arrays, rows)
        return torch.cat(
            [self.model.embed(self.batcher.inputs(self.arrays.final_rows(some))) for some in chunks]
        )


class ForecastModel(EventLogModel):
    """Learns an embedding that sums up a history and predicts what follows it."""

    def recipe(self, arrays: Arrays, settings: ModelSettings) -> Recipe:
        return forecast_recipe(self.name, arrays, settings)

    def network(self, layout: Layout, recipe: Recipe) -> Network:
        return _network(layout, recipe)

    def objective(self, arrays: Arrays, recipe: Recipe, ranks: Ranks) -> ForecastPretraining:
        return ForecastPretraining(arrays, recipe, ranks)

    def embedder(
        self, network: nn.Module, arrays: Arrays, recipe: Recipe, ranks: Ranks
    ) -> ForecastEmbedder:
        assert isinstance(network, Network)
        return ForecastEmbedder(network, arrays, recipe, ranks)

    def summariser(self, network: nn.Module, recipe: Recipe) -> Summariser | None:
        if not isinstance(network, ForecastNetwork) or "past" in network.without:
            return None
        assert recipe.forecast
        return Summariser(recipe.forecast.horizons, network.summary.of_tables)

    def view(self, arrays: Arrays, recipe: Recipe, users: Ints, step: int) -> View:
        return latest_view(
            HistoryWindow.of(arrays, training_rows(arrays, recipe, users, step)), recipe, step
        )
