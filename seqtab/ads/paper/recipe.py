"""The paper's three models, and the sizes they come in."""

from typing import Any, Literal, NamedTuple

from seqtab.ads.views import validation_count
from seqtab.schemas.project.settings import Train
from seqtab.schemas.recipes import Recipe, RecipeSettings
from seqtab.schemas.training import EncoderShape, Optimisation, Optimiser
from seqtab.train.rng import steps_per_epoch


class Model(NamedTuple):
    objective: Literal["masked", "next"]
    static: bool


MODELS = {
    "sequence-mlm": Model("masked", static=False),
    "sequence-gpt": Model("next", static=False),
    "sequence-tab-mlm": Model("masked", static=True),
}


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


def settings_for(name: str, train: Train, recipe: RecipeSettings, gpu: bool) -> dict[str, Any]:
    """All that the model's recipe depends on, beside the data."""
    settings = train.model_dump(exclude={"processes"}) | {"max_events": recipe.max_events}
    return settings | (recipe.model_dump() | {"gpu": gpu} if name == "seqtab" else {})


def resolve(
    name: str,
    users: int,
    *,
    size: str | None = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    optimiser: Optimiser | None = None,
    seed: int = 0,
    max_events: int | None = None,
) -> Recipe:
    """Turn a model's name and the user's settings into plain numbers."""
    objective, static = MODELS[name]
    preset = SIZES[size or "small"]
    training_users = users - validation_count(users)
    batch = min(batch or preset.batch, training_users)
    if steps is None:
        epoch = steps_per_epoch(training_users, batch)
        steps = EPOCHS * epoch
        if preset.for_cpu:
            steps = min(max(steps, _CPU_STEPS[0]), _CPU_STEPS[1], _MOST_EPOCHS * epoch)
    return Recipe(
        name=name,
        objective=objective,
        static=static,
        encoder=EncoderShape(
            width=preset.width,
            blocks=preset.blocks,
            heads=preset.heads,
            feedforward=4 * preset.width,
        ),
        output=preset.output,
        max_events=max_events or MAX_EVENTS,
        optimisation=Optimisation(
            steps=steps,
            batch=batch,
            learning_rate=learning_rate or preset.learning_rate,
            optimiser=optimiser or "adam",
            schedule="warmup-decay" if preset.for_cpu else "constant",
            clip=1.0 if preset.for_cpu else None,
            seed=seed,
        ),
    )
