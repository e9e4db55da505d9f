"""What every model of integer sequences has in common, and what is left for each to define."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from seqtab.bertis.answering.predictor import Network
from seqtab.bertis.arrays import SequenceArrays
from seqtab.data.integrity import reporting_damage
from seqtab.data.ragged import Ints
from seqtab.errors import InputError
from seqtab.schemas.bertis_recipes import SequenceRecipe, read_recipe
from seqtab.schemas.recipes import ModelSettings
from seqtab.schemas.training import Optimisation, Optimiser
from seqtab.train.objective import Model
from seqtab.train.ranks import Ranks
from seqtab.train.rng import steps_per_epoch

PREVIEWED = 4  # how many training examples the report shows
_FEWEST_STEPS = 50
_VALIDATION_EXAMPLES, _VALIDATION_BATCH = 512, 128
_Recipe = TypeVar("_Recipe", bound=SequenceRecipe)


class SequenceSize(NamedTuple):
    width: int
    blocks: int
    heads: int
    batch: int
    learning_rate: float
    steps: int  # the default, given enough data


class SequenceEmbedder:
    def __init__(self, model: Any, arrays: SequenceArrays) -> None:
        self.model, self.arrays, self.width = model.eval(), arrays, model.embedding_width

    def __len__(self) -> int:
        return len(self.arrays)

    def __call__(self, rows: Ints) -> Tensor:
        return self.model.embed([self.arrays[row] for row in rows.tolist()])


class IntegerSequenceModel(Model[SequenceArrays, _Recipe]):
    """A subclass defines `recipe_for`, `describe`, `network`, `objective` and `predictor`."""

    most_epochs: int  # beyond these, little data is only memorised
    optimiser: Optimiser  # the default
    clip: float | None

    @abstractmethod
    def recipe_for(self, sequences: int, settings: ModelSettings) -> _Recipe:
        """Fix the recipe, for that many training sequences."""

    @abstractmethod
    def network(self, recipe: _Recipe) -> nn.Module:
        """Build the network, which must have `embed` and `embedding_width`."""

    @abstractmethod
    def predictor(self, recipe: _Recipe, weights: Path | None) -> Network:
        """Wrap the network so that it answers questions about plain integers."""

    def open_arrays(self, folder: Path) -> SequenceArrays:
        return SequenceArrays.open(folder)

    def read_recipe(self, file: Path) -> Any:
        return read_recipe(file)

    def recipe(self, arrays: SequenceArrays, settings: ModelSettings) -> _Recipe:
        if not (sequences := len(arrays.rows("train"))):
            raise InputError("No sequence falls in the training split. Give more sequences.")
        return self.recipe_for(sequences, settings)

    def optimisation(
        self, size: SequenceSize, sequences: int, settings: ModelSettings
    ) -> Optimisation:
        """Fill in what the user's settings leave open."""
        batch = settings.batch or size.batch
        enough = max(self.most_epochs * steps_per_epoch(sequences, batch), _FEWEST_STEPS)
        return Optimisation(
            steps=min(size.steps, enough) if settings.steps is None else settings.steps,
            batch=batch,
            learning_rate=settings.learning_rate or size.learning_rate,
            optimiser=settings.optimiser or self.optimiser,
            schedule="warmup-decay",
            clip=self.clip,
            seed=settings.seed,
        )

    def load(self, recipe: _Recipe, weights: Path | None) -> Any:
        """Return the trained network or, without weights, the one from which training starts."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.optimisation.seed)
            network = self.network(recipe)
        if weights is not None:
            with reporting_damage(weights):
                network.load_state_dict(load_file(weights))
        return network

    def trained_embedder(
        self, arrays: SequenceArrays, recipe: _Recipe, weights: Path, ranks: Ranks
    ) -> SequenceEmbedder:
        return SequenceEmbedder(self.load(recipe, weights).to(ranks.device), arrays)


def preview(masked: np.ndarray) -> str:
    """Draw a sequence, with `#` for each term that training predicts."""
    return "".join(np.where(masked, "#", "."))


def validation_shares(examples: Ints, ranks: Ranks) -> Iterator[Ints]:
    """Yield this rank's share of each batch of an evenly spread sample of `examples`."""
    spread = examples[:: -(-len(examples) // _VALIDATION_EXAMPLES)]
    for batch in np.array_split(spread, -(-len(spread) // _VALIDATION_BATCH)):
        yield batch[ranks.share(len(batch))]
