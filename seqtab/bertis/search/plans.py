"""The plans that the search can try, and the order in which it tries them.

A plan is a guess at how a question was made from an entry of the catalogue. Trying one is a step
of the search. Saved guides refer to the choices by position, so new ones go at the end.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.formulas import transforms
from seqtab.bertis.formulas.arithmetic import MODULAR
from seqtab.bertis.formulas.known import OPERATIONS, OVER, TIMES, Pairing, Simple
from seqtab.bertis.formulas.transforms import Transform
from seqtab.data.ragged import Ints

Step = Transform | Pairing
Floats = NDArray[np.floating]

# The part of the question that a plan explains: all of it, all after the first term, or every
# second term.
WHOLE, REST, HALF = range(3)
# Each step makes the question's side from the entry's. The commonest in the OEIS come first, and
# 0 stands for no step.
STEPS: tuple[Step | None, ...] = (
    None,
    transforms.SUMS,
    transforms.DIFFERENCES,
    Pairing(TIMES, Simple("(-1)^{n}")),
    transforms.BINOMIAL,
    Pairing(TIMES, Simple("{n}!")),
    Pairing(TIMES, Simple("{n}", 1)),
    transforms.INVERSE_MOEBIUS,
    transforms.EULER,
    transforms.INVERT,
    transforms.MOEBIUS,
    transforms.INVERSE_BINOMIAL,
    Pairing(TIMES, Simple("{n}!", 1)),
    transforms.EXPONENTIAL,
    transforms.STIRLING,
    transforms.REVERSION,
    Pairing(TIMES, Simple("2^{n}")),
    transforms.PAIR_SUMS,
    transforms.ALTERNATING_SUMS,
    transforms.PRODUCTS,
    transforms.INVERSE_EULER,
    transforms.INVERSE_INVERT,
    transforms.EXPONENTIAL_INVERT,
    transforms.LOGARITHMIC,
    transforms.INVERSE_STIRLING,
    Pairing(OVER, Simple("{n}", 1)),
    Pairing(OVER, Simple("{n}!")),
    Pairing(OVER, Simple("2^{n}")),
)
DEPTH = 3  # the most steps in a chain
PARTNER_STARTS = 3  # a partner is tried from its first, second and third term


class Budget(NamedTuple):
    """How many plans of each kind a question gets. They are counted, so that answers repeat."""

    chains: int = 160
    pairs: int = 1200  # each with its partner's three starts


class Preferences(NamedTuple):
    """The log-probability of each choice in a plan."""

    part: Floats  # [3]
    steps: Floats  # [DEPTH, STEPS] the outermost first
    operation: Floats  # [OPERATIONS]
    partner: Floats  # [partners]

    @classmethod
    def fixed(cls, partners: int) -> "Preferences":
        """Prefer short chains, common steps and popular partners, whatever the question."""
        steps = np.tile(_falling(len(STEPS), 4), (DEPTH, 1))
        steps[:, 0] = 0
        steps -= np.logaddexp.reduce(steps, 1, keepdims=True)
        operation = _falling(len(OPERATIONS), 4)
        return cls(np.log([0.55, 0.35, 0.1]), steps, operation, _falling(partners, 20))

    def chain_scores(self) -> Floats:
        """Return the log-probability of each of `all_chains`."""
        return np.sum([s[codes] for s, codes in zip(self.steps, all_chains().T, strict=True)], 0)

    def chains(self, count: int) -> tuple[Ints, Ints]:
        """Return the part, [plans], and the steps, [plans, DEPTH], of the likeliest chains."""
        chains, scores = all_chains(), self.chain_scores()
        best = _best(scores, count)
        parts, at = np.divmod(_best(self.part[:, None] + scores[best], count), len(best))
        return parts, chains[best[at]]

    def pairs(self, count: int) -> tuple[Ints, Ints, Ints, Ints]:
        """Return the part, outer step, operation and partner of the likeliest pairs."""
        outer = self.part[:HALF, None] + self.steps[0, :2]  # no step, or partial sums
        scores = outer[:, :, None, None] + self.operation[:, None] + self.partner
        part, step, operation, partner = np.unravel_index(_best(scores, count), scores.shape)
        return part, step, operation, partner


def _falling(count: int, flat: int) -> Floats:
    weights = 1 / (np.arange(count) + flat)
    return np.log(weights / weights.sum())


def _best(scores: Floats, count: int) -> Ints:
    """Return the flat indices of the highest scores, best first. Of equals, the first wins."""
    losses = -scores.ravel()
    limit = np.partition(losses, count)[count] if count < len(losses) else np.inf
    found = np.flatnonzero(losses <= limit)
    return found[np.argsort(losses[found], kind="stable")[:count]]


@cache
def all_chains() -> Ints:
    """Return every chain in which no step undoes the one before it, padded with 0 at the end."""
    probe = np.arange(2, 10)[None] ** 3
    once = np.vstack([step.undo(MODULAR, probe) if step else probe for step in STEPS])
    twice = np.array([step.undo(MODULAR, once) if step else once for step in STEPS])
    allowed = (twice != probe).any(2)  # [first, second]
    allowed[0], allowed[:, 0] = False, True
    chains = np.indices((len(STEPS),) * DEPTH).reshape(DEPTH, -1).T
    return np.asfortranarray(chains[allowed[chains[:, :-1], chains[:, 1:]].all(1)])
