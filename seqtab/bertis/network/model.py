"""The model `bertis`, as the registry and the training loop see it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from seqtab.bertis.arrays import SequenceArrays
from seqtab.bertis.contract import (
    PREVIEWED,
    IntegerSequenceModel,
    SequenceSize,
    preview,
    validation_shares,
)
from seqtab.bertis.network.answers import BertisNetwork
from seqtab.bertis.network.inputs import ClozeTensors
from seqtab.bertis.network.network import Bertis
from seqtab.bertis.network.views import VALIDATION_STEP, ClozeBatcher
from seqtab.data.ragged import Ints
from seqtab.schemas.bertis_recipes import BertisRecipe
from seqtab.schemas.recipes import ModelSettings
from seqtab.schemas.results.bertis import SequenceViews
from seqtab.schemas.training import EncoderShape
from seqtab.train.ranks import Ranks
from seqtab.train.rng import batch_at, steps_per_epoch

SIZES = {
    "tiny": SequenceSize(48, 2, 2, 32, 8e-3, 1000),
    "small": SequenceSize(96, 3, 3, 32, 4e-3, 5600),
    "paper": SequenceSize(256, 4, 8, 256, 2e-3, 10_000),  # the encoder of the paper on ads
    "large": SequenceSize(512, 8, 8, 512, 1e-3, 10_000),
}


class BertisPretraining:
    def __init__(
        self, network: Bertis, arrays: SequenceArrays, recipe: BertisRecipe, ranks: Ranks
    ) -> None:
        self.optimisation, self.ranks = recipe.optimisation, ranks
        self.model = network
        self.rows = arrays.rows("train")
        # A handful of sequences may have none held out.
        self.held_out = arrays.rows("validation") if len(arrays.rows("validation")) else self.rows
        self.training = ClozeBatcher(arrays, self.rows, recipe)
        self.validation = ClozeBatcher(arrays, self.held_out, recipe)

    def training_batch(self, step: int) -> ClozeTensors:
        plan = self.optimisation
        rows = self.rows[batch_at(step, len(self.rows), plan.batch, plan.seed)]
        return self._tensors(self.training, rows[self.ranks.share(len(rows))], step)

    def validation_batches(self) -> Iterator[ClozeTensors]:
        for rows in validation_shares(self.held_out, self.ranks):
            yield self._tensors(self.validation, rows, VALIDATION_STEP)

    def _tensors(self, batcher: ClozeBatcher, rows: Ints, step: int) -> ClozeTensors:
        return ClozeTensors.of(batcher.batch(rows, step), batcher.recipe.context, self.ranks.device)


class BertisModel(IntegerSequenceModel[BertisRecipe]):
    """Predicts a distribution over the integers for each gap in a sequence."""

    most_epochs, optimiser, clip = 10, "muon", 1.0

    def recipe_for(self, sequences: int, settings: ModelSettings) -> BertisRecipe:
        size = SIZES[settings.size or "small"]
        encoder = EncoderShape(
            width=size.width, blocks=size.blocks, heads=size.heads, feedforward=3 * size.width
        )
        return BertisRecipe(
            encoder=encoder,
            optimisation=self.optimisation(size, sequences, settings),
            statistics=True,
        )

    def describe(self, arrays: SequenceArrays, recipe: BertisRecipe) -> SequenceViews:
        plan, rows, lines = recipe.optimisation, arrays.rows("train"), []
        viewer = ClozeBatcher(arrays, rows[:PREVIEWED], recipe)
        for row in rows[:PREVIEWED].tolist():
            view = viewer.view(row, 0)
            masked = np.zeros(len(view.terms), bool)
            masked[view.window] = True
            lines.append(preview(masked))
        epochs = plan.steps / steps_per_epoch(len(rows), plan.batch)
        return SequenceViews(epochs=epochs, windows=None, preview=lines)

    def network(self, recipe: BertisRecipe) -> Bertis:
        return Bertis(recipe)

    def objective(
        self, arrays: SequenceArrays, recipe: BertisRecipe, ranks: Ranks
    ) -> BertisPretraining:
        return BertisPretraining(self.load(recipe, None), arrays, recipe, ranks)

    def predictor(self, recipe: BertisRecipe, weights: Path | None) -> BertisNetwork:
        return BertisNetwork(self.load(recipe, weights))
