"""What the ranking knows about each proposal: its support, and how its value fits the question."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.answering.predictor import Network, Question
from seqtab.bertis.rules.primes import looks_prime
from seqtab.bertis.rules.proposal import Proposal, Support, split_at_gap
from seqtab.bertis.terms import signed_log

NETWORK = "network"
_NETWORK_PROPOSALS = 10
_NEAR = 12  # the terms on each side that a value is compared with
_PRIME_BITS = 64  # testing larger terms is slow


class Evidence(NamedTuple):
    values: list[int]  # distinct
    proposals: list[Proposal]
    value_of: NDArray[np.int64]  # [proposals] index into `values`
    numbers: NDArray[np.float32]  # [proposals, NUMBERS]


def gather(
    questions: Sequence[Question], proposals: Sequence[list[Proposal]], network: Network | None
) -> list[Evidence]:
    """With a network, its best values join the proposals, and it weighs all the others."""
    if network:
        best = network.candidates(questions, _NETWORK_PROPOSALS)
        proposals = [
            [*own, *(Proposal(v, NETWORK, Support(order=rank)) for rank, (v, _) in enumerate(more))]
            for own, more in zip(proposals, best, strict=True)
        ]
    values = [list(dict.fromkeys(proposal.value for proposal in own)) for own in proposals]
    opinions = network.log_probs(questions, values) if network else [[0.0] * len(v) for v in values]
    return [_evidence(*each) for each in zip(questions, proposals, values, opinions, strict=True)]


def _evidence(
    question: Question, proposals: list[Proposal], values: list[int], log_probs: list[float]
) -> Evidence:
    index = {value: i for i, value in enumerate(values)}
    value_of = np.array([index[proposal.value] for proposal in proposals], np.int64)
    support = np.array([proposal.support for proposal in proposals], np.float64)
    opinion = np.array(log_probs)
    by_value = [
        np.array(list(map(_fit_to(*split_at_gap(question)), values))),
        np.log(np.bincount(value_of))[:, None],
        np.stack(
            [
                np.exp(opinion),
                np.log1p(-opinion),
                np.log1p(opinion.max() - opinion),
                np.log(1e-4 - opinion) / 3,
                np.full(len(values), np.exp(opinion.max())),
            ],
            1,
        ),
    ]
    numbers = [
        np.arcsinh(support),
        support == 0,
        np.array([[proposal.conclusive] for proposal in proposals]),
        np.concatenate(by_value, 1)[value_of],
    ]
    return Evidence(values, proposals, value_of, np.concatenate(numbers, 1, dtype=np.float32))


def _fit_to(left: list[int], right: list[int]) -> Callable[[int], list[float]]:
    """Each habit of the known terms gives 1 if a value keeps it, -1 if not, and 0 if it is none."""
    known, near = left + right, left[-_NEAR:] + right[:_NEAR]
    counts, low, high = Counter(known), min(known), max(known)
    steps = [b - a for a, b in pairwise(near)]
    rises = bool(steps) and min(steps) >= 0
    stride, factor = math.gcd(*steps), math.gcd(*near)
    prime = all(1 < x < 1 << _PRIME_BITS and looks_prime(x) for x in near[1:] or near)
    logs = [signed_log(x) for x in near]
    roughness = 1e-3 + float(np.abs(np.diff(logs, 2)).mean()) if len(logs) > 2 else 1.0
    if left and right:
        expected = (signed_log(left[-1]) + signed_log(right[0])) / 2
    else:
        line = logs[::-1] if left else logs
        expected = 2 * line[0] - line[min(1, len(line) - 1)]
    about_question = [
        math.log1p(len(left)),
        math.log1p(len(right)),
        not right,
        len(counts) / len(known),
        math.asinh(expected),
        math.log(roughness) / 2,
    ]

    def habit(holds: bool, kept: bool) -> float:
        return holds * (1.0 if kept else -1.0)

    def fit(value: int) -> list[float]:
        miss = signed_log(value) - expected
        return [
            *about_question,
            math.log1p(counts[value]),
            counts[value] / len(known),
            low <= value <= high,
            math.asinh(miss / roughness),
            math.asinh(abs(miss) / roughness),
            math.asinh(abs(miss)),
            habit(len(counts) == len(known), value not in counts),
            habit(rises, all(x <= value for x in left[-1:]) and all(value <= x for x in right[:1])),
            habit(low >= 0, value >= 0),
            habit(stride > 1, (value - near[0]) % max(stride, 1) == 0),
            habit(factor > 1, value % max(factor, 1) == 0),
            habit(prime, prime and 1 < value < 1 << 2 * _PRIME_BITS and looks_prime(value)),
        ]

    return fit
