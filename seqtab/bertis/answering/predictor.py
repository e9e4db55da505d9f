"""The interface through which a trained network answers questions about plain integers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from seqtab.bertis.rules.proposal import split_at_gap
from seqtab.bertis.terms import Terms, term_records
from seqtab.errors import InputError

Question = Sequence[int | None]  # exactly one term is None: the gap
Pair = tuple[Sequence[int], Sequence[int]]
Parts = tuple[list[int], list[int]]  # the terms on both sides of a gap, or the two parts of a pair

_BATCH = 256
_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")


class _EmbeddingModule(Protocol):
    embedding_width: int

    def embed(self, sequences: Sequence[Terms]) -> torch.Tensor: ...


class Network(ABC):
    """Checks and batches the questions. Each model implements the four private methods.

    Sequences may have any length, and no answer depends on what else is asked with it.
    """

    model: _EmbeddingModule

    def candidates(self, questions: Sequence[Question], k: int) -> list[list[tuple[int, float]]]:
        """Return up to `k` distinct (term, log-probability) for each question, best first."""
        if k < 1:
            raise InputError(f"Asked for {k} candidates. Ask for at least 1.")
        return _in_batches(_split_at_gaps(questions), lambda gaps: self._candidates(gaps, k))

    def log_probs(
        self, questions: Sequence[Question], values: Sequence[Sequence[int]]
    ) -> list[list[float]]:
        """Return the finite log-probability of each question's values, as `candidates` would."""
        asked = list(zip(_split_at_gaps(questions), values, strict=True))
        return _in_batches(
            asked, lambda batch: self._log_probs([gap for gap, _ in batch], [v for _, v in batch])
        )

    def follows(self, pairs: Sequence[Pair]) -> NDArray[np.float64]:
        """Return the probability that each second part continues its first."""
        _refuse_empty((min(map(len, pair)) for pair in pairs), "Pair {} has an empty part")
        parts = [(list(first), list(second)) for first, second in pairs]
        return np.array(_in_batches(parts, self._follows), np.float64)

    def embed(self, sequences: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """Return the embeddings, [sequences, width]."""
        _refuse_empty(map(len, sequences), "Sequence {} is empty")
        rows = _in_batches(
            sequences,
            lambda batch: self.model.embed([term_records(s) for s in batch]).cpu().numpy(),
        )
        return np.array(rows, np.float32).reshape(len(sequences), self.model.embedding_width)

    def compared(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the columns of embeddings by which similar sequences are found."""
        return embeddings

    @abstractmethod
    def _candidates(self, gaps: Sequence[Parts], k: int) -> list[list[tuple[int, float]]]: ...

    @abstractmethod
    def _log_probs(
        self, gaps: Sequence[Parts], values: Sequence[Sequence[int]]
    ) -> list[list[float]]: ...

    @abstractmethod
    def _follows(self, pairs: Sequence[Parts]) -> list[float]: ...


def _split_at_gaps(questions: Sequence[Question]) -> list[Parts]:
    for number, question in enumerate(questions, 1):
        if (unknown := question.count(None)) != 1:
            raise InputError(f"Question {number} has {unknown} unknown terms. Mark exactly one.")
    return [split_at_gap(question) for question in questions]


def _refuse_empty(lengths: Iterable[int], problem: str) -> None:
    for number, length in enumerate(lengths, 1):
        if length == 0:
            raise InputError(f"{problem.format(number)}. Give at least one term.")


def _in_batches(
    items: Sequence[_Item], answer: Callable[[Sequence[_Item]], Iterable[_Answer]]
) -> list[_Answer]:
    with torch.no_grad():
        starts = range(0, len(items), _BATCH)
        return [each for start in starts for each in answer(items[start : start + _BATCH])]
