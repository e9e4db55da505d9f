"""The views stage: a recipe in plain numbers, and what it will see of the data."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqtab.ads.forecast.cuts import cut, latest_view
from seqtab.ads.forecast.recipe import resolve_forecast
from seqtab.ads.paper.recipe import resolve
from seqtab.ads.views import View, split_users, training_view, users_at
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints
from seqtab.schemas.recipes import Recipe, ViewPlan
from seqtab.train.rng import steps_per_epoch


def recipe_for(arrays: Arrays, name: str, **settings: Any) -> Recipe:
    if name == "seqtab":
        return resolve_forecast(arrays, **settings)
    return resolve(name, arrays.users, **settings)


def plan(
    folder: Path, name: str, settings: dict[str, Any], out: Path, earlier: Recipe | None = None
) -> None:
    """To continue an `earlier` recipe, only the length of training follows from the new data."""
    arrays = Arrays.open(folder)
    if earlier:
        kept = earlier.optimisation.model_dump(include={"batch", "learning_rate", "optimiser"})
        settings = settings | {key: settings[key] or value for key, value in kept.items()}
    recipe = recipe_for(arrays, name, **settings)
    if earlier:
        recipe = earlier.model_copy(update={"optimisation": recipe.optimisation})
    recipe.write(out / "recipe.json")
    describe(arrays, recipe).write(out / "views.json")


def _view(arrays: Arrays, recipe: Recipe, users: Ints, step: int) -> View:
    if recipe.forecast:
        return latest_view(cut(arrays, recipe, users, step), recipe, step)
    return training_view(arrays, recipe, users, step)


def describe(arrays: Arrays, recipe: Recipe) -> ViewPlan:
    plan, lengths = recipe.optimisation, arrays.lengths_of(arrays.typical_users)
    training, validation = split_users(arrays.users, plan.seed)
    views = [_view(arrays, recipe, users_at(step, training, recipe), step) for step in range(8)]
    return ViewPlan(
        training_users=len(training),
        validation_users=len(validation),
        epochs=plan.steps / steps_per_epoch(len(training), plan.batch),
        truncated_users=float(np.mean(lengths > recipe.max_events)),
        events_seen=float(np.minimum(lengths, recipe.max_events).sum() / lengths.sum()),
        masked_events=_share([view.event_masked for view in views]),
        masked_static=_share([view.static_masked for view in views]),
        preview=_preview(_view(arrays, recipe, views[0].users[:4], 0)),
    )


def _share(masks: list[NDArray[np.bool_]]) -> float:
    return float(sum(mask.sum() for mask in masks) / max(1, sum(mask.size for mask in masks)))


def _preview(view: View) -> list[str]:
    events = np.split(view.event_masked, np.cumsum(view.lengths)[:-1])
    return [
        "|".join("".join(np.where(mask, "#", ".")) for mask in (view.static_masked[i], events[i]))
        for i in np.argsort(view.users, kind="stable")
    ]
