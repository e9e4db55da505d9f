"""The input features of the `bertis` network. A term's features use only terms read before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqtab.bertis.terms import TERM_RECORD, Terms, fingerprint_difference
from seqtab.data.ragged import Ints, offsets_of, positions_of
from seqtab.nn.transfer import to_device

LAGS = 32  # how far back a term is compared with others
STEP_LAGS = 12  # the same for differences
VALUES = (-32, 255)  # terms in this range have an embedding of their own
STEPS = (-64, 64)  # and so do differences in this one
MODULI = (2, 3, 4, 5, 7, 8, 9, 11, 13)
STEP_MODULI = (3, 4, 5, 7)
# A real number is encoded by tanh at each of these scales, or by sinusoids of these frequencies.
SCALES = np.array([0.05, 0.4, 3.0, 25.0, 200.0], np.float32)
FREQUENCIES = np.array([0.1, 0.3, 1.0, 3.0, 9.0], np.float32)


@dataclass(frozen=True)
class DirectedTerms:
    """A stream: terms in their natural order, to be read forward or backward."""

    terms: Terms
    backward: bool = False
    start: int = 0  # the position of terms[0] in its window


@dataclass(frozen=True)
class DirectedBatch:
    """Streams laid end to end as tokens, each stream in the order in which it is read."""

    terms: Terms  # [tokens]
    lengths: Ints  # [streams]
    first: Ints  # [streams] the first token of each
    depth: Ints  # [tokens] how many terms were read before this one
    position: Ints  # [tokens]
    backward: NDArray[np.bool_]  # [tokens]

    @classmethod
    def of(cls, streams: Sequence[DirectedTerms]) -> Self:
        lengths = np.array([len(stream.terms) for stream in streams], np.int64)
        first, depth = offsets_of(lengths)[:-1], positions_of(lengths)
        backward = np.array([stream.backward for stream in streams], bool).repeat(lengths)
        position = np.where(backward, lengths.repeat(lengths) - 1 - depth, depth)
        position += np.array([stream.start for stream in streams], np.int64).repeat(lengths)
        ordered = (s.terms[::-1] if s.backward else s.terms for s in streams)
        terms = np.concatenate([np.zeros(0, TERM_RECORD), *ordered])
        return cls(terms, lengths, first, depth, position, backward)

    def history(self, tokens: Ints, count: int) -> tuple[Ints, NDArray[np.bool_]]:
        """Return each token with those read just before it, and a mask of the ones that exist."""
        lags = np.arange(count)
        exists = (lags <= self.depth[tokens, None]) & (tokens[:, None] >= 0)  # -1 is no token
        return np.where(exists, tokens[:, None] - lags, 0), exists  # [tokens, count]


class FeatureTensors(NamedTuple):
    codes: Tensor
    numbers: Tensor


@dataclass(frozen=True)
class FeatureRows:
    """Categorical and numeric features, with a row for each token or gap."""

    codes: Ints  # [rows, fields] into one table
    code_count: int
    numbers: NDArray[np.float32]  # [rows, numbers]

    @classmethod
    def of(
        cls, fields: Sequence[tuple[NDArray[Any], int]], numbers: Sequence[NDArray[Any]]
    ) -> Self:
        """Join the columns. `fields` pairs each categorical column with its cardinality."""
        ends = np.cumsum([0] + [count for _, count in fields])
        codes = np.stack([column for column, _ in fields], 1).astype(np.int64) + ends[:-1]
        return cls(codes, int(ends[-1]), np.concatenate(numbers, 1, dtype=np.float32))

    def to(self, device: torch.device) -> FeatureTensors:
        return FeatureTensors(to_device(self.codes, device), to_device(self.numbers, device))


class FeatureEmbedding(nn.Module):
    """Embeds feature rows that have the same columns as `example`."""

    def __init__(self, example: FeatureRows, width: int) -> None:
        super().__init__()
        self.codes = nn.EmbeddingBag(example.code_count, width, mode="sum")
        self.numbers = nn.Linear(example.numbers.shape[1], width)
        nn.init.normal_(self.codes.weight, std=0.05)

    def forward(self, features: FeatureTensors) -> Tensor:
        return self.codes(features.codes) + self.numbers(features.numbers)  # [rows, width]


def term_features(directed: DirectedBatch, context: int) -> FeatureRows:
    """Describe each token by its size, residues and digits, and its relation to earlier ones."""
    terms, depth = directed.terms, directed.depth
    past, exists = directed.history(np.arange(len(terms)), LAGS + 1)  # [tokens, LAGS + 1]

    def change(x: NDArray[Any], order: int, lag: int = 1) -> NDArray[Any]:
        return np.where(depth >= order, x - x[past[:, lag]], 0)

    fingerprint, log, value = terms["fingerprint"].copy(), terms["log"].copy(), _bounded(terms)
    residue = terms["residue"].astype(np.int64)
    step = fingerprint_difference(fingerprint, fingerprint[past[:, 1]])
    second_step = fingerprint_difference(step, step[past[:, 1]])
    first = change(value, 1)
    second = change(first, 2)
    third = change(second, 3)
    growth = change(log, 1)
    curvature = change(growth, 2)
    digits = np.where(value < 0, -residue, residue) % 100
    fields = [
        _category(fingerprint, VALUES),
        _category(fingerprint[past[:, 1]], STEPS, depth >= 1),
        _category(step, STEPS, depth >= 1),
        _category(second_step, STEPS, depth >= 2),
        *((residue % m, m) for m in MODULI),
        *((np.where(depth >= 1, change(residue, 1) % m, m), m + 1) for m in STEP_MODULI),
        (digits % 10, 10),
        (digits // 10, 10),
        (_leading_digit(terms), 10),
        (directed.position + context * directed.backward, 2 * context),
        (np.minimum(depth, 4), 5),
    ]
    sizes = np.stack([log, _signed_log(first), _signed_log(second)], 1)
    trends = [growth, curvature, change(curvature, 3), change(log, 2, lag=2), _signed_log(third)]
    trends += [change(np.log1p(np.abs(first)), 2), np.sign(value) * log]
    numbers = [
        _fourier(sizes),
        _multiscale(np.stack(trends, 1)),
        _fourier(0.3 * directed.position[:, None]),
        np.sign(np.stack([value, first, second], 1)),
        (fingerprint[past[:, 1:]] == fingerprint[:, None]) & exists[:, 1:],
        (step[past[:, 1 : STEP_LAGS + 1]] == step[:, None]) & exists[:, 2 : STEP_LAGS + 2],
    ]
    return FeatureRows.of(fields, numbers)


def gap_features(directed: DirectedBatch, left: Ints, right: Ints) -> FeatureRows:
    """Describe how the two neighbours of each gap relate, which neither stream can see alone."""
    a, b, both = directed.terms[left], directed.terms[right], (left >= 0) & (right >= 0)
    span = _signed_log(_bounded(b) - _bounded(a))
    fields = [
        _category(fingerprint_difference(b["fingerprint"], a["fingerprint"]), STEPS, both),
        ((left >= 0) + 2 * (right >= 0), 4),
    ]
    numbers = [_multiscale((b["log"] - a["log"])[:, None]), _fourier(span[:, None])]
    return FeatureRows.of(fields, [columns * both[:, None] for columns in numbers])


def _category(
    x: Ints, limits: tuple[int, int], known: NDArray[np.bool_] | bool = True
) -> tuple[Ints, int]:
    """Give each integer within the limits a code, after 0 for unknown and 1 for outside."""
    low, high = limits
    return np.where(known, np.where((low <= x) & (x <= high), x - low + 2, 1), 0), high - low + 3


def _bounded(terms: Terms) -> NDArray[np.float64]:
    """Clip the values so that their third differences stay finite."""
    return terms["value"].clip(-1e300, 1e300)


def _signed_log(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sign(x) * np.log1p(np.abs(x))


def _leading_digit(terms: Terms) -> Ints:
    size = np.abs(terms["value"])
    log10 = np.where(np.isinf(size), terms["log"] / math.log(10), np.log10(size.clip(1, 1e308)))
    return np.where(size > 0, 10 ** ((log10 + 1e-12) % 1), 0).astype(np.int64).clip(0, 9)


def _multiscale(x: NDArray[Any]) -> NDArray[np.float32]:
    """Encode each column at several resolutions: [rows, n] -> [rows, n * scales]."""
    scaled = x.astype(np.float32)[:, :, None] * SCALES
    return np.tanh(scaled).reshape(len(x), x.shape[1] * len(SCALES))


def _fourier(x: NDArray[Any]) -> NDArray[np.float32]:
    """Encode each column as sines and cosines: [rows, n] -> [rows, n * 2 * frequencies]."""
    angles = x.astype(np.float32)[:, :, None] * FREQUENCIES
    angles = angles.reshape(len(x), x.shape[1] * len(FREQUENCIES))
    return np.concatenate([np.sin(angles), np.cos(angles)], 1)
