"""How many training users have each value. Unlike a vocabulary, this knows the rare ones too."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors.numpy import save_file

from seqtab.data.ragged import Ints

MOST_VALUES = 1_000_000


class Popularity(NamedTuple):
    """By hash, since a value that two users share may well be private."""

    hashes: Ints  # sorted
    users: np.ndarray

    @classmethod
    def of(cls, values: Iterable[str], users: np.ndarray) -> Self:
        order = (hashes := hashes_of(values)).argsort()
        return cls(hashes[order], users.astype(np.int32)[order])

    @classmethod
    def saved(cls, tensors: Mapping[str, np.ndarray], index: int) -> Self:
        return cls(*(tensors.get(f"{name}.{index}", np.zeros(0, np.int64)) for name in cls._fields))

    def logs(self, hashes: Ints) -> np.ndarray:
        """ln of the users with each value; 0 for a value that is one user's own."""
        if not len(self.hashes):
            return np.zeros(len(hashes))
        places = np.searchsorted(self.hashes, hashes) % len(self.hashes)
        return np.log(np.where(self.hashes[places] == hashes, self.users[places], 1))


def save_popularity(columns: Sequence[Popularity], file: Path) -> None:
    tensors = {f"{n}.{i}": v for i, own in enumerate(columns) for n, v in own._asdict().items()}
    save_file(tensors, file)


def hashes_of(values: Iterable[str]) -> Ints:
    """Model folders depend on these, so they must never change."""
    empty, digests = hashlib.blake2b(digest_size=8), []
    for value in values:
        (own := empty.copy()).update(value.encode())  # twice as quick as setting one up
        digests.append(own.digest())
    return np.frombuffer(b"".join(digests), "<i8")
