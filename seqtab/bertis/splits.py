"""Assigns each sequence to a split by its id or its terms, so other sequences have no effect."""

import hashlib
import re
from collections.abc import Sequence
from typing import Literal

from seqtab.bertis.corpus import Corpus

Split = Literal["train", "validation", "test"]

_A_NUMBER = re.compile(r"A[0-9]{6,7}", re.IGNORECASE)


def split_of(id: str, terms: Sequence[int]) -> Split:
    """Return the split that an OEIS A-number's last digit, or else a hash of the terms, gives."""
    if _A_NUMBER.fullmatch(id):
        digit = int(id[-1])
    else:
        # Hexadecimal, because Python limits the length of decimal strings.
        text = ",".join(f"{term:x}" for term in terms)
        digit = int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) % 10
    return "test" if digit == 0 else "validation" if digit == 1 else "train"


def splits_of(corpus: Corpus) -> list[Split]:
    return [split_of(id, terms) for id, terms in zip(corpus.ids, corpus, strict=True)]


def corpus_of_split(corpus: Corpus, split: Split) -> Corpus:
    """Return a corpus of the sequences in one split."""
    rows = [row for row, found in enumerate(splits_of(corpus)) if found == split]
    return Corpus.build([corpus.ids[row] for row in rows], [corpus[row] for row in rows])
