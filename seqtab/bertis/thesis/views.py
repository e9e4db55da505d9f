"""The thesis's preprocessing: windows of float64 values, masked and paired anew each epoch."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqtab.bertis.arrays import SequenceArrays
from seqtab.data.ragged import Ints, offsets_of, positions_of, row_indices_of
from seqtab.errors import InputError
from seqtab.nn.transfer import to_device
from seqtab.schemas.bertis_recipes import ThesisRecipe, WindowCounts
from seqtab.train.rng import uniform

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

DIGITS = 18
# Attention and the loss square a value, and RMSProp squares their gradients. With larger values
# that overflows even float64, so the network reads them as this one.
SATURATION = 1e50


class _ThesisDraw(IntEnum):
    """Separates the random numbers of the different decisions."""

    SPLIT = 0
    TRUE = 1
    SECOND = 2
    CHOSEN = 3
    TREATMENT = 4
    DONOR = 5
    TERM = 6


class ThesisTensors(NamedTuple):
    """A `ThesisBatch` on a device."""

    inputs: Tensor
    targets: Tensor
    chosen: Tensor
    true: Tensor
    masked_count: int
    train_pairs: bool


@dataclass(frozen=True)
class ThesisBatch:
    """Pairs of windows, and which of the two tasks they train."""

    inputs: Floats  # [pairs, 2 * window, features]
    targets: Floats  # [pairs, 2 * window]
    chosen: Mask  # [pairs, 2 * window] the terms that the masked task asks for
    true: Mask  # [pairs] whether the second window continues the first
    train_pairs: bool = True

    def to(self, device: torch.device) -> ThesisTensors:
        arrays = self.inputs, self.targets, self.chosen, self.true
        inputs, targets, chosen, true = (to_device(array, device) for array in arrays)
        count = int(self.chosen.sum())
        return ThesisTensors(inputs, targets, chosen, true, count, self.train_pairs)


class Windows:
    """Sequences cut into consecutive windows. The last window of each is padded with 0."""

    def __init__(self, arrays: SequenceArrays, rows: Ints, recipe: ThesisRecipe) -> None:
        self.arrays, self.rows, self.recipe = arrays, rows, recipe
        counts = -(-arrays.lengths[rows] // recipe.window)
        self.owners = row_indices_of(counts)  # [windows] into `rows`
        self.starts = arrays.offsets[rows][self.owners] + positions_of(counts) * recipe.window
        self.stops = arrays.offsets[rows + 1][self.owners]
        # The windows that have a next one in their sequence.
        self.continued = np.delete(np.arange(len(self.owners)), offsets_of(counts)[1:] - 1)

    def batch(
        self, firsts: Ints, epoch: int, train_masked: bool = True, train_pairs: bool = True
    ) -> ThesisBatch:
        """Return the pairs that begin with these windows, which must be among `continued`."""
        recipe, places = self.recipe, np.arange(2 * self.recipe.window)

        def draw(what: _ThesisDraw, place: Ints | int = 0) -> Floats:
            return uniform(recipe.optimisation.seed, what, epoch, firsts[:, None], place)

        anywhere = (draw(_ThesisDraw.SECOND)[:, 0] * len(self.owners)).astype(np.int64)
        seconds = np.where(draw(_ThesisDraw.TRUE)[:, 0] < 0.5, firsts + 1, anywhere)
        windows = np.stack([firsts, seconds], 1).repeat(recipe.window, 1)  # [pairs, 2 * window]
        terms = self.starts[windows] + places % recipe.window
        real = terms < self.stops[windows]
        values = self._values(terms * real) * real

        # As in BERT, 80% of the chosen terms are masked, 10% replaced and 10% left as they are.
        chosen = (draw(_ThesisDraw.CHOSEN, places) < recipe.mask_rate) & real & train_masked
        treatment = draw(_ThesisDraw.TREATMENT, places)
        shift = 1 + (draw(_ThesisDraw.DONOR, places) * (len(self.rows) - 1)).astype(np.int64)
        donors = self.rows[(self.owners[windows] + shift) % len(self.rows)]
        within = (draw(_ThesisDraw.TERM, places) * self.arrays.lengths[donors]).astype(np.int64)
        replacements = self._values(self.arrays.offsets[donors] + within)
        shown = np.where(chosen & (treatment >= 0.9), replacements, values)
        inputs = features(shown, chosen & (treatment < 0.8), recipe)
        targets = scaled(values, recipe.log_targets)
        true = seconds == firsts + 1
        return ThesisBatch(inputs, targets, chosen, true, train_pairs)

    def _values(self, terms: Ints) -> Floats:
        return self.arrays.table["value"][self.arrays.codes[terms]]


def preprocess(
    arrays: SequenceArrays, recipe: ThesisRecipe
) -> tuple[Windows, Windows, WindowCounts]:
    """Return training and validation windows and their counts, all from the training split."""
    rows = arrays.rows("train")
    largest = np.maximum.reduceat(np.abs(arrays.table["value"])[arrays.codes], arrays.offsets[:-1])
    kept = rows[np.isfinite(largest[rows])]
    shuffled = kept[uniform(recipe.optimisation.seed, _ThesisDraw.SPLIT, kept).argsort()]
    held_out = int(recipe.validation_fraction * len(kept))
    validation, training = (Windows(arrays, r, recipe) for r in np.split(shuffled, [held_out]))
    if len(training.continued) == 0:
        raise InputError(
            f"{recipe.name} needs training sequences of more than {recipe.window} terms within the"
            " range of float64, and there are none. Give longer ones, or use the model bertis."
        )
    counts = WindowCounts(
        out_of_range=len(rows) - len(kept),
        saturated=int((largest[kept] > SATURATION).sum()),
        training_sequences=len(training.rows),
        validation_sequences=held_out,
        training_windows=len(training.owners),
        training_pairs=len(training.continued),
    )
    return training, validation, counts


def features(values: Floats, masked: Mask, recipe: ThesisRecipe) -> Floats:
    """Return the network's inputs: [pairs, 2 * window] -> [pairs, 2 * window, features]."""
    switches, shape = recipe.features, (len(values), 2, recipe.window, 1)
    visible = ~masked.reshape(shape)
    values = np.nan_to_num(values).reshape(shape) * visible
    columns = [scaled(values, recipe.log_inputs)]
    if switches.order:
        columns.append(np.zeros(shape) + np.arange(recipe.window)[:, None])
    if switches.log:
        columns.append(scaled(values, log=True))
    if switches.normalised:
        # Over visible terms only: the whole window's mean would give a masked term away.
        count = visible.sum(2, keepdims=True).clip(1)
        raw = scaled(values, log=False)
        centred = (raw - raw.sum(2, keepdims=True) / count) * visible
        deviation = np.sqrt(np.square(centred).sum(2, keepdims=True) / count)
        columns.append(centred / np.where(deviation > 0, deviation, 1))
    if switches.digits:
        last = np.fmod(np.abs(values), 10.0**DIGITS).astype(np.int64)
        columns.append(last // 10 ** np.arange(DIGITS) % 10)
    inputs = np.where(visible, np.concatenate(columns, 3), recipe.mask_integer)
    return inputs.reshape(*masked.shape, inputs.shape[3])


def scaled(values: Floats, log: bool) -> Floats:
    """Return the values' signed logarithms, or else the values clipped to `SATURATION`."""
    if log:
        return np.sign(values) * np.log1p(np.abs(values))
    return values.clip(-SATURATION, SATURATION)
