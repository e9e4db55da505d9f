"""Computes the ranking's features: each proposal's support, and how its value fits the terms."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.answering.predictor import Network, Question
from seqtab.bertis.rules.primes import looks_prime
from seqtab.bertis.rules.proposal import Proposal, Support, split_at_gap, steps_of
from seqtab.bertis.terms import signed_log

NETWORK = "network"
_NETWORK_PROPOSALS = 10
_NEAR = 12  # the terms on each side that a value is compared with
_PRIME_BITS = 64  # testing larger terms is slow


class Evidence(NamedTuple):
    """All that the ranking knows about one question."""

    values: list[int]  # distinct
    proposals: list[Proposal]
    value_of: NDArray[np.int64]  # [proposals] index into `values`
    features: NDArray[np.float32]  # [proposals, features]


def gather_evidence(
    questions: Sequence[Question], proposals: Sequence[list[Proposal]], network: Network | None
) -> list[Evidence]:
    """Return each question's evidence. A network adds its own best values, and scores them all."""
    if network:
        best = network.candidates(questions, _NETWORK_PROPOSALS)
        proposals = [[*rules, *_as_proposals(b)] for rules, b in zip(proposals, best, strict=True)]
    values = [list(dict.fromkeys(proposal.value for proposal in each)) for each in proposals]
    scores = network.log_probs(questions, values) if network else [[0.0] * len(v) for v in values]
    return [_evidence(*each) for each in zip(questions, proposals, values, scores, strict=True)]


def _as_proposals(best: list[tuple[int, float]]) -> list[Proposal]:
    return [Proposal(value, NETWORK, Support(order=rank)) for rank, (value, _) in enumerate(best)]


def _evidence(
    question: Question, proposals: list[Proposal], values: list[int], log_probs: list[float]
) -> Evidence:
    index = {value: i for i, value in enumerate(values)}
    value_of = np.array([index[proposal.value] for proposal in proposals], np.int64)
    support = np.array([proposal.support for proposal in proposals], np.float64)
    log_prob = np.array(log_probs)
    of_network = [
        np.exp(log_prob),
        np.log1p(-log_prob),
        np.log1p(log_prob.max() - log_prob),
        np.log(1e-4 - log_prob) / 3,
        np.full(len(values), np.exp(log_prob.max())),
    ]
    fit = np.array(list(map(_fit_to(*split_at_gap(question)), values)))
    by_value = np.column_stack([fit, np.log(np.bincount(value_of)), *of_network])
    conclusive = [proposal.conclusive for proposal in proposals]
    features = np.column_stack([np.arcsinh(support), support == 0, conclusive, by_value[value_of]])
    return Evidence(values, proposals, value_of, features.astype(np.float32))


def _fit_to(left: list[int], right: list[int]) -> Callable[[int], list[float]]:
    """Return a function that measures how well a value fits among these known terms."""
    known, near = left + right, left[-_NEAR:] + right[:_NEAR]
    counts, low, high = Counter(known), min(known), max(known)
    steps = steps_of(near)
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

    def pattern(holds: bool, kept: bool) -> float:
        """Return 1 if the value keeps a pattern of the terms, -1 if not, 0 if there is none."""
        return holds * (1.0 if kept else -1.0)

    def fit(value: int) -> list[float]:
        error = signed_log(value) - expected
        in_order = all(x <= value for x in left[-1:]) and all(value <= x for x in right[:1])
        return [
            *about_question,
            math.log1p(counts[value]),
            counts[value] / len(known),
            low <= value <= high,
            math.asinh(error / roughness),
            math.asinh(abs(error) / roughness),
            math.asinh(abs(error)),
            pattern(len(counts) == len(known), value not in counts),
            pattern(rises, in_order),
            pattern(low >= 0, value >= 0),
            pattern(stride > 1, (value - near[0]) % max(stride, 1) == 0),
            pattern(factor > 1, value % max(factor, 1) == 0),
            pattern(prime, prime and 1 < value < 1 << 2 * _PRIME_BITS and looks_prime(value)),
        ]

    return fit
