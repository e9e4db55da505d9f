"""The arrays that models read: flat, memory-mapped, and holding whole histories. NumPy only.

Nothing in them depends on a moment. What does is computed from a row, which is a user at a moment,
by `seqtab.ads.features.histories`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from seqtab.data.encode.popularity import Popularity
from seqtab.data.model_folder import POPULARITY
from seqtab.data.ragged import Ints, offsets_of, search_sorted_runs, spans
from seqtab.schemas.features import DAY, MISSING, UNKNOWN, Clock, Layout, TableLayout

TableName = Literal["events", "static"]  # "static" is the users' attributes
_CORRUPTS_ONE_IN = 211
_END_OF_TIME = 2**62


def array_path(folder: Path, *name: object) -> Path:
    return folder / f"{'.'.join(map(str, name))}.npy"


def layout_path(folder: Path, name: TableName) -> Path:
    """Each table has a file of its own, so that the cache can tell which of them changed."""
    return folder / f"{name}.layout.json"


def layout_of(folder: Path) -> Layout:
    return Layout(
        events=TableLayout.read(layout_path(folder, "events")),
        static=TableLayout.read(layout_path(folder, "static")),
    )


def _mapped(file: Path) -> np.ndarray:
    return np.asarray(np.load(file, mmap_mode="r"))


class Bags(NamedTuple):
    """The words of each distinct text. A reserved code's bag holds just that code."""

    words: NDArray[np.int32]
    offsets: Ints

    def take(self, codes: Ints) -> "Bags":
        lengths = self.offsets[codes + 1] - self.offsets[codes]
        return Bags(self.words[spans(self.offsets[codes], lengths)], offsets_of(lengths))


def signed_log(values: np.ndarray) -> np.ndarray:
    """Return sign(x) ln(1 + |x|), the scale on which numbers are standardised."""
    return np.copysign(np.log1p(np.abs(values)), values) + 0.0


def log_ages(dates: np.ndarray, moments: np.ndarray | int) -> np.ndarray:
    """Return the signed logarithm of the days from each date to its moment."""
    return signed_log((moments - dates) / DAY)


class Rows(NamedTuple):
    """The unit of work: each row is a user as it stood at a moment. A user may have many."""

    users: Ints
    moments: Ints  # microseconds, UTC. A row reads only what happened strictly before

    def take(self, indices: Ints | slice) -> "Rows":
        return Rows(self.users[indices], self.moments[indices])


@dataclass(frozen=True)
class EncodedTable:
    """The events or the attributes. The dictionaries are keyed by a column's index."""

    codes: NDArray[np.int32]  # [length, symbolic columns]; a text's code is the number of its bag
    numbers: NDArray[np.float32]  # [length, numeric columns]; NaN where missing, and for dates
    dates: dict[int, NDArray[np.float64]]  # microseconds; a row turns them into ages
    bags: dict[int, Bags]
    text_stats: dict[int, NDArray[np.float32]]  # [bags, 2] characters, and the words' rarity
    # These have the shape of `codes`, and tell apart even the values that no vocabulary holds.
    seen: NDArray[np.int32]  # how often the user had this value before
    back: NDArray[np.int32]  # how many events ago the user last had it; 0 if never
    popular: NDArray[np.int32]  # the value's index in its column's `popularity`, or -1
    ties: NDArray[np.int32]  # how many training users first had it when this user did
    popularity: Sequence[Popularity]  # for each symbolic column
    noise_step: int | None = None  # see `Arrays.with_noise`

    def read(self, indices: Ints) -> NDArray[np.int32]:
        """Return codes as a model's input, which in training may have noise."""
        codes = self.codes[indices]
        if self.noise_step is not None:
            turn = indices[:, None] + 37 * np.arange(codes.shape[1]) + self.noise_step
            turn %= _CORRUPTS_ONE_IN
            codes[turn == 0], codes[turn == _CORRUPTS_ONE_IN // 2] = UNKNOWN, MISSING
        return codes

    @classmethod
    def of(
        cls, parts: Mapping[str, np.ndarray], layout: TableLayout, popularity: Sequence[Popularity]
    ) -> Self:
        """Assemble a table from its arrays, by the names that the encode stage gives them."""
        texts = [i for i, column in enumerate(layout.symbolic) if column.kind == "text"]
        return cls(
            dates={
                i: parts[name]
                for i in range(len(layout.numeric))
                if (name := f"{i}.dates") in parts
            },
            bags={i: Bags(parts[f"{i}.words"], parts[f"{i}.bags"]) for i in texts},
            text_stats={i: parts[f"{i}.stats"] for i in texts},
            codes=parts["codes"],
            numbers=parts["numbers"],
            seen=parts["seen"],
            back=parts["back"],
            popular=parts["popular"],
            ties=parts["ties"],
            popularity=popularity,
        )


@dataclass(frozen=True)
class Arrays:
    layout: Layout
    clock: Clock
    offsets: Ints  # [users + 1] where each user's events start
    times: Ints  # [events] microseconds, UTC
    events: EncodedTable
    static: EncodedTable  # the attributes of each user
    # The rows to embed, if they are not everyone at `as_of`. Where `users` counts and `final_rows`
    # takes indices, each of these rows then takes the place of a user.
    chosen: Rows | None = None

    @classmethod
    def open(cls, folder: Path) -> Self:
        def table(name: TableName) -> EncodedTable:
            files = folder.glob(f"{name}.*.npy")
            parts = {file.stem.partition(".")[2]: _mapped(file) for file in files}
            columns = getattr(layout, name)
            stored = name == "events" and (folder / POPULARITY).exists()
            tensors = load_file(folder / POPULARITY) if stored else {}
            popularity = [Popularity.load(tensors, i) for i in range(len(columns.symbolic))]
            return EncodedTable.of(parts, columns, popularity)

        layout, clock = layout_of(folder), Clock.read(folder / "clock.json")
        offsets, times = (_mapped(array_path(folder, name)) for name in ("offsets", "times"))
        chosen = Rows(*np.load(file)) if (file := array_path(folder, "rows")).exists() else None
        return cls(layout, clock, offsets, times, table("events"), table("static"), chosen)

    @property
    def users(self) -> int:
        return len(self.chosen.users) if self.chosen else len(self.offsets) - 1

    @property
    def typical_users(self) -> Ints:
        """Everyone, or an evenly spread million of them."""
        return np.arange(0, self.users, -(-self.users // 10**6))

    def final_rows(self, users: Ints) -> Rows:
        """Return the rows that a run embeds: at `as_of`, or else after the end of the log."""
        if self.chosen:
            return self.chosen.take(users)
        moment = next(
            t for t in (self.clock.as_of, self.clock.until, _END_OF_TIME) if t is not None
        )
        return Rows(users, np.full(len(users), moment))

    def bounds(self, rows: Rows) -> tuple[Ints, Ints]:
        """Return where the events that each row reads start, and where they end."""
        starts = self.offsets[rows.users]
        ends = search_sorted_runs(self.times, starts, self.offsets[rows.users + 1], rows.moments)
        if self.clock.lookback:
            oldest = self.clock.oldest(self.reference_times(rows.moments, ends))
            starts = search_sorted_runs(self.times, starts, ends, oldest)
        return starts, ends

    def reference_times(self, moments: Ints, ends: Ints) -> Ints:
        """Return the times from which the rows' ages and `lookback` count.

        These are the moments. Without `as_of`, users are compared as they stood just after their
        last events, whenever those were.
        """
        return self.times[ends - 1] + 1 if self.clock.as_of is None else moments

    def lengths_of(self, users: Ints) -> Ints:
        """Count the events that each user's final row reads."""
        starts, ends = self.bounds(self.final_rows(users))
        return ends - starts

    @property
    def lengths(self) -> Ints:
        return self.lengths_of(np.arange(self.users))

    def with_noise(self, step: int) -> Self:
        """Return a copy in which about 1% of the values read as unknown or missing.

        Each step picks others. That trains those two codes even where the data has neither.
        """
        events, static = (replace(table, noise_step=step) for table in (self.events, self.static))
        return replace(self, events=events, static=static)
