"""The popularity of a value: how many other training users had it before a row's moment.

A user in training must get the same count as it would if it were new, yet a model folder holds no
ids by which to leave it out. So a count leaves out everyone who first had the value at the very
time that this user did. That includes the user itself, if it was in training.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from seqtab.data.ragged import Ints, offsets_of, search_sorted_runs

MAX_USERS = 100  # counts stop here, so that only the first users of a value need to be stored
MAX_ENTRIES = 3_000_000  # for one column; the values that most users have come first


class Popularity(NamedTuple):
    """When training users first had each value of one column. Values are stored as hashes."""

    hashes: Ints  # [values] sorted
    offsets: Ints  # [values + 1] where each value's entries start
    times: Ints  # [entries] sorted within each value
    users: np.ndarray  # [entries] how many users had the value by then
    limit: np.ndarray  # [1] the highest count

    @classmethod
    def fit(cls, hashes: Ints, shards: Iterable[tuple[Ints, Ints]]) -> Self:
        """Count first uses. A shard has, for each, the index of its value's hash and its time."""
        entries = np.zeros((3, 0), np.int64)
        for values, times in shards:
            entries = _merged(np.hstack([entries, [values, times, np.ones_like(times)]]))
        values, times, users = entries
        offsets = offsets_of(np.bincount(values, minlength=len(hashes)))
        totals = _running_totals(users, values).astype(np.int32)
        return cls(hashes, offsets, times.copy(), totals, np.array([MAX_USERS]))

    @classmethod
    def load(cls, tensors: Mapping[str, np.ndarray], column: int) -> Self:
        if f"times.{column}" in tensors:
            return cls(*(tensors[f"{name}.{column}"] for name in cls._fields))
        # Format 1 has one count for each value. It holds at every moment, has no limit, and is
        # taken to include the user.
        hashes, users = (
            tensors.get(f"{n}.{column}", np.zeros(0, np.int64)) for n in ("hashes", "users")
        )
        extremes = np.iinfo(np.int64)
        always = np.full(len(hashes), extremes.min)
        return cls(hashes, np.arange(len(hashes) + 1), always, users - 1, np.array([extremes.max]))

    def find(self, hashes: Ints) -> Ints:
        """Return the index of each value, or -1 if it is not stored."""
        if not len(self.hashes):
            return np.full(len(hashes), -1)
        found = np.searchsorted(self.hashes, hashes) % len(self.hashes)
        return np.where(self.hashes[found] == hashes, found, -1)

    def users_before(self, values: np.ndarray, moments: Ints) -> Ints:
        """Count the users who had each value, an index from `find`, before its moment."""
        counts, stored = np.zeros(len(values), np.int64), np.flatnonzero(values >= 0)
        starts, stops = self.offsets[values[stored]], self.offsets[values[stored] + 1]
        ends = search_sorted_runs(self.times, starts, stops, moments[stored])
        counts[stored] = np.where(ends > starts, self.users[ends - 1], 0)
        return counts

    def users_at(self, values: np.ndarray, times: Ints) -> Ints:
        """Count the users who first had each value at exactly its time."""
        return self.users_before(values, times + 1) - self.users_before(values, times)

    def log_users(self, values: np.ndarray, ties: np.ndarray, moments: Ints) -> np.ndarray:
        """Return ln(1 + the other users). `ties` comes from `users_at`, and is left out."""
        return np.log(1 + (self.users_before(values, moments) - ties).clip(0, self.limit[0]))


def tensors_of(columns: Sequence[Popularity]) -> dict[str, np.ndarray]:
    return {
        f"{n}.{i}": array
        for i, column in enumerate(columns)
        for n, array in column._asdict().items()
    }


def hashes_of(values: Iterable[str]) -> Ints:
    """Hash each value to 64 bits. Model folders store these, so they must never change."""
    empty, digests = hashlib.blake2b(digest_size=8), []
    for value in values:
        hasher = empty.copy()  # twice as quick as setting one up
        hasher.update(value.encode())
        digests.append(hasher.digest())
    return np.frombuffer(b"".join(digests), "<i8")


def _merged(entries: Ints) -> Ints:
    """Sort [value, time, users] entries, add up equal times, and drop those that no count needs."""
    values, times, users = entries[:, np.lexsort(entries[1::-1])]
    new = np.flatnonzero((np.diff(values, prepend=-1) != 0) | (np.diff(times, prepend=0) != 0))
    values, times, users = values[new], times[new], np.add.reduceat(users, new)
    # A count leaves out one entry. Once it reaches the limit even without the largest, the later
    # entries change nothing. Shifting each value above the last keeps their maxima apart.
    largest = np.maximum.accumulate(users + (values << 32)) - (values << 32)
    full = _running_totals(users, values) - largest >= MAX_USERS
    needed = np.ones(len(values), bool)
    needed[1:] = ~full[:-1] | (values[1:] != values[:-1])
    return np.stack([values, times, users])[:, needed]


def _running_totals(counts: Ints, groups: Ints) -> Ints:
    """Return the cumulative sum of `counts` within each of the sorted `groups`."""
    totals = counts.cumsum()
    return totals - (totals - counts)[np.searchsorted(groups, groups)]
