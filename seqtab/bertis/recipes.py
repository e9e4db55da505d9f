"""The two models, and the sizes they come in."""

from collections.abc import Collection
from typing import Any, NamedTuple

from seqtab.errors import InputError
from seqtab.schemas.bertis_recipes import BertisRecipe, SequenceRecipe, ThesisRecipe, ThesisSettings
from seqtab.schemas.project.settings import Train
from seqtab.schemas.training import EncoderShape, Optimisation, Optimiser
from seqtab.train.rng import steps_per_epoch


class SequenceSize(NamedTuple):
    width: int
    blocks: int
    heads: int
    batch: int
    learning_rate: float
    steps: int  # the default, given enough data


# "paper" is the thesis's example, and for `bertis` the size of the other paper's encoder.
SIZES = {
    "bertis": {
        "tiny": SequenceSize(48, 2, 2, 32, 8e-3, 1000),
        "small": SequenceSize(96, 3, 3, 32, 4e-3, 5600),
        "paper": SequenceSize(256, 4, 8, 256, 2e-3, 10_000),
        "large": SequenceSize(512, 8, 8, 512, 1e-3, 10_000),
    },
    "bertis-thesis": {
        "tiny": SequenceSize(16, 1, 2, 16, 3e-3, 1000),
        "small": SequenceSize(32, 3, 2, 16, 3e-3, 12_000),
        "paper": SequenceSize(32, 3, 2, 16, 3e-3, 12_000),
        "large": SequenceSize(128, 6, 8, 16, 1e-3, 12_000),
    },
}
MODELS = tuple(SIZES)
_MOST_EPOCHS = {"bertis": 10, "bertis-thesis": 50}  # beyond these, little data is only memorised
_FEWEST_STEPS = 50


def settings_for(name: str, train: Train, thesis: ThesisSettings) -> dict[str, Any]:
    """All that the model's recipe depends on, beside the data."""
    own = thesis.model_dump() if name == "bertis-thesis" else {}
    return train.model_dump(exclude={"processes"}) | own


def resolve(
    name: str,
    sequences: int,
    *,
    size: str | None = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    optimiser: Optimiser | None = None,
    seed: int = 0,
    **settings: Any,
) -> SequenceRecipe:
    """Turn a model's name and the user's settings into plain numbers.

    `sequences` counts the training split. `settings` are other fields of the model's recipe.
    """
    _check("model", name, MODELS)
    size = size or "small"
    _check("size", size, SIZES[name])
    if sequences < 1:
        raise InputError("No sequence falls in the training split. Give more sequences.")
    preset, thesis = SIZES[name][size], name == "bertis-thesis"
    batch = batch or preset.batch
    if steps is None:
        enough = _MOST_EPOCHS[name] * steps_per_epoch(sequences, batch)
        steps = min(preset.steps, max(enough, _FEWEST_STEPS))
    shared = {
        "encoder": EncoderShape(
            width=preset.width,
            blocks=preset.blocks,
            heads=preset.heads,
            feedforward=(4 if thesis else 3) * preset.width,
            norm="post" if thesis else "pre",
            dropout=0.1 if thesis else 0.0,
        ),
        "optimisation": Optimisation(
            steps=steps,
            batch=batch,
            learning_rate=learning_rate or preset.learning_rate,
            optimiser=optimiser or ("rmsprop" if thesis else "muon"),
            schedule="warmup-decay",
            clip=None if thesis else 1.0,
            seed=seed,
        ),
    }
    if thesis:
        return ThesisRecipe.model_validate(shared | settings)
    return BertisRecipe.model_validate(shared | settings)


def _check(what: str, given: str, known: Collection[str]) -> None:
    if given not in known:
        raise InputError(f"There is no {what} {given!r}. Choose one of {', '.join(known)}.")
