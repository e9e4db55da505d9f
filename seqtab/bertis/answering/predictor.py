"""What either trained network answers, on plain integers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from seqtab.bertis.terms import Terms, term_records
from seqtab.errors import InputError

Question = Sequence[int | None]  # exactly one None
Pair = tuple[Sequence[int], Sequence[int]]
Parts = tuple[list[int], list[int]]  # the terms before and after a gap or a seam

_AT_ONCE = 256
_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")


class _Embeds(Protocol):
    embedding_width: int

    def embed(self, sequences: Sequence[Terms]) -> torch.Tensor: ...


class Network(ABC):
    """Sequences may have any length, and no answer depends on what else is asked with it."""

    model: _Embeds

    def candidates(self, questions: Sequence[Question], k: int) -> list[list[tuple[int, float]]]:
        """Up to `k` distinct (term, natural log of its probability) a question, best first."""
        if k < 1:
            raise InputError(f"Asked for {k} candidates. Ask for at least 1.")
        return _in_chunks(_gaps(questions), lambda gaps: self._candidates(gaps, k))

    def log_probs(
        self, questions: Sequence[Question], values: Sequence[Sequence[int]]
    ) -> list[list[float]]:
        """The finite log-probability of each of a question's values, as `candidates` gives it."""
        asked = list(zip(_gaps(questions), values, strict=True))
        return _in_chunks(
            asked, lambda some: self._log_probs([gap for gap, _ in some], [v for _, v in some])
        )

    def magnitudes(self, questions: Sequence[Question]) -> NDArray[np.float64]:
        """Estimates of sign(x) log10(1 + |x|)."""
        return np.array(_in_chunks(_gaps(questions), self._magnitudes), np.float64)

    def follows(self, pairs: Sequence[Pair]) -> NDArray[np.float64]:
        """The probability that each second part continues its first."""
        _refuse_empty((min(map(len, pair)) for pair in pairs), "Pair {} has an empty part")
        parts = [(list(first), list(second)) for first, second in pairs]
        return np.array(_in_chunks(parts, self._follows), np.float64)

    def embed(self, sequences: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """[sequences, embedding width]"""
        _refuse_empty(map(len, sequences), "Sequence {} is empty")
        rows = _in_chunks(
            sequences, lambda some: self.model.embed([term_records(s) for s in some]).cpu().numpy()
        )
        return np.array(rows, np.float32).reshape(len(sequences), self.model.embedding_width)

    @abstractmethod
    def _candidates(self, gaps: Sequence[Parts], k: int) -> list[list[tuple[int, float]]]: ...

    @abstractmethod
    def _log_probs(
        self, gaps: Sequence[Parts], values: Sequence[Sequence[int]]
    ) -> list[list[float]]: ...

    @abstractmethod
    def _magnitudes(self, gaps: Sequence[Parts]) -> list[float]: ...

    @abstractmethod
    def _follows(self, pairs: Sequence[Parts]) -> list[float]: ...


def _gaps(questions: Sequence[Question]) -> list[Parts]:
    gaps = []
    for number, question in enumerate(questions, 1):
        known = [int(term) for term in question if term is not None]
        if (unknown := len(question) - len(known)) != 1:
            raise InputError(f"Question {number} has {unknown} unknown terms. Mark exactly one.")
        at = question.index(None)
        gaps.append((known[:at], known[at:]))
    return gaps


def _refuse_empty(lengths: Iterable[int], problem: str) -> None:
    for number, length in enumerate(lengths, 1):
        if length == 0:
            raise InputError(f"{problem.format(number)}. Give at least one term.")


def _in_chunks(
    items: Sequence[_Item], answer: Callable[[Sequence[_Item]], Iterable[_Answer]]
) -> list[_Answer]:
    with torch.no_grad():
        starts = range(0, len(items), _AT_ONCE)
        return [each for start in starts for each in answer(items[start : start + _AT_ONCE])]
