"""The views stage: a recipe in plain numbers, and what it will see of the data."""

from pathlib import Path

import numpy as np

from seqtab.bertis.arrays import SequenceArrays
from seqtab.bertis.network.views import Viewer
from seqtab.bertis.thesis.views import preprocess
from seqtab.schemas.bertis_recipes import BertisRecipe, SequenceRecipe
from seqtab.schemas.results.bertis import SequenceViews
from seqtab.train.rng import steps_per_epoch

_SHOWN = 4


def describe(arrays: SequenceArrays, recipe: SequenceRecipe, out: Path) -> None:
    plan, rows = recipe.optimisation, arrays.rows("train")
    if isinstance(recipe, BertisRecipe):
        viewer, counts = Viewer(arrays, rows[:_SHOWN], recipe), None
        masks = []
        for view in (viewer.view(row, 0) for row in rows[:_SHOWN].tolist()):
            masks.append(np.zeros(len(view.terms), bool))
            masks[-1][view.window] = True
        epochs = plan.steps / steps_per_epoch(len(rows), plan.batch)
    else:
        windows, _, counts = preprocess(arrays, recipe)
        masks = list(windows.batch(windows.continued[:_SHOWN], 0).chosen)
        # The two tasks take turns, so each has half of the steps.
        epochs = plan.steps / 2 / steps_per_epoch(counts.training_pairs, plan.batch)
    preview = ["".join(np.where(mask, "#", ".")) for mask in masks]
    recipe.write(out / "recipe.json")
    SequenceViews(epochs=epochs, windows=counts, preview=preview).write(out / "views.json")
