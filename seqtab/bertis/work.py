"""What each rank does for this flow. See `seqtab.train.objective`."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from seqtab.bertis.arrays import SequenceArrays
from seqtab.bertis.loading import load_model
from seqtab.bertis.network.model import Bertis
from seqtab.bertis.network.views import VALIDATION_STEP, ClozeBatch, Viewer
from seqtab.bertis.thesis.model import ThesisBertis
from seqtab.bertis.thesis.views import ThesisBatch, preprocess
from seqtab.data.ragged import Ints
from seqtab.errors import InputError
from seqtab.schemas.bertis_recipes import BertisRecipe, SequenceRecipe, ThesisRecipe, read_recipe
from seqtab.schemas.training import Job
from seqtab.train.ranks import Ranks
from seqtab.train.rng import batch_at, steps_per_epoch

_VALIDATION_EXAMPLES = 512
_VALIDATION_BATCH = 128
_LARGEST_IN_FLOAT32 = 1000


class BertisPretraining:
    def __init__(self, arrays: SequenceArrays, recipe: BertisRecipe, ranks: Ranks) -> None:
        self.optimisation, self.ranks = recipe.optimisation, ranks
        self.model = load_model(recipe, None)
        self.rows = arrays.rows("train")
        if len(self.rows) == 0:
            raise InputError("No sequence falls in the training split. Give more sequences.")
        # A handful of sequences may have none held out.
        self.held_out = arrays.rows("validation") if len(arrays.rows("validation")) else self.rows
        self.training = Viewer(arrays, self.rows, recipe)
        self.validation = Viewer(arrays, self.held_out, recipe)

    def training_batch(self, step: int) -> ClozeBatch:
        plan = self.optimisation
        rows = self.rows[batch_at(step, len(self.rows), plan.batch, plan.seed)]
        return self.training.batch(rows[self.ranks.share(len(rows))], step)

    def validation_batches(self) -> Iterator[ClozeBatch]:
        for rows in _validation_shares(self.held_out, self.ranks):
            yield self.validation.batch(rows, VALIDATION_STEP)


class ThesisPretraining:
    def __init__(self, arrays: SequenceArrays, recipe: ThesisRecipe, ranks: Ranks) -> None:
        self.recipe, self.optimisation, self.ranks = recipe, recipe.optimisation, ranks
        self.model = load_model(recipe, None)
        if np.abs(arrays.table["value"]).max() <= _LARGEST_IN_FLOAT32:
            self.model.float()  # several times as fast; answers are always computed in float64
        self.training, validation, _ = preprocess(arrays, recipe)
        self.validation = validation if len(validation.continued) else self.training

    def training_batch(self, step: int) -> ThesisBatch:
        plan, firsts = self.optimisation, self.training.continued
        turns, within = divmod(step, self.recipe.turn)
        # Each task goes through the epochs at its own pace, so both see every window.
        own_step, masked = turns // 2 * self.recipe.turn + within, turns % 2 == 0
        epoch = own_step // steps_per_epoch(len(firsts), plan.batch)
        firsts = firsts[batch_at(own_step, len(firsts), plan.batch, plan.seed)]
        return self.training.batch(firsts[self.ranks.share(len(firsts))], epoch, masked, not masked)

    def validation_batches(self) -> Iterator[ThesisBatch]:
        for firsts in _validation_shares(self.validation.continued, self.ranks):
            yield self.validation.batch(firsts, VALIDATION_STEP, train_pairs=False)
            yield self.validation.batch(firsts, VALIDATION_STEP, train_masked=False)


class SequenceEmbedder:
    def __init__(self, model: Bertis | ThesisBertis, arrays: SequenceArrays) -> None:
        self.model, self.arrays, self.width = model.eval(), arrays, model.embedding_width

    def __len__(self) -> int:
        return len(self.arrays)

    def __call__(self, rows: Ints) -> Tensor:
        return self.model.embed([self.arrays[row] for row in rows.tolist()])


def pretraining(
    arrays: SequenceArrays, recipe: SequenceRecipe, ranks: Ranks
) -> BertisPretraining | ThesisPretraining:
    if isinstance(recipe, BertisRecipe):
        return BertisPretraining(arrays, recipe, ranks)
    return ThesisPretraining(arrays, recipe, ranks)


def objective(job: Job, ranks: Ranks) -> BertisPretraining | ThesisPretraining:
    return pretraining(SequenceArrays.open(job.arrays), read_recipe(job.recipe), ranks)


def embedder(job: Job, ranks: Ranks) -> SequenceEmbedder:
    model = load_model(read_recipe(job.recipe), job.weights).to(ranks.device)
    return SequenceEmbedder(model, SequenceArrays.open(job.arrays))


def _validation_shares(examples: Ints, ranks: Ranks) -> Iterator[Ints]:
    spread = examples[:: -(-len(examples) // _VALIDATION_EXAMPLES)]
    for batch in np.array_split(spread, -(-len(spread) // _VALIDATION_BATCH)):
        yield batch[ranks.share(len(batch))]
