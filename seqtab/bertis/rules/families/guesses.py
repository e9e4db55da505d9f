"""Weak rules for sequences that follow no formula. They are often close, and sometimes right."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import count, islice
from math import comb, gcd, isqrt, log2, prod

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.rules.backtest import MaskedTerms, backtest
from seqtab.bertis.rules.primes import looks_prime
from seqtab.bertis.rules.proposal import (
    Proposal,
    Subquestion,
    Support,
    exact_quotient,
    information_bits,
    steps_of,
)

_MODULI = (16, 9, 5, 7, 11)
_SIEVED = 600  # numbers tried on each side of the last term


def _rounded_quotient(numerator: int, denominator: int) -> int | None:
    return (2 * numerator + denominator) // (2 * denominator) if denominator else None


def neighbour_rules(terms: MaskedTerms) -> Iterator[Proposal]:
    """Propose a neighbour, the neighbours' arithmetic or geometric trend, or a common term."""
    padded = [*terms, None, None]  # also reached by the indices -1 and -2
    gap = terms.index(None)
    if 0 < gap < len(terms) - 1:
        near, far = -1, 1
    else:
        near, far = (-1, -2) if gap else (1, 2)

    def mean(i: int) -> int | None:
        a, b = padded[i + near], padded[i + far]
        if a is None or b is None:
            return None
        return (a + b) // 2 if near == -far else 2 * a - b

    def geometric(i: int) -> int | None:
        a, b = padded[i + near], padded[i + far]
        if a is None or b is None:
            return None
        if near != -far:
            return _rounded_quotient(a * a, b)
        return (isqrt(4 * a * b) + 1) // 2 * (1 if a > 0 else -1) if a * b > 0 else None

    yield from backtest(terms, lambda i: padded[i - 1], "copy", "previous")
    yield from backtest(terms, lambda i: padded[i + 1], "copy", "next")
    yield from backtest(terms, mean, "mean", "terms")
    yield from backtest(terms, geometric, "geometric", "terms")
    counts = Counter(term for term in terms if term is not None)
    for value, votes in counts.most_common(3):
        if votes > 1:
            support = Support(votes=votes, against=counts.total() - votes)
            yield Proposal(value, "copy", support, "common")


def constant_ratio(question: Subquestion) -> Iterator[Proposal]:
    """Continue a geometric progression that runs up to the gap."""
    a, run = question.left, 0
    while run + 3 <= len(a) and a[-run - 2] and a[-run - 2] ** 2 == a[-run - 1] * a[-run - 3]:
        run += 1
    term = exact_quotient(a[-1] ** 2, a[-2]) if run and a[-1] != a[-2] else None
    if term is not None and (value := question.restore([term])) is not None:
        support = Support(run, len(a) - 2 - run, bits=information_bits(a[-run - 2 :]))
        yield Proposal(value, "geometric", support, question.name)


def smooth(question: Subquestion) -> Iterator[Proposal]:
    """Interpolate the terms, or their logarithms, up to the order at which estimates settle."""
    left, right = question.left[-10:], question.right[:10]
    points = [*enumerate(left, -len(left)), *enumerate(right, 1)]  # the gap is at 0
    near = sorted(points, key=lambda point: abs(point[0]))[:10]
    if len(near) < 4 or max(abs(term) for _, term in near) > 2**50:
        return
    weights = _interpolation(tuple(x for x, _ in near))
    values = np.array([term for _, term in near], float)
    estimates = [weights @ values]
    if values.min() > 0:
        logarithms = weights @ np.log(values)
        # Estimates that collapse to 0 would seem to have settled.
        if logarithms.min() > -3:
            estimates.append(np.exp(np.minimum(logarithms, 40)))
    for estimate in estimates:
        changes = np.abs(np.diff(estimate))
        uncertainty = changes[1:] + changes[:-1] / 2
        order = int(uncertainty.argmin())
        settled = uncertainty[order] < 8 and abs(estimate[order + 2]) < 2**52
        if settled and (value := question.restore([round(estimate[order + 2])])) is not None:
            support = Support(order=order + 2, bits=-log2(uncertainty[order] + 1e-3))
            yield Proposal(value, "smooth", support, question.name)


@cache
def _interpolation(points: tuple[int, ...]) -> NDArray[np.float64]:
    """Return weights whose row k evaluates at 0 the polynomial through the first k + 1 points."""
    weights = np.zeros((len(points), len(points)))
    for k in range(len(points)):
        for i, x in enumerate(points[: k + 1]):
            weights[k, i] = prod(other / (other - x) for other in points[: k + 1] if other != x)
    return weights


def rounded_curve(left: list[int], right: list[int]) -> Iterator[Proposal]:
    """Fit a line, parabola or cubic that stays within rounding of the terms, as in floor(n r)."""
    left, right = left[-48:], right[:48]
    if len(left) + len(right) < 8 or max(map(abs, left + right)) > 2**40:
        return
    x = np.array([*range(-len(left), 0), *range(1, len(right) + 1)]) / 48
    y = np.array(left + right, float)
    for degree in (1, 2, 3):
        design = np.vander(x, degree + 1)
        fit = np.linalg.solve(design.T @ design, design.T @ y)
        errors = y - design @ fit
        spread = float(errors.max() - errors.min())
        if spread < 2.5:
            centre = float(fit[-1] + (errors.max() + errors.min()) / 2)
            confirmed = len(y) - degree - 1 if spread < 1.2 else 0
            uncertainty = abs(centre - round(centre)) + spread / 2
            support = Support(confirmed, order=degree, bits=-log2(uncertainty + 1e-3))
            yield Proposal(round(centre), "smooth", support, "rounded-curve")
            return


def unused(left: list[int], right: list[int]) -> Iterator[Proposal]:
    """Complete a permutation with its smallest unused numbers, or as its own inverse."""
    known = left + right
    used = set(known)
    if len(known) < 6 or len(used) < len(known) or known == sorted(known):
        return
    if (first := min(used)) not in (0, 1):
        return
    for rank, value in enumerate(islice((n for n in count(1) if n not in used), 3)):
        yield Proposal(value, "unused", Support(sum(n < value for n in used), order=rank))
    at = {n: term for n, term in enumerate([*left, None, *right], first) if term is not None}
    pairs = [at[term] == n for n, term in at.items() if term in at]
    source = next((n for n, term in at.items() if term == len(left) + first), None)
    if source is not None and all(pairs):
        yield Proposal(source, "unused", Support(len(pairs), votes=len(pairs)), "involution")


def sieve(left: list[int], right: list[int]) -> Iterator[Proposal]:
    """Continue a rising list with numbers that share its residues and one of `_PROPERTIES`."""
    known = (left + right)[2:]
    if len(known) < 6 or not left or known[-1] > 2**64 or min(steps_of(known)) <= 0:
        return
    stride = gcd(*steps_of(known))
    start = left[-1] + ((known[0] - left[-1]) % stride or stride)
    stop = min(right[0], start + _SIEVED * stride) if right else start + _SIEVED * stride
    classes = []
    for modulus in _MODULI:
        seen = {term % modulus for term in known}
        # A modulus counts only if the terms are unlikely to fall in so few classes by chance.
        if comb(modulus, len(seen)) * (len(seen) / modulus) ** len(known) < 0.02:
            classes.append((modulus, seen))
    variant = next((name for name, has in _PROPERTIES.items() if all(map(has, known))), "terms")

    def sieved(numbers: Iterable[int]) -> Iterable[int]:
        for modulus, seen in classes:
            numbers = _in_classes(numbers, modulus, seen)
        return filter(_PROPERTIES[variant], numbers) if variant in _PROPERTIES else numbers

    chosen = list(islice(sieved(range(start, stop, stride)), 7 if right else 3))
    # The evidence is how many of the numbers that pass the sieve before the gap are in the list.
    earlier = range(start - stride, max(known[0] - 1, start - _SIEVED * stride), -stride)
    members = set(known)
    held = [n in members for n in islice(sieved(earlier), 16)]
    if len(chosen) == 7 or (not right and sum(held) < 3):
        return
    for rank, value in enumerate(chosen):
        support = Support(
            confirmed=[*held, False].index(False),
            misses=len(held) - sum(held),
            order=rank,
            votes=sum(held),
            against=len(chosen) - 1,
            bits=log2(value - left[-1]),
        )
        yield Proposal(value, "sieve", support, variant)


def _in_classes(numbers: Iterable[int], modulus: int, classes: set[int]) -> Iterable[int]:
    return (n for n in numbers if n % modulus in classes)


_PROPERTIES: dict[str, Callable[[int], bool]] = {
    "primes": looks_prime,
    "palindromes": lambda n: str(n) == str(n)[::-1],
    "before-primes": lambda n: looks_prime(n + 1),
    "after-primes": lambda n: looks_prime(n - 1),
    "half-primes": lambda n: looks_prime(2 * n + 1),
    "composites": lambda n: not looks_prime(n),
}
