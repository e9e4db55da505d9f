"""Encoded tables on disk: flat, memory-mapped arrays that hold whole histories. NumPy only."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqtab.data.ragged import Ints, offsets_of, spans
from seqtab.schemas.features import MISSING, UNKNOWN, Clock, Layout, TableLayout

TableName = Literal["events", "static"]
_FORGETS_ONE_IN = 211


def array_path(folder: Path, *name: object) -> Path:
    return folder / f"{'.'.join(map(str, name))}.npy"


def layout_path(folder: Path, name: TableName) -> Path:
    """A file a table, so that the cache can tell which table changed."""
    return folder / f"{name}.layout.json"


def layout_of(folder: Path) -> Layout:
    return Layout(
        events=TableLayout.read(layout_path(folder, "events")),
        static=TableLayout.read(layout_path(folder, "static")),
    )


def _mapped(folder: Path, *name: object) -> np.ndarray:
    return np.asarray(np.load(array_path(folder, *name), mmap_mode="r"))


class Bags(NamedTuple):
    """The words of each distinct text. A reserved code is a bag of that one reserved word."""

    words: NDArray[np.int32]
    offsets: Ints

    def take(self, codes: Ints) -> "Bags":
        lengths = self.offsets[codes + 1] - self.offsets[codes]
        return Bags(self.words[spans(self.offsets[codes], lengths)], offsets_of(lengths))


@dataclass(frozen=True)
class EncodedTable:
    codes: NDArray[np.int32]  # [rows, symbolic columns]; a text's code is the number of its bag
    numbers: NDArray[np.float32]  # [rows, numeric columns]; NaN where missing
    bags: dict[int, Bags]  # by the index of a text column in `codes`
    traits: dict[int, NDArray[np.float32]]  # the same; [bags, 2] characters, and its words' rarity
    # These are as `codes`, and know rare values apart too.
    seen: NDArray[np.int32]  # how often the user had this value before
    back: NDArray[np.int32]  # how many rows ago it last had it; 0 if never
    popularity: NDArray[np.float16]  # ln of the training users who have it
    forgets: int | None = None  # see `Arrays.forgetful`

    def read(self, rows: Ints) -> NDArray[np.int32]:
        """The codes of `rows`, as a model's input."""
        codes = self.codes[rows]
        if self.forgets is not None:
            turn = (rows[:, None] + 37 * np.arange(codes.shape[1]) + self.forgets) % _FORGETS_ONE_IN
            codes[turn == 0], codes[turn == _FORGETS_ONE_IN // 2] = UNKNOWN, MISSING
        return codes

    @classmethod
    def open(cls, folder: Path, name: TableName, layout: TableLayout) -> Self:
        bags = {
            index: Bags(_mapped(folder, name, index, "words"), _mapped(folder, name, index, "bags"))
            for index, column in enumerate(layout.symbolic)
            if column.kind == "text"
        }
        traits = {index: _mapped(folder, name, index, "traits") for index in bags}
        parts = ("codes", "numbers", "seen", "back", "popularity")
        codes, numbers, seen, back, popularity = (_mapped(folder, name, part) for part in parts)
        return cls(codes, numbers, bags, traits, seen, back, popularity)


@dataclass(frozen=True)
class Arrays:
    layout: Layout
    clock: Clock
    offsets: Ints  # [users + 1] where each user's events start
    times: Ints  # [events] microseconds, UTC
    events: EncodedTable
    static: EncodedTable  # a row a user

    @classmethod
    def open(cls, folder: Path) -> Self:
        layout = layout_of(folder)
        return cls(
            layout,
            Clock.read(folder / "clock.json"),
            _mapped(folder, "offsets"),
            _mapped(folder, "times"),
            EncodedTable.open(folder, "events", layout.events),
            EncodedTable.open(folder, "static", layout.static),
        )

    def forgetful(self, step: int) -> Self:
        """About 1% of the values read as unknown or missing, others at each step.

        That trains those two entries even in columns where the training data has neither.
        """
        events, static = (replace(table, forgets=step) for table in (self.events, self.static))
        return replace(self, events=events, static=static)

    @property
    def users(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def lengths_of(self, users: Ints) -> Ints:
        return self.offsets[users + 1] - self.offsets[users]

    @property
    def typical_users(self) -> Ints:
        """Everyone, or an evenly spread million of them."""
        return np.arange(0, self.users, -(-self.users // 10**6))
