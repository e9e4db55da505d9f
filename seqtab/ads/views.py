"""Views: which users a training step reads, and which of their events and fields are masked.

Each is a pure function of the seed, the step and the user, so a resumed run sees the same.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtab.ads.features.histories import HistoryWindow
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints, positions_of
from seqtab.schemas.recipes import Recipe
from seqtab.train.rng import SHUFFLE_BLOCK, batch_at, uniform

VALIDATION_STEP = -1  # every validation draws the same masks and negatives


class Draw(IntEnum):
    """Keeps the random numbers for different purposes apart."""

    SPLIT, EVENT_MASK, STATIC_MASK, EVENT_NEGATIVES, STATIC_NEGATIVES, CUT, WHOLE = range(7)


class View(NamedTuple):
    """The events that the transformer reads, and what is hidden from it."""

    history: HistoryWindow  # a row for each sequence; a user comes once for each of its views
    event_masked: NDArray[np.bool_]  # [events]
    static_masked: NDArray[np.bool_]  # [sequences, attributes] symbolic ones, then numeric


class TrainingUsers:
    """All users but those held out, as a sorted array that takes no memory."""

    def __init__(self, users: int, held_out: Ints) -> None:
        self.count, self.before = (
            users - len(held_out),
            np.sort(held_out) - np.arange(len(held_out)),
        )

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, indices: Ints) -> Ints:
        return indices + np.searchsorted(self.before, indices, side="right")


def validation_count(users: int) -> int:
    """Hold out 5% of the users, and at least the two that a contrastive loss needs."""
    return min(max(2, users // 20), 1024, users // 2)


def split_users(users: int, seed: int) -> tuple[TrainingUsers, Ints]:
    """Return the users to train on, and those held out for the validation loss."""
    held_out = np.zeros(0, np.int64)
    for start in range(0, users, SHUFFLE_BLOCK):
        some = np.append(held_out, np.arange(start, min(start + SHUFFLE_BLOCK, users)))
        held_out = some[np.argsort(uniform(seed, Draw.SPLIT, some))[: validation_count(users)]]
    return TrainingUsers(users, held_out), held_out


def users_at(step: int, training_users: TrainingUsers, recipe: Recipe) -> Ints:
    plan = recipe.optimisation
    return training_users[batch_at(step, len(training_users), plan.batch, plan.seed)]


def whole_view(arrays: Arrays, recipe: Recipe, users: Ints) -> View:
    """Return the latest events of the users' final rows, with nothing masked."""
    history = HistoryWindow.final(arrays, users).latest(recipe.max_events)
    fields = arrays.layout.static.fields if recipe.static else 0
    return View(
        history, np.zeros(history.lengths.sum(), bool), np.zeros((len(users), fields), bool)
    )


def training_view(arrays: Arrays, recipe: Recipe, users: Ints, step: int) -> View:
    """Return the paper's views. A masked recipe has every user's first, then every second."""
    if recipe.objective == "next":
        return whole_view(arrays, recipe, users)
    history, _, unmasked = whole_view(arrays, recipe, np.tile(users, 2))
    seed, sequence = recipe.optimisation.seed, 2 * history.users + np.repeat([0, 1], len(users))
    events = uniform(
        seed, Draw.EVENT_MASK, step, sequence[history.owners], positions_of(history.lengths)
    )
    static = uniform(seed, Draw.STATIC_MASK, step, sequence[:, None], np.arange(unmasked.shape[1]))
    return View(history, events < recipe.mask_rate, static < recipe.mask_rate)


def negatives_at(step: int, arrays: Arrays, recipe: Recipe) -> tuple[Ints, Ints]:
    """Draw the events and users whose values are the negative samples, alike on all ranks."""
    seed, draws = recipe.optimisation.seed, np.arange(recipe.negatives)
    events = uniform(seed, Draw.EVENT_NEGATIVES, step, draws) * len(arrays.times)
    users = uniform(seed, Draw.STATIC_NEGATIVES, step, draws) * arrays.users
    return events.astype(np.int64), users.astype(np.int64)
