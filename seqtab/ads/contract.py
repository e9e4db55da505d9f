"""What every model of event logs has in common, and what is left for each to define."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load, load_file
from torch import Tensor, nn

from seqtab.ads.features.histories import Floats
from seqtab.ads.views import View, split_users, users_at, whole_view
from seqtab.data.encode.arrays import Arrays
from seqtab.data.integrity import reporting_damage
from seqtab.data.model_folder import WEIGHTS, SavedModel
from seqtab.data.ragged import Ints
from seqtab.schemas.features import Layout
from seqtab.schemas.recipes import ModelSettings, Recipe, ViewPlan
from seqtab.train.objective import Embedder, Model
from seqtab.train.ranks import Ranks
from seqtab.train.rng import steps_per_epoch

_DESCRIBED_STEPS, _PREVIEWED_USERS = 8, 4


class Summariser(NamedTuple):
    """Computes the part of an embedding that sums up the past, and that no training has shaped."""

    horizons: tuple[float, ...]  # with which its input tables must be made
    # From the aggregates, the value counts and the attributes to [rows, components].
    compute: Callable[[Floats, Floats, Floats], Floats]


class EventLogModel(Model[Arrays, Recipe]):
    """A subclass defines `recipe`, `network`, `objective` and `embedder`."""

    @abstractmethod
    def network(self, layout: Layout, recipe: Recipe) -> nn.Module:
        """Build the untrained network, into which the weights of `Objective.model` are loaded."""

    @abstractmethod
    def embedder(
        self, network: nn.Module, arrays: Arrays, recipe: Recipe, ranks: Ranks
    ) -> Embedder:
        """Pair a trained network with the rows of `arrays`."""

    def summariser(self, network: nn.Module, recipe: Recipe) -> Summariser | None:
        """Return what predictions may read of the embedding at past moments, if anything."""
        return None

    def view(self, arrays: Arrays, recipe: Recipe, users: Ints, step: int) -> View:
        """Return the events that a training step reads, for `describe`. Training does not call it.

        By default they are the latest ones, with nothing masked.
        """
        return whole_view(arrays, recipe, users)

    def open_arrays(self, folder: Path) -> Arrays:
        return Arrays.open(folder)

    def read_recipe(self, file: Path) -> Recipe:
        return Recipe.read(file)

    def continued(self, arrays: Arrays, earlier: Recipe, settings: ModelSettings) -> Recipe:
        """Return a recipe that trains an earlier one's network further, on new data."""
        kept = earlier.optimisation.model_dump(include={"batch", "learning_rate", "optimiser"})
        kept = {key: getattr(settings, key) or value for key, value in kept.items()}
        fresh = self.recipe(arrays, settings.model_copy(update=kept))
        return earlier.model_copy(update={"optimisation": fresh.optimisation})

    def load(self, layout: Layout, recipe: Recipe, weights: Mapping[str, Tensor]) -> nn.Module:
        """Return the trained network, ready to embed."""
        with torch.random.fork_rng([]):  # loading a model is no reason to move a caller's seed
            network = self.network(layout, recipe)
        network.load_state_dict(weights)
        return network.eval()

    def load_saved(self, saved: SavedModel) -> nn.Module:
        """Return the network of a model folder. Weights of another shape are refused."""
        with reporting_damage(saved.folder / WEIGHTS):
            described = saved.description
            return self.load(described.layout, described.recipe, load(saved.files[WEIGHTS]))

    def trained_embedder(
        self, arrays: Arrays, recipe: Recipe, weights: Path, ranks: Ranks
    ) -> Embedder:
        network = self.load(arrays.layout, recipe, load_file(weights))
        return self.embedder(network, arrays, recipe, ranks)

    def describe(self, arrays: Arrays, recipe: Recipe) -> ViewPlan:
        plan, lengths = recipe.optimisation, arrays.lengths_of(arrays.typical_users)
        training, validation = split_users(arrays.users, plan.seed)
        views = [
            self.view(arrays, recipe, users_at(step, training, recipe), step)
            for step in range(_DESCRIBED_STEPS)
        ]
        return ViewPlan(
            training_users=len(training),
            validation_users=len(validation),
            epochs=plan.steps / steps_per_epoch(len(training), plan.batch),
            truncated_users=float(np.mean(lengths > recipe.max_events)),
            events_seen=float(np.minimum(lengths, recipe.max_events).sum() / lengths.sum()),
            masked_events=_share([view.event_masked for view in views]),
            masked_static=_share([view.static_masked for view in views]),
            preview=_preview(
                self.view(arrays, recipe, views[0].history.users[:_PREVIEWED_USERS], 0)
            ),
        )


def _share(masks: list[NDArray[np.bool_]]) -> float:
    return float(sum(mask.sum() for mask in masks) / max(1, sum(mask.size for mask in masks)))


def _preview(view: View) -> list[str]:
    """Draw each sequence as its attributes, `|` and its events, with `#` for what is masked."""
    events = np.split(view.event_masked, np.cumsum(view.history.lengths)[:-1])
    return [
        "|".join("".join(np.where(mask, "#", ".")) for mask in (view.static_masked[i], events[i]))
        for i in np.argsort(view.history.users, kind="stable")
    ]
