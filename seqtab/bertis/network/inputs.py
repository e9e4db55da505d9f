"""Turns streams, gaps and pairs into the tensors that the `bertis` network reads.

All the NumPy work and all the copies of a step are here, so that threads can do them ahead of it.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from seqtab.bertis.network.distribution import GapNeighbours, NeighbourTensors, TermTargets
from seqtab.bertis.network.features import (
    DirectedBatch,
    FeatureTensors,
    gap_features,
    term_features,
)
from seqtab.bertis.network.views import ClozeBatch
from seqtab.data.ragged import Ints, spans
from seqtab.nn.transfer import to_device

POOLS_OF_A_PAIR = 5
_SEAM = 3  # this many terms after the seam between a pair's parts are also pooled by themselves


class StreamTensors(NamedTuple):
    features: FeatureTensors  # a row for each token
    lengths: Tensor  # [streams]; it stays on the CPU

    @classmethod
    def of(cls, directed: DirectedBatch, context: int, device: torch.device) -> Self:
        return cls(term_features(directed, context).to(device), torch.from_numpy(directed.lengths))


class GapTensors(NamedTuple):
    beside: Tensor  # [gaps, 2] the tokens on the left and right, counted from 1; 0 for none
    features: FeatureTensors
    neighbours: NeighbourTensors

    @classmethod
    def of(cls, directed: DirectedBatch, left: Ints, right: Ints, device: torch.device) -> Self:
        """Describe the gaps between the tokens `left` and `right`, where -1 means no token."""
        return cls(
            to_device(np.stack([left, right], 1) + 1, device),
            gap_features(directed, left, right).to(device),
            GapNeighbours.of(directed, left, right).to(device),
        )


class Pools(NamedTuple):
    """Runs of tokens whose states are pooled, in the form that `embedding_bag` takes."""

    tokens: Tensor
    offsets: Tensor

    @classmethod
    def of(cls, starts: Ints, lengths: Ints, device: torch.device) -> Self:
        tokens, offsets = spans(starts, lengths), lengths.cumsum() - lengths
        return cls(to_device(tokens, device), to_device(offsets, device))

    @classmethod
    def of_pairs(cls, pairs: Ints, device: torch.device) -> Self:
        """Pool the two parts of each (start, seam, stop), and the tokens around its seam."""
        start, seam, stop = pairs.T
        starts = np.stack([start, seam - 1, seam, seam, seam], 1)  # [pairs, POOLS_OF_A_PAIR]
        stops = np.stack([seam, seam, seam + 1, np.minimum(seam + _SEAM, stop), stop], 1)
        return cls.of(starts.ravel(), (stops - starts).ravel(), device)


class ClozeTensors(NamedTuple):
    """A `ClozeBatch` on a device."""

    streams: StreamTensors
    gaps: GapTensors
    targets: TermTargets
    masked: Tensor  # [gaps] whether the term is seen from both sides
    masked_count: int
    pairs: Pools

    @classmethod
    def of(cls, batch: ClozeBatch, context: int, device: torch.device) -> Self:
        directed, (left, term, right) = batch.directed, batch.gaps.T
        gaps = GapTensors.of(directed, left, right, device)
        return cls(
            StreamTensors.of(directed, context, device),
            gaps,
            gaps.neighbours.arrays.targets(directed.terms[term], slice(None), device),
            to_device(right >= 0, device),
            int((right >= 0).sum()),
            Pools.of_pairs(batch.pairs, device),
        )
