"""The paper's models, as the registry and the training loop see them."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from seqtab.ads.batches import TokenBatch, TokenBatcher
from seqtab.ads.contract import EventLogModel
from seqtab.ads.paper.network import PaperNetwork
from seqtab.ads.paper.recipe import paper_recipe
from seqtab.ads.views import VALIDATION_STEP, View, split_users, training_view, users_at, whole_view
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints
from seqtab.nn.transfer import ensure_on_device
from seqtab.schemas.features import Layout
from seqtab.schemas.recipes import ModelSettings, Recipe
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
        self.model, self.arrays, self.recipe = ensure_on_device(model, ranks.device), arrays, recipe
        self.batcher = TokenBatcher(arrays, recipe, ranks)
        self.width = recipe.output

    def __len__(self) -> int:
        return self.arrays.users

    def __call__(self, rows: Ints) -> Tensor:
        # Fewer users at once where histories may be long.
        parts = np.array_split(rows, -(-len(rows) * self.recipe.max_events // _EVENTS_AT_ONCE))
        views = (whole_view(self.arrays, self.recipe, some) for some in parts if len(some))
        return torch.cat([self.model.embed(self.batcher.inputs(view)) for view in views])


class MaskedModel(EventLogModel):
    """Sequence MLM, and with attributes Sequence + Tab MLM: masking and a contrastive loss."""

    task = "masked"

    def recipe(self, arrays: Arrays, settings: ModelSettings) -> Recipe:
        return paper_recipe(self.name, self.task, arrays.users, settings)

    def network(self, layout: Layout, recipe: Recipe) -> PaperNetwork:
        return PaperNetwork(layout, recipe)

    def objective(self, arrays: Arrays, recipe: Recipe, ranks: Ranks) -> PaperPretraining:
        return PaperPretraining(arrays, recipe, ranks)

    def embedder(
        self, network: nn.Module, arrays: Arrays, recipe: Recipe, ranks: Ranks
    ) -> PaperEmbedder:
        assert isinstance(network, PaperNetwork)
        return PaperEmbedder(network, arrays, recipe, ranks)

    def view(self, arrays: Arrays, recipe: Recipe, users: Ints, step: int) -> View:
        return training_view(arrays, recipe, users, step)

    def load(self, layout: Layout, recipe: Recipe, weights: Mapping[str, Tensor]) -> nn.Module:
        network = super().load(layout, recipe, weights)
        assert isinstance(network, PaperNetwork)
        network.fill_untrained(layout)
        return network


class CausalModel(MaskedModel):
    """Sequence GPT, which predicts each next event."""

    task = "next"
