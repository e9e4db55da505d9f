"""The model `bertis-thesis`, as the registry and the training loop see it."""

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
from seqtab.bertis.network.views import VALIDATION_STEP
from seqtab.bertis.thesis.answers import ThesisNetwork
from seqtab.bertis.thesis.network import ThesisBertis
from seqtab.bertis.thesis.views import ThesisTensors, preprocess
from seqtab.schemas.bertis_recipes import ThesisRecipe
from seqtab.schemas.recipes import ModelSettings
from seqtab.schemas.results.bertis import SequenceViews
from seqtab.schemas.training import EncoderShape
from seqtab.train.ranks import Ranks
from seqtab.train.rng import batch_at, steps_per_epoch

SIZES = {
    "tiny": SequenceSize(16, 1, 2, 16, 3e-3, 1000),
    "small": SequenceSize(32, 3, 2, 16, 3e-3, 12_000),
    "paper": SequenceSize(32, 3, 2, 16, 3e-3, 12_000),  # the thesis's own example
    "large": SequenceSize(128, 6, 8, 16, 1e-3, 12_000),
}
_LARGEST_IN_FLOAT32 = 1000


class ThesisPretraining:
    def __init__(
        self, network: ThesisBertis, arrays: SequenceArrays, recipe: ThesisRecipe, ranks: Ranks
    ) -> None:
        self.recipe, self.optimisation, self.ranks = recipe, recipe.optimisation, ranks
        self.model = network
        if np.abs(arrays.table["value"]).max() <= _LARGEST_IN_FLOAT32:
            self.model.float()  # several times as fast; answers are always computed in float64
        self.training, validation, _ = preprocess(arrays, recipe)
        self.validation = validation if len(validation.continued) else self.training

    def training_batch(self, step: int) -> ThesisTensors:
        plan, firsts = self.optimisation, self.training.continued
        turns, within = divmod(step, self.recipe.turn)
        # Each task goes through the epochs at its own pace, so both see every window.
        own_step, masked = turns // 2 * self.recipe.turn + within, turns % 2 == 0
        epoch = own_step // steps_per_epoch(len(firsts), plan.batch)
        firsts = firsts[batch_at(own_step, len(firsts), plan.batch, plan.seed)]
        firsts = firsts[self.ranks.share(len(firsts))]
        return self.training.batch(firsts, epoch, masked, not masked).to(self.ranks.device)

    def validation_batches(self) -> Iterator[ThesisTensors]:
        for firsts in validation_shares(self.validation.continued, self.ranks):
            for masked in (True, False):
                batch = self.validation.batch(firsts, VALIDATION_STEP, masked, not masked)
                yield batch.to(self.ranks.device)


class ThesisModel(IntegerSequenceModel[ThesisRecipe]):
    """Regresses masked terms and tells true continuations from false ones, in turns."""

    most_epochs, optimiser, clip = 50, "rmsprop", None

    def recipe_for(self, sequences: int, settings: ModelSettings) -> ThesisRecipe:
        size = SIZES[settings.size or "small"]
        encoder = EncoderShape(
            width=size.width,
            blocks=size.blocks,
            heads=size.heads,
            feedforward=4 * size.width,
            norm="post",
            dropout=0.1,
        )
        optimisation = self.optimisation(size, sequences, settings)
        return ThesisRecipe(encoder=encoder, optimisation=optimisation, **dict(settings.thesis))

    def describe(self, arrays: SequenceArrays, recipe: ThesisRecipe) -> SequenceViews:
        plan = recipe.optimisation
        windows, _, counts = preprocess(arrays, recipe)
        masks = windows.batch(windows.continued[:PREVIEWED], 0).chosen
        # The two tasks take turns, so each has half of the steps.
        epochs = plan.steps / 2 / steps_per_epoch(counts.training_pairs, plan.batch)
        return SequenceViews(epochs=epochs, windows=counts, preview=list(map(preview, masks)))

    def network(self, recipe: ThesisRecipe) -> ThesisBertis:
        return ThesisBertis(recipe)

    def objective(
        self, arrays: SequenceArrays, recipe: ThesisRecipe, ranks: Ranks
    ) -> ThesisPretraining:
        return ThesisPretraining(self.load(recipe, None), arrays, recipe, ranks)

    def predictor(self, recipe: ThesisRecipe, weights: Path | None) -> ThesisNetwork:
        return ThesisNetwork(self.load(recipe, weights))
