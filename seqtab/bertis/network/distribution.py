"""A normalised distribution over all the integers, for the term that belongs in a gap.

One softmax chooses how the term is written:
- as a small value;
- as a neighbour plus a small step;
- as a copy of a term some way to the left or right;
- by size: a sign, residues for the first few of `MODULI`, and a magnitude from a logistic in
  ln(1 + |x|), rounded to the nearest integer that has those residues.
The probability of an integer is the sum over the ways that write it.
"""

import math
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from seqtab.bertis.network.features import LAGS, STEPS, VALUES, DirectedBatch
from seqtab.bertis.terms import Terms, fingerprint_difference
from seqtab.data.ragged import Ints

MODULI = (4, 3, 5, 7, 11, 13)  # pairwise coprime
PERIODS = tuple(accumulate(MODULI, mul, initial=1))
# The least scale of each logistic. The first is wide, so that a surprise has a bounded cost.
FLOORS = (0.5, 1e-2, 1e-4, 1e-6)
SIZES = len(FLOORS)
TAPS = 4  # neighbours on each side whose magnitudes move a component's centre
VALUE_COUNT = VALUES[1] - VALUES[0] + 1
STEP_COUNT = STEPS[1] - STEPS[0] + 1
WAYS = (VALUE_COUNT, 2 * STEP_COUNT, 2 * LAGS, SIZES)
SLOPES = 2 * (TAPS - 1) + 1
PARTS = (sum(WAYS), SIZES * (3 + SLOPES), len(PERIODS), sum(MODULI))
OUTPUTS = sum(PARTS)
NEVER = -1e9  # a log-probability of nothing that keeps gradients finite


@dataclass(frozen=True)
class Neighbours:
    """The terms on the left (side 0) and right (side 1) of each gap, nearest first."""

    tokens: Ints  # [gaps, 2, LAGS]
    exists: NDArray[np.bool_]  # [gaps, 2, LAGS]
    fingerprints: Ints  # [gaps, 2, LAGS]
    logs: NDArray[np.float64]  # [gaps, 2, TAPS]

    @classmethod
    def of(cls, reading: DirectedBatch, left: Ints, right: Ints) -> Self:
        tokens, exists = reading.history(np.stack([left, right], 1).ravel(), LAGS)
        tokens, exists = tokens.reshape(-1, 2, LAGS), exists.reshape(-1, 2, LAGS)
        logs = reading.terms["log"][tokens[..., :TAPS]]
        return cls(tokens, exists, reading.terms["fingerprint"][tokens], logs)

    def anchor(self) -> NDArray[np.float64]:
        """The mean magnitude of the adjacent terms, from which centres are measured."""
        adjacent = self.exists[..., 0]
        return (self.logs[..., 0] * adjacent).sum(1) / adjacent.sum(1).clip(1)  # [gaps]

    def slopes(self) -> NDArray[np.float64]:
        """Changes of magnitude around the gap. The network weighs them to place a centre."""
        both = self.exists[..., 0].all(1, keepdims=True)
        across = (self.logs[:, 1, :1] - self.logs[:, 0, :1]) / 2 * both  # [gaps, 1]
        along = -np.diff(self.logs) * self.exists[..., 1:TAPS]  # [gaps, 2, TAPS - 1]
        # Only the nearest slope is raw; the rest are changes of slope, small in a smooth sequence.
        along[..., 1:] = -np.diff(along) * self.exists[..., 2:TAPS]
        along[..., 0] -= across * [1, -1] * self.exists[..., 1]
        return np.concatenate([along.reshape(-1, SLOPES - 1), across], 1)  # [gaps, SLOPES]


class TermDistribution:
    def __init__(self, outputs: Tensor, neighbours: Neighbours) -> None:
        self.neighbours, self.device = neighbours, outputs.device
        ways, sizes, periods, residues = outputs.float().split(PARTS, 1)
        exists = neighbours.exists
        possible = np.concatenate(
            [exists[..., 0].repeat(STEP_COUNT, 1), exists.reshape(-1, 2 * LAGS)], 1
        )
        possible = np.pad(possible, ((0, 0), (VALUE_COUNT, SIZES)), constant_values=True)
        self.ways = ways.masked_fill(self._tensor(~possible), NEVER).log_softmax(1)
        self.periods = periods.log_softmax(1)  # [gaps, periods]
        self.residues = [logits.log_softmax(1) for logits in residues.split(MODULI, 1)]

        sizes = sizes.unflatten(1, (SIZES, 3 + SLOPES))
        self.positive = sizes[..., 0] + 2  # [gaps, SIZES] logits
        spread = 2 * sizes[..., 1] - torch.arange(SIZES, device=self.device)
        self.scale = spread.clamp(max=6).exp() + spread.new_tensor(FLOORS)
        slopes = self._tensor(neighbours.slopes()).float()
        centre = (sizes[..., 3:] * slopes[:, None]).sum(2)
        # A sharp component's gradient grows as 1 / scale and would drown every other one.
        damping = (4 * self.scale.detach()).clamp(max=1)
        centre = centre.detach() + (centre - centre.detach()) * damping
        self.centre = centre + sizes[..., 2] * self.scale.detach()  # [gaps, SIZES] less anchor

    def log_prob(self, terms: Terms, gaps: Ints | None = None) -> Tensor:
        """Of each term in its gap: by default, one term for each gap in order."""
        rows = slice(None) if gaps is None else gaps
        exact, near = terms["fingerprint"][:, None], self.neighbours.fingerprints[rows]
        offset = np.concatenate(
            [exact - VALUES[0], fingerprint_difference(exact, near[..., 0]) - STEPS[0]], 1
        )
        fits = (offset >= 0) & (offset < [VALUE_COUNT, STEP_COUNT, STEP_COUNT])  # [terms, 3]
        column = (offset + np.array([0, VALUE_COUNT, VALUE_COUNT + STEP_COUNT])) * fits
        rest = np.broadcast_to(np.arange(sum(WAYS[:2]), sum(WAYS)), (len(terms), sum(WAYS[2:])))
        ways = self.ways[rows].gather(1, self._tensor(np.concatenate([column, rest], 1)))
        fits = np.concatenate([fits, near.reshape(-1, 2 * LAGS) == exact], 1)
        listed = ways[:, :-SIZES].masked_fill(self._tensor(~fits), NEVER)
        return torch.cat([listed, ways[:, -SIZES:] + self._by_size(terms, rows)], 1).logsumexp(1)

    def _by_size(self, terms: Terms, rows: Ints | slice) -> Tensor:
        """[terms, SIZES]: each component's log-probability, summed over the periods."""
        size, log = np.abs(terms["value"])[:, None], terms["log"][:, None]
        # Magnitudes within half a period round to the term; its class's least takes all below too.
        least = self._tensor(size < PERIODS)[:, None]  # [terms, 1, periods]
        log_reach = np.log(np.array(PERIODS) / 2) - log
        reach = np.exp(log_reach)
        inner = reach.clip(1e-30, 0.5)
        log_width = math.log(2) + log_reach + np.log(np.arctanh(inner) / inner)
        above = log - self.neighbours.anchor()[rows, None]

        centre, scale = self.centre[rows, :, None], self.scale[rows, :, None]
        upper = (self._tensor(above + np.log1p(reach)).float()[:, None] - centre) / scale
        lower = (self._tensor(above + np.log1p(-inner)).float()[:, None] - centre) / scale
        width = self._tensor(log_width).float()[:, None] - scale.log()  # [terms, SIZES, periods]
        # sigmoid(u) - sigmoid(l) = sigmoid(u) sigmoid(-l) (1 - exp(l - u)), however narrow.
        narrow = (-(-width.clamp(-15, 4).exp()).expm1()).log() + (width + 15).clamp(max=0)
        mass = logsigmoid(upper) + torch.where(least, 0.0, logsigmoid(-lower) + narrow)

        residue = self._tensor(terms["residue"].astype(np.int64))[:, None]
        chosen = [
            p[rows].gather(1, residue % m) for p, m in zip(self.residues, MODULI, strict=True)
        ]
        classes = self.periods[rows] + pad(torch.cat(chosen, 1).cumsum(1), (1, 0))
        sign = self._tensor(np.sign(terms["value"])).float()[:, None]
        signs = logsigmoid(sign * self.positive[rows]) * sign.abs()  # either sign writes 0
        return signs + (mass + classes[:, None]).logsumexp(2)

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array, device=self.device)
