"""A normalised distribution over all the integers, for the term that belongs in a gap.

It is a mixture, and one softmax weighs its components. Most of them are a single integer:
- a small value;
- a neighbour plus a small step;
- a copy of a nearby term on the left or right.
The last few reach any integer. They draw a sign, residues for the first few of `MODULI`, and a
magnitude from a logistic in ln(1 + |x|), and round to the nearest integer with those residues.
"""

import math
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from seqtab.bertis.network.features import LAGS, STEPS, VALUES, DirectedBatch
from seqtab.bertis.terms import Terms, fingerprint_difference
from seqtab.data.ragged import Ints
from seqtab.nn.transfer import to_device

MODULI = (4, 3, 5, 7, 11, 13)  # pairwise coprime
PERIODS = tuple(accumulate(MODULI, mul, initial=1))  # the product of the first few moduli
# The least scale of each logistic. The first is wide, so that a surprise has a bounded cost.
MIN_SCALES = (0.5, 1e-2, 1e-4, 1e-6)
LOGISTICS = len(MIN_SCALES)
TAPS = 4  # neighbours on each side whose magnitudes move a component's centre
VALUE_COUNT = VALUES[1] - VALUES[0] + 1
STEP_COUNT = STEPS[1] - STEPS[0] + 1
COMPONENTS = (VALUE_COUNT, 2 * STEP_COUNT, 2 * LAGS, LOGISTICS)
SLOPES = 2 * (TAPS - 1) + 1
# The network's outputs: mixture weights, the logistics' parameters, periods and residues.
OUTPUT_PARTS = (sum(COMPONENTS), LOGISTICS * (3 + SLOPES), len(PERIODS), sum(MODULI))
OUTPUTS = sum(OUTPUT_PARTS)
LOG_ZERO = -1e9  # stands for log(0), and keeps gradients finite


class TermTargets(NamedTuple):
    """All that scoring some terms needs to know about them and their gaps."""

    components: Tensor  # [terms, candidates] the components that might give the term
    misses: Tensor  # [terms, candidates - LOGISTICS] the single ones among them that do not
    # These four are [terms, 1, periods], and describe the magnitudes that round to the term.
    least: Tensor  # whether all lower magnitudes do
    upper: Tensor  # their highest log, from the gap's anchor
    lower: Tensor
    log_width: Tensor
    residue: Tensor  # [terms, 1]
    sign: Tensor  # [terms, 1]


@dataclass(frozen=True)
class GapNeighbours:
    """The terms on the left (side 0) and right (side 1) of each gap, nearest first."""

    exists: NDArray[np.bool_]  # [gaps, 2, LAGS]
    fingerprints: Ints  # [gaps, 2, LAGS]
    logs: NDArray[np.float64]  # [gaps, 2, TAPS]

    @classmethod
    def of(cls, directed: DirectedBatch, left: Ints, right: Ints) -> Self:
        tokens, exists = directed.history(np.stack([left, right], 1).ravel(), LAGS)
        tokens, exists = tokens.reshape(-1, 2, LAGS), exists.reshape(-1, 2, LAGS)
        logs = directed.terms["log"][tokens[..., :TAPS]]
        return cls(exists, directed.terms["fingerprint"][tokens], logs)

    def anchor(self) -> NDArray[np.float64]:
        """Return the mean log magnitude of the adjacent terms, from which centres are measured."""
        adjacent = self.exists[..., 0]
        return (self.logs[..., 0] * adjacent).sum(1) / adjacent.sum(1).clip(1)  # [gaps]

    def slopes(self) -> NDArray[np.float64]:
        """Return the changes of magnitude around the gap, which are weighed to place a centre."""
        both = self.exists[..., 0].all(1, keepdims=True)
        across = (self.logs[:, 1, :1] - self.logs[:, 0, :1]) / 2 * both  # [gaps, 1]
        along = -np.diff(self.logs) * self.exists[..., 1:TAPS]  # [gaps, 2, TAPS - 1]
        # Only the nearest slope is raw; the rest are changes of slope, small in a smooth sequence.
        along[..., 1:] = -np.diff(along) * self.exists[..., 2:TAPS]
        along[..., 0] -= across * [1, -1] * self.exists[..., 1]
        return np.concatenate([along.reshape(-1, SLOPES - 1), across], 1)  # [gaps, SLOPES]

    def to(self, device: torch.device) -> "NeighbourTensors":
        steps, copies = self.exists[..., 0].repeat(STEP_COUNT, 1), self.exists.reshape(-1, 2 * LAGS)
        impossible = np.pad(~np.concatenate([steps, copies], 1), ((0, 0), (VALUE_COUNT, LOGISTICS)))
        arrays = impossible, self.slopes().astype(np.float32), np.array(MIN_SCALES, np.float32)
        return NeighbourTensors(self, *(to_device(array, device) for array in arrays))

    def targets(self, terms: Terms, rows: Ints | slice, device: torch.device) -> TermTargets:
        """Relate each term to the neighbours of its gap, which `rows` gives."""
        exact, near = terms["fingerprint"][:, None], self.fingerprints[rows]
        # At most one small value, one step from the left and one from the right give the term.
        steps = fingerprint_difference(exact, near[..., 0])
        offset = np.concatenate([exact - VALUES[0], steps - STEPS[0]], 1)
        fits = (offset >= 0) & (offset < [VALUE_COUNT, STEP_COUNT, STEP_COUNT])  # [terms, 3]
        column = (offset + np.array([0, VALUE_COUNT, VALUE_COUNT + STEP_COUNT])) * fits
        rest = np.arange(sum(COMPONENTS[:2]), sum(COMPONENTS))  # the copies and the logistics
        column = np.concatenate([column, np.broadcast_to(rest, (len(terms), len(rest)))], 1)
        fits = np.concatenate([fits, near.reshape(-1, 2 * LAGS) == exact], 1)

        # Magnitudes within half a period of the term round to it. The least term of a residue class
        # also takes all magnitudes below it.
        size, log = np.abs(terms["value"])[:, None], terms["log"][:, None]
        log_reach = np.log(np.array(PERIODS) / 2) - log
        reach = np.exp(log_reach)
        inner = reach.clip(1e-30, 0.5)
        log_width = math.log(2) + log_reach + np.log(np.arctanh(inner) / inner)
        above = log - self.anchor()[rows, None]
        bounds = above + np.log1p(reach), above + np.log1p(-inner), log_width
        arrays = (
            column,
            ~fits,
            (size < PERIODS)[:, None],
            *(bound.astype(np.float32)[:, None] for bound in bounds),
            terms["residue"].astype(np.int64)[:, None],
            np.sign(terms["value"]).astype(np.float32)[:, None],
        )
        return TermTargets(*(to_device(array, device) for array in arrays))


class NeighbourTensors(NamedTuple):
    """What a `TermDistribution` needs on its device."""

    arrays: GapNeighbours
    impossible: Tensor  # [gaps, components] those that need a neighbour which the gap lacks
    slopes: Tensor  # [gaps, SLOPES]
    min_scales: Tensor  # [LOGISTICS]


class TermDistribution:
    """The mixture for each gap, from the network's [gaps, OUTPUTS] outputs."""

    def __init__(self, outputs: Tensor, gaps: NeighbourTensors) -> None:
        self.neighbours, self.device = gaps.arrays, outputs.device
        weights, logistics, periods, residues = outputs.float().split(OUTPUT_PARTS, 1)
        self.log_weights = weights.masked_fill(gaps.impossible, LOG_ZERO).log_softmax(1)
        self.periods = periods.log_softmax(1)  # [gaps, periods]
        self.residues = [logits.log_softmax(1) for logits in residues.split(MODULI, 1)]

        logistics = logistics.unflatten(1, (LOGISTICS, 3 + SLOPES))
        self.positive = logistics[..., 0] + 2  # [gaps, LOGISTICS] logits
        spread = 2 * logistics[..., 1] - torch.arange(LOGISTICS, device=self.device)
        self.scale = spread.clamp(max=6).exp() + gaps.min_scales
        centre = (logistics[..., 3:] * gaps.slopes[:, None]).sum(2)
        # A sharp component's gradient grows as 1 / scale and would drown every other one.
        damping = (4 * self.scale.detach()).clamp(max=1)
        centre = centre.detach() + (centre - centre.detach()) * damping
        self.centre = centre + logistics[..., 2] * self.scale.detach()  # relative to the anchor

    def log_prob(self, terms: Terms, gaps: Ints | None = None) -> Tensor:
        """Return each term's log-probability in its gap. By default, term i is in gap i."""
        rows = slice(None) if gaps is None else gaps
        return self.log_prob_of(self.neighbours.targets(terms, rows, self.device), rows)

    def log_prob_of(self, targets: TermTargets, rows: Ints | slice = slice(None)) -> Tensor:
        """Return the log-probabilities of terms that have been prepared beforehand."""
        log_weights = self.log_weights[rows].gather(1, targets.components)
        single = log_weights[:, :-LOGISTICS].masked_fill(targets.misses, LOG_ZERO)
        logistic = log_weights[:, -LOGISTICS:] + self._logistic_log_probs(targets, rows)
        return torch.cat([single, logistic], 1).logsumexp(1)

    def _logistic_log_probs(self, targets: TermTargets, rows: Ints | slice) -> Tensor:
        """Return [terms, LOGISTICS] log-probabilities, each summed over the periods."""
        centre, scale = self.centre[rows, :, None], self.scale[rows, :, None]
        # `upper`, `lower` and `width` are [terms, LOGISTICS, periods].
        upper = (targets.upper - centre) / scale
        lower = (targets.lower - centre) / scale
        width = targets.log_width - scale.log()
        # sigmoid(u) - sigmoid(l) = sigmoid(u) sigmoid(-l) (1 - exp(l - u)), however narrow.
        narrow = (-(-width.clamp(-15, 4).exp()).expm1()).log() + (width + 15).clamp(max=0)
        mass = logsigmoid(upper) + torch.where(targets.least, 0.0, logsigmoid(-lower) + narrow)

        residue, sign = targets.residue, targets.sign
        chosen = [
            p[rows].gather(1, residue % m) for p, m in zip(self.residues, MODULI, strict=True)
        ]
        classes = self.periods[rows] + pad(torch.cat(chosen, 1).cumsum(1), (1, 0))
        signs = logsigmoid(sign * self.positive[rows]) * sign.abs()  # either sign gives 0
        return signs + (mass + classes[:, None]).logsumexp(2)
