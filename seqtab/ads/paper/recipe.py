"""The recipes of the paper's models, and the sizes they come in."""

from typing import NamedTuple

from seqtab.ads.views import validation_count
from seqtab.registry import MODELS
from seqtab.schemas.recipes import ModelSettings, Recipe
from seqtab.schemas.training import EncoderShape, Optimisation
from seqtab.train.rng import steps_per_epoch


class PaperSize(NamedTuple):
    width: int
    blocks: int
    heads: int
    output: int
    batch: int
    learning_rate: float
    # Few, small batches need a high rate, which needs warm-up, decay and clipping.
    for_cpu: bool


SIZES = {
    "tiny": PaperSize(64, 2, 4, 64, 256, 4e-3, True),
    "small": PaperSize(128, 2, 4, 128, 256, 2e-3, True),
    "paper": PaperSize(256, 4, 8, 128, 4096, 2e-4, False),
    "large": PaperSize(512, 8, 8, 256, 4096, 2e-4, False),
}
EPOCHS, MAX_EVENTS = 3, 100
_CPU_STEPS = (300, 2000)
_MOST_EPOCHS = 30  # a handful of users has nothing more to teach


def paper_recipe(name: str, objective: str, users: int, settings: ModelSettings) -> Recipe:
    """Fix the recipe of one of the paper's models, for that many users."""
    preset, steps = SIZES[settings.size or "small"], settings.steps
    training_users = users - validation_count(users)
    batch = min(settings.batch or preset.batch, training_users)
    if steps is None:
        epoch = steps_per_epoch(training_users, batch)
        steps = EPOCHS * epoch
        if preset.for_cpu:
            steps = min(max(steps, _CPU_STEPS[0]), _CPU_STEPS[1], _MOST_EPOCHS * epoch)
    return Recipe(
        name=name,
        objective=objective,
        static=MODELS[name].reads_attributes,
        encoder=EncoderShape(
            width=preset.width,
            blocks=preset.blocks,
            heads=preset.heads,
            feedforward=4 * preset.width,
        ),
        output=preset.output,
        max_events=settings.max_events or MAX_EVENTS,
        optimisation=Optimisation(
            steps=steps,
            batch=batch,
            learning_rate=settings.learning_rate or preset.learning_rate,
            optimiser=settings.optimiser or "adam",
            schedule="warmup-decay" if preset.for_cpu else "constant",
            clip=1.0 if preset.for_cpu else None,
            seed=settings.seed,
        ),
    )
