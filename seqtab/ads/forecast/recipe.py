"""The default model's recipe, whose numbers follow from the data and the device."""

from typing import NamedTuple

import numpy as np

from seqtab.ads.features.aggregates import aggregate, attributes
from seqtab.ads.features.histories import HistoryWindow
from seqtab.ads.features.horizons import horizons_of
from seqtab.ads.features.value_counts import ValueCounts, counted_values
from seqtab.ads.forecast.context import context
from seqtab.ads.views import validation_count
from seqtab.data.encode.arrays import Arrays
from seqtab.schemas.recipes import Forecast, ModelSettings, Recipe
from seqtab.schemas.training import EncoderShape, Optimisation
from seqtab.train.rng import steps_per_epoch


class ForecastSize(NamedTuple):
    width: int
    blocks: int
    hidden: int
    embedding: int
    events: int
    batch: int


SIZES = {
    "tiny": ForecastSize(32, 1, 128, 128, 32, 128),
    "small": ForecastSize(64, 1, 256, 256, 32, 128),
    "paper": ForecastSize(256, 4, 512, 256, 100, 1024),
    "large": ForecastSize(512, 8, 1024, 256, 100, 1024),
}
_EPOCHS, _MOST_EPOCHS = 1, 20
_FEWEST_STEPS, _MOST_STEPS, _MOST_STEPS_ON_A_GPU = 300, 3000, 30_000
_LARGE_DATA = 1_000_000  # users from which a GPU trains the size "paper"


def forecast_recipe(name: str, arrays: Arrays, settings: ModelSettings) -> Recipe:
    """Fix the recipe of the default model, whose size and horizons follow from the data."""
    gpu, steps, without = settings.gpu, settings.steps, settings.without
    preset = SIZES[settings.size or ("paper" if gpu and arrays.users >= _LARGE_DATA else "small")]
    users = arrays.users - validation_count(arrays.users)
    batch = min(settings.batch or preset.batch, users)
    if steps is None:
        epoch, most = steps_per_epoch(users, batch), _MOST_STEPS_ON_A_GPU if gpu else _MOST_STEPS
        steps = min(max(_EPOCHS * epoch, _FEWEST_STEPS), _MOST_EPOCHS * epoch, most)
    # A probe on few users cannot use many dimensions.
    output = settings.embedding or min(preset.embedding, max(64, users // 256 * 32))
    horizons, nobody = horizons_of(arrays), HistoryWindow.final(arrays, np.zeros(0, np.int64))
    values, learned = counted_values(arrays.layout.events), max(2, output // 8)
    columns = {  # "mixes" is the stored name of the value counts
        "aggregates": len(aggregate(nobody, horizons).names),
        "mixes": ValueCounts(arrays.layout.events, values, patterns=True).width,
        "attributes": len(attributes(nobody).names),
        "context": context(nobody, np.zeros(0, bool)).shape[1],
    }
    return Recipe(
        name=name,
        objective="forecast",
        static=True,
        encoder=EncoderShape(
            width=preset.width, blocks=preset.blocks, heads=4, feedforward=2 * preset.width
        ),
        output=output,
        max_events=settings.max_events or preset.events,
        mask_rate=0 if "masking" in without else 0.15,
        negatives=64,
        optimisation=Optimisation(
            steps=steps,
            batch=batch,
            learning_rate=settings.learning_rate or 2e-3 * (256 / max(256, preset.hidden)),
            optimiser=settings.optimiser or "adam",
            schedule="warmup-decay",
            clip=1.0,
            seed=settings.seed,
            keep_best=True,
        ),
        forecast=Forecast(
            horizons=horizons,
            hidden=preset.hidden,
            mix_values=values,
            columns=columns,
            without=tuple(sorted(set(without))),
            components=output if "future" in without else output - learned,
            learned=output if "past" in without else learned,
        ),
    )
