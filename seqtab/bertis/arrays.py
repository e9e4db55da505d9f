"""The encode stage, which turns a corpus into the memory-mapped arrays that training reads."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self, get_args

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.corpus import Corpus, NpyFolder
from seqtab.bertis.splits import Split, splits_of
from seqtab.bertis.terms import Terms, term_records
from seqtab.data.ragged import Ints

_SPLITS = get_args(Split)


@dataclass(frozen=True, eq=False)
class SequenceArrays(NpyFolder):
    """The term records and the split of every sequence, in the corpus's order."""

    table: Terms  # [distinct terms]
    codes: NDArray[np.int32]  # [terms] into the table
    offsets: Ints  # [sequences + 1]
    splits: NDArray[np.int8]  # [sequences]

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        splits = [_SPLITS.index(split) for split in splits_of(corpus)]
        table = term_records(corpus.distinct())
        return cls(table, corpus.codes, corpus.offsets, np.array(splits, np.int8))

    def __len__(self) -> int:
        return len(self.splits)

    def __getitem__(self, row: int) -> Terms:
        return self.table[self.codes[self.offsets[row] : self.offsets[row + 1]]]

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def rows(self, split: Split) -> Ints:
        return np.flatnonzero(self.splits == _SPLITS.index(split))


def encode(corpus: Path, out: Path) -> SequenceArrays:
    """Write the arrays of a saved corpus. Nothing in them is fitted, so they serve every model."""
    SequenceArrays.of(Corpus.load(corpus)).save(out)
    return SequenceArrays.open(out)
