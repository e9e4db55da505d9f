"""A corpus of integer sequences, stored exactly in a few memory-mapped arrays."""

from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqtab.data.integrity import damaged_file, reporting_damage
from seqtab.errors import bad_input

# A table entry of BIG + k stands for the k-th term that is too large for the table.
BIG = 1 << 62


def load_array(path: Path) -> NDArray[Any]:
    """Memory-map a .npy file as a plain array, which is far faster to slice than `np.memmap`."""
    try:
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except (OSError, ValueError, EOFError) as error:
        cure = "Copy the whole folder again, or run the flow to rebuild it"
        raise bad_input(path, "this file is missing or damaged", cure) from error


@dataclass(frozen=True, eq=False)
class NpyFolder:
    """A dataclass of arrays that is stored as a folder, with a .npy file for each field."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(*(load_array(folder / f"{field.name}.npy") for field in fields(cls)))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for field in fields(self):
            np.save(folder / f"{field.name}.npy", getattr(self, field.name), allow_pickle=False)


@dataclass(frozen=True, eq=False)
class Corpus(NpyFolder):
    """Sequences and their ids. Sequence `i` is `decode(codes[offsets[i] : offsets[i + 1]])`.

    Equal terms share a code, so work that depends only on a term is done once for each of
    `distinct()` and then gathered with `codes`.
    """

    codes: NDArray[np.int32]  # [terms]
    offsets: NDArray[np.int64]  # [sequences + 1]
    table: NDArray[np.int64]  # [distinct terms]
    big_bytes: NDArray[np.uint8]  # the terms too large for the table, little-endian and signed
    big_offsets: NDArray[np.int64]
    id_bytes: NDArray[np.uint8]  # UTF-8
    id_offsets: NDArray[np.int64]

    @classmethod
    def build(cls, ids: Sequence[str], sequences: Sequence[Sequence[int]]) -> Self:
        if len(ids) != len(sequences):
            raise ValueError(f"Got {len(ids)} ids for {len(sequences)} sequences.")
        code_of: dict[int, int] = {}
        codes = np.fromiter(
            (code_of.setdefault(term, len(code_of)) for terms in sequences for term in terms),
            np.int32,
        )
        table: list[int] = []
        big: list[bytes] = []
        for term in code_of:
            if -BIG < term < BIG:
                table.append(term)
            else:
                table.append(BIG + len(big))
                big.append(term.to_bytes(term.bit_length() // 8 + 1, "little", signed=True))
        names = [name.encode() for name in ids]
        return cls(
            codes=codes,
            offsets=_offsets(sequences),
            table=np.array(table, np.int64),
            big_bytes=np.frombuffer(b"".join(big), np.uint8),
            big_offsets=_offsets(big),
            id_bytes=np.frombuffer(b"".join(names), np.uint8),
            id_offsets=_offsets(names),
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Open a saved corpus, and check that its files belong together."""
        corpus = cls.open(folder)
        with reporting_damage(folder):
            sizes = {  # the length that the first array must have, according to the second
                ("codes", "offsets"): corpus.offsets[-1],
                ("table", "codes"): corpus.codes.max(initial=-1) + 1,
                ("big_offsets", "table"): (corpus.table >= BIG).sum() + 1,
                ("big_bytes", "big_offsets"): corpus.big_offsets[-1],
                ("id_offsets", "offsets"): len(corpus.offsets),
                ("id_bytes", "id_offsets"): corpus.id_offsets[-1],
            }
        for (name, other), size in sizes.items():
            if getattr(corpus, name).shape != (size,):
                raise damaged_file(folder / f"{name}.npy", f"its length does not fit {other}.npy")
        return corpus

    @cached_property
    def ids(self) -> list[str]:
        text, ends = self.id_bytes.tobytes(), self.id_offsets.tolist()
        return [text[ends[i] : ends[i + 1]].decode() for i in range(len(self))]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> list[int]:
        index = range(len(self))[index]  # resolves a negative index, or raises IndexError
        return self.decode(self.codes[self.offsets[index] : self.offsets[index + 1]])

    def __iter__(self) -> Iterator[list[int]]:
        return (self[i] for i in range(len(self)))

    def decode(self, codes: NDArray[np.integer]) -> list[int]:
        return [t if t < BIG else self._big(t - BIG) for t in self.table[codes].tolist()]

    def distinct(self) -> list[int]:
        """Return each distinct term once, in the order of the codes."""
        return self.decode(np.arange(len(self.table)))

    def _big(self, index: int) -> int:
        start, stop = self.big_offsets[index : index + 2].tolist()
        return int.from_bytes(self.big_bytes[start:stop].tobytes(), "little", signed=True)


def _offsets(parts: Sequence[Sized]) -> NDArray[np.int64]:
    return np.cumsum([0, *map(len, parts)], dtype=np.int64)
