"""What each rank does for this flow. See `seqtab.train.objective`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, load_file
from torch import Tensor

from seqtab.ads.batches import TokenBatch, TokenBatcher
from seqtab.ads.forecast.model import ForecastNetwork
from seqtab.ads.forecast.work import ForecastEmbedder, ForecastPretraining
from seqtab.ads.paper.model import PaperNetwork
from seqtab.ads.views import VALIDATION_STEP, split_users, users_at, whole_view
from seqtab.data.encode.arrays import Arrays
from seqtab.data.integrity import blaming_damage
from seqtab.data.model_folder import WEIGHTS, SavedModel
from seqtab.data.ragged import Ints
from seqtab.nn.transfer import placed
from seqtab.schemas.features import Layout
from seqtab.schemas.recipes import Recipe
from seqtab.schemas.training import Job
from seqtab.train.objective import Embedder
from seqtab.train.ranks import Ranks

_EVENTS_AT_ONCE = 65_536


class PaperPretraining:
    def __init__(self, arrays: Arrays, recipe: Recipe, ranks: Ranks) -> None:
        self.recipe, self.optimisation = recipe, recipe.optimisation
        torch.manual_seed(self.optimisation.seed)
        self.model = PaperNetwork(arrays.layout, recipe)
        self.batcher = TokenBatcher(arrays, recipe, ranks)
        self.training_users, self.validation_users = split_users(
            arrays.users, self.optimisation.seed
        )

    def training_batch(self, step: int) -> TokenBatch:
        return self.batcher.batch(users_at(step, self.training_users, self.recipe), step)

    def validation_batches(self) -> Iterator[TokenBatch]:
        users, size = self.validation_users, self.optimisation.batch
        for start in range(0, len(users), size):
            yield self.batcher.batch(users[start : start + size], VALIDATION_STEP)


class PaperEmbedder:
    def __init__(self, model: PaperNetwork, arrays: Arrays, recipe: Recipe, ranks: Ranks) -> None:
        self.model, self.arrays, self.recipe = placed(model, ranks.device), arrays, recipe
        self.batcher = TokenBatcher(arrays, recipe, ranks)
        self.width = recipe.output

    def __len__(self) -> int:
        return self.arrays.users

    def __call__(self, rows: Ints) -> Tensor:
        # Fewer users at once where histories may be long.
        parts = np.array_split(rows, -(-len(rows) * self.recipe.max_events // _EVENTS_AT_ONCE))
        views = (whole_view(self.arrays, self.recipe, some) for some in parts if len(some))
        return torch.cat([self.model.embed(self.batcher.inputs(view)) for view in views])


def pretraining(
    arrays: Arrays, recipe: Recipe, ranks: Ranks
) -> PaperPretraining | ForecastPretraining:
    return (ForecastPretraining if recipe.forecast else PaperPretraining)(arrays, recipe, ranks)


def trained_model(
    layout: Layout, recipe: Recipe, weights: Mapping[str, Tensor]
) -> PaperNetwork | ForecastNetwork:
    with torch.random.fork_rng([]):  # loading a model is no reason to move a caller's seed
        model = ForecastNetwork(layout, recipe) if recipe.forecast else PaperNetwork(layout, recipe)
    model.load_state_dict(weights)
    if isinstance(model, PaperNetwork):
        model.fill_untrained(layout)
    return model.eval()


def saved_network(saved: SavedModel) -> PaperNetwork | ForecastNetwork:
    """The network of a model folder. Weights of another shape are refused."""
    with blaming_damage(saved.folder / WEIGHTS):
        described = saved.description
        return trained_model(described.layout, described.recipe, load(saved.files[WEIGHTS]))


def embedder_for(
    model: PaperNetwork | ForecastNetwork, arrays: Arrays, recipe: Recipe, ranks: Ranks
) -> Embedder:
    if isinstance(model, PaperNetwork):
        return PaperEmbedder(model, arrays, recipe, ranks)
    return ForecastEmbedder(model, arrays, recipe, ranks)


def trained_embedder(arrays: Arrays, recipe: Recipe, weights: Path, ranks: Ranks) -> Embedder:
    model = trained_model(arrays.layout, recipe, load_file(weights))
    return embedder_for(model, arrays, recipe, ranks)


def objective(job: Job, ranks: Ranks) -> PaperPretraining | ForecastPretraining:
    return pretraining(Arrays.open(job.arrays), Recipe.read(job.recipe), ranks)


def embedder(job: Job, ranks: Ranks) -> Embedder:
    return trained_embedder(Arrays.open(job.arrays), Recipe.read(job.recipe), job.weights, ranks)
