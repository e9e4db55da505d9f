"""The thesis's preprocessing and network, against its text."""

from typing import Any

import numpy as np
import pytest
import torch
from support import pretraining, sequence_recipe

from seqtab.bertis.arrays import SequenceArrays
from seqtab.bertis.corpus import Corpus
from seqtab.bertis.thesis.views import features, preprocess
from seqtab.errors import InputError
from seqtab.schemas.bertis_recipes import ThesisRecipe
from seqtab.train.optimisers import optimiser_for
from seqtab.train.ranks import Ranks

# A term tells its sequence and its place.
NUMBERED = [[1000 * row + n for n in range(60)] for row in range(1, 401)]


def recipe_with(**settings: Any) -> ThesisRecipe:
    recipe = sequence_recipe("bertis-thesis", 400, **settings)
    assert isinstance(recipe, ThesisRecipe)
    return recipe


def arrays_of(sequences: list[list[int]]) -> SequenceArrays:
    return SequenceArrays.of(Corpus.build([f"A{n:05}2" for n in range(len(sequences))], sequences))


def test_defaults_are_the_example_of_the_thesis() -> None:
    recipe = recipe_with()
    assert (recipe.encoder.width, recipe.encoder.blocks, recipe.encoder.norm) == (32, 3, "post")
    assert recipe.optimisation.optimiser == "rmsprop"
    assert not recipe.log_inputs and not recipe.log_targets
    batch = pretraining(arrays_of(NUMBERED), recipe, Ranks()).training_batch(0)
    assert batch.inputs.shape[1:] == (50, 22)
    assert batch.inputs.dtype == torch.float64


def test_features_of_a_term() -> None:
    values = np.array([[0.0, -1230.0, 7.0, 7.0]])
    inputs = features(values, np.zeros((1, 4), bool), recipe_with(window=2))[0]
    assert inputs[1] == pytest.approx([-1230, 1, -np.log(1231), -1, 0, 3, 2, 1] + [0] * 14)
    assert inputs[2, :5] == pytest.approx([7, 0, np.log(8), 0, 7])


@pytest.mark.parametrize(
    ("off", "left"), [("order", 21), ("log", 21), ("normalised", 21), ("digits", 4)]
)
def test_each_feature_can_be_switched_off(off: str, left: int) -> None:
    recipe = recipe_with(features={off: False})
    assert features(np.ones((1, 50)), np.zeros((1, 50), bool), recipe).shape == (1, 50, left)


def test_a_masked_term_leaves_no_trace_in_the_inputs() -> None:
    values, masked = np.arange(50.0)[None], np.arange(50)[None] == 7
    recipe = recipe_with(mask_integer=-9)
    inputs = features(values, masked, recipe)
    assert (inputs[0, 7] == -9).all()
    assert np.array_equal(inputs, features(np.where(masked, 1e300, values), masked, recipe))


def test_filter_split_and_padding() -> None:
    sequences = [*NUMBERED[:19], [10**308] * 60, [1, 10**309] * 30]
    training, validation, counts = preprocess(
        arrays_of(sequences), recipe_with(validation_fraction=0.25)
    )
    assert (counts.out_of_range, counts.saturated) == (1, 1)
    assert (counts.training_sequences, counts.validation_sequences) == (15, 5)
    assert (counts.training_windows, counts.training_pairs) == (45, 30)
    assert sorted([*training.rows, *validation.rows]) == list(range(20))
    batch = training.batch(training.continued[1::2], 0)
    last = batch.targets[batch.true, 25:]
    assert len(last) and (last[:, :10] > 0).all() and (last[:, 10:] == 0).all()
    assert not batch.chosen[batch.targets == 0].any()


def test_sequences_too_short_for_a_pair_are_refused() -> None:
    with pytest.raises(InputError, match="more than 25 terms"):
        preprocess(arrays_of([[1] * 25]), recipe_with())


def test_shares_of_masks_and_pairs() -> None:
    windows, _, _ = preprocess(arrays_of(NUMBERED), recipe_with())
    batch = windows.batch(windows.continued, 0)
    shown, true = batch.inputs[..., 0][batch.chosen], batch.targets[batch.chosen]
    assert batch.chosen.sum() / (batch.targets > 0).sum() == pytest.approx(0.15, abs=0.01)
    assert (shown == -1).mean() == pytest.approx(0.8, abs=0.02)
    assert (shown == true).mean() == pytest.approx(0.1, abs=0.02)
    replaced = (shown != -1) & (shown != true)
    assert (shown // 1000 != true // 1000)[replaced].all()
    assert np.array_equal(batch.inputs[..., 0][~batch.chosen], batch.targets[~batch.chosen])
    assert batch.true.mean() == pytest.approx(0.5, abs=0.05)
    assert np.array_equal(batch.true, batch.targets[:, 25] == batch.targets[:, 24] + 1)
    assert not np.array_equal(batch.chosen, windows.batch(windows.continued, 1).chosen)


def test_the_tasks_take_turns() -> None:
    objective = pretraining(arrays_of(NUMBERED), recipe_with(turn=2, batch=2), Ranks())
    trained = [
        [term.name for term in objective.model(objective.training_batch(step)) if term.total > 0]
        for step in range(5)
    ]
    assert trained == [["masked"]] * 2 + [["next_part"]] * 2 + [["masked"]]


@pytest.mark.parametrize("logs", [False, True])
def test_training_stays_finite_over_the_range_of_float64(logs: bool) -> None:
    sequences = [[(-base) ** n for n in range(52)] for base in (1, 2, 10, 1000, 10**6)]
    sequences += [[10**308] * 52, [10**30] * 52]
    recipe = recipe_with(turn=1, log_inputs=logs, log_targets=logs)
    objective = pretraining(arrays_of(sequences), recipe, Ranks())
    optimiser = optimiser_for(objective.model, recipe.optimisation)
    for step in range(4):
        loss = sum(term.total for term in objective.model(objective.training_batch(step)))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        assert loss.isfinite()
    assert all(state["square_avg"].isfinite().all() for state in optimiser.state.values())
    assert all(parameter.isfinite().all() for parameter in objective.model.parameters())


@pytest.mark.parametrize("largest", [1000, 10**6])  # the first trains in float32
def test_mixed_precision_changes_nothing(largest: int) -> None:
    arrays = arrays_of([[largest - row - n for n in range(60)] for row in range(20)])
    objective = pretraining(arrays, recipe_with(), Ranks())
    model, batch = objective.model.eval(), objective.training_batch(0)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = model(batch)
    assert mixed == model(batch)
