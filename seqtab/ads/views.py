"""What the model sees of a user at a step: a pure function of (seed, step, user)."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints, positions_of, spans
from seqtab.schemas.recipes import Recipe
from seqtab.train.rng import BLOCK, batch_at, uniform

VALIDATION_STEP = -1  # every validation draws the same masks and negatives


class Draw(IntEnum):
    SPLIT, EVENT_MASK, STATIC_MASK, EVENT_NEGATIVES, STATIC_NEGATIVES, CUT, WHOLE = range(7)


class View(NamedTuple):
    users: Ints  # [sequences] a user comes once for each of its views
    lengths: Ints  # [sequences] events in each
    events: Ints  # [events] rows of the event arrays, oldest first
    event_masked: NDArray[np.bool_]  # [events]
    static_masked: NDArray[np.bool_]  # [sequences, static fields] symbolic ones, then numeric


class Others:
    """All users but a few, as a sorted array that takes no memory."""

    def __init__(self, users: int, few: Ints) -> None:
        self.count, self.before = users - len(few), np.sort(few) - np.arange(len(few))

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, places: Ints) -> Ints:
        return places + np.searchsorted(self.before, places, side="right")


def validation_count(users: int) -> int:
    """Hold out 5% of the users, and at least the two that a contrastive loss needs."""
    return min(max(2, users // 20), 1024, users // 2)


def split_users(users: int, seed: int) -> tuple[Others, Ints]:
    """The users to train on, and those held out for the validation loss."""
    held_out = np.zeros(0, np.int64)
    for start in range(0, users, BLOCK):
        some = np.append(held_out, np.arange(start, min(start + BLOCK, users)))
        held_out = some[np.argsort(uniform(seed, Draw.SPLIT, some))[: validation_count(users)]]
    return Others(users, held_out), held_out


def users_at(step: int, training_users: Others, recipe: Recipe) -> Ints:
    plan = recipe.optimisation
    return training_users[batch_at(step, len(training_users), plan.batch, plan.seed)]


def whole_view(arrays: Arrays, recipe: Recipe, users: Ints) -> View:
    """The latest events, with nothing masked."""
    ends = arrays.offsets[users + 1]
    lengths = np.minimum(ends - arrays.offsets[users], recipe.max_events)
    fields = arrays.layout.static.fields if recipe.static else 0
    return View(
        users,
        lengths,
        spans(ends - lengths, lengths),
        np.zeros(lengths.sum(), bool),
        np.zeros((len(users), fields), bool),
    )


def training_view(arrays: Arrays, recipe: Recipe, users: Ints, step: int) -> View:
    """For a masked recipe: every user's first view, then every user's second."""
    if recipe.objective == "next":
        return whole_view(arrays, recipe, users)
    view = whole_view(arrays, recipe, np.tile(users, 2))
    seed, sequence = recipe.optimisation.seed, 2 * view.users + np.repeat([0, 1], len(users))
    events = uniform(
        seed, Draw.EVENT_MASK, step, np.repeat(sequence, view.lengths), positions_of(view.lengths)
    )
    fields = np.arange(view.static_masked.shape[1])
    static = uniform(seed, Draw.STATIC_MASK, step, sequence[:, None], fields)
    return view._replace(
        event_masked=events < recipe.mask_rate, static_masked=static < recipe.mask_rate
    )


def negatives_at(step: int, arrays: Arrays, recipe: Recipe) -> tuple[Ints, Ints]:
    """Random events and users, whose values are the wrong answers. All ranks draw the same."""
    seed, draws = recipe.optimisation.seed, np.arange(recipe.negatives)
    events = uniform(seed, Draw.EVENT_NEGATIVES, step, draws) * len(arrays.times)
    users = uniform(seed, Draw.STATIC_NEGATIVES, step, draws) * arrays.users
    return events.astype(np.int64), users.astype(np.int64)
