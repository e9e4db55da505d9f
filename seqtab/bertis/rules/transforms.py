"""Invertible transforms of a question, under which a simple rule or a look-up may succeed."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from math import factorial, isqrt
from operator import itemgetter, mul, sub

from seqtab.bertis.rules.primes import prime_ranks, primes, proper_divisors
from seqtab.bertis.rules.proposal import Subquestion, exact_quotient, steps_of

_MIN_TERMS = 5
_MAX_SERIES_TERMS = 100
_MAX_SERIES_BITS = 1024

_Operation = Callable[[int, int], int | None]  # gives None where it is not defined


def untransformed(left: list[int], right: list[int]) -> Subquestion:
    return Subquestion("terms", left, right, itemgetter(0))


def transforms(left: list[int], right: list[int]) -> Iterator[Subquestion]:
    """Yield each transform that applies. For example, square roots apply only to squares."""
    if len(left) + len(right) < _MIN_TERMS:
        return
    yield from _differences(left, right)
    yield from _subsequences(left, right)
    yield from _termwise(left, right)
    yield from _complement(left, right)
    if len(left) >= _MIN_TERMS:
        yield from _running(left)
        if len(left) <= _MAX_SERIES_TERMS:
            yield from _series(left)


def _pairwise(
    name: str,
    left: list[int],
    right: list[int],
    combine: _Operation,
    forward: _Operation,
    backward: _Operation,
) -> Iterator[Subquestion]:
    """Combine each two neighbours, so an interior gap leaves two unknowns that must agree.

    `forward` recovers a term from its left neighbour and an unknown, `backward` from its right.
    """
    sides = []
    for side in (left, right):
        combined = []
        for a, b in pairwise(side):
            if (term := combine(a, b)) is None:
                return
            combined.append(term)
        sides.append(combined)

    def restore(gap: Sequence[int]) -> int | None:
        values = {forward(left[-1], gap[0])} if left else set()
        if right:
            values.add(backward(right[0], gap[-1]))
        return values.pop() if len(values) == 1 else None

    yield Subquestion(name, sides[0], sides[1], restore, bool(left) + bool(right))


def _differences(left: list[int], right: list[int]) -> Iterator[Subquestion]:
    yield from _pairwise("differences", left, right, lambda a, b: b - a, int.__add__, sub)
    yield from _pairwise("pair-sums", left, right, int.__add__, int.__rsub__, int.__rsub__)
    yield from _pairwise(
        "ratios", left, right, lambda a, b: exact_quotient(b, a), mul, exact_quotient
    )


def _subsequences(left: list[int], right: list[int]) -> Iterator[Subquestion]:
    """Keep every second or third term, counting from the gap."""
    for name, step in (("bisection", 2), ("trisection", 3)):
        before, after = left[len(left) % step :: step], right[step - 1 :: step]
        if len(before) + len(after) >= _MIN_TERMS - 1:
            yield Subquestion(name, before, after, itemgetter(0))


def _map(
    name: str, left: list[int], right: list[int], forward: _Operation, backward: _Operation
) -> Iterator[Subquestion]:
    """Transform each term by itself. Both operations take an index and a term."""
    gap = len(left)
    mapped = []
    for i, term in [*enumerate(left), *enumerate(right, gap + 1)]:
        if (image := forward(i, term)) is None:
            return
        mapped.append(image)
    yield Subquestion(name, mapped[:gap], mapped[gap:], lambda unknown: backward(gap, unknown[0]))


def _square_root(term: int) -> int | None:
    return root if term >= 0 and (root := isqrt(term)) ** 2 == term else None


def _exponent_of_2(term: int) -> int | None:
    return term.bit_length() - 1 if term > 0 and term.bit_count() == 1 else None


def _from_binary(term: int) -> int | None:
    digits = str(term) if 0 <= term < 10**1000 else ""
    return int(digits, 2) if digits and not digits.strip("01") else None


def _to_binary(term: int) -> int | None:
    return int(f"{term:b}") if 0 <= term < 2**1000 else None


def _prime(rank: int) -> int | None:
    return primes()[rank - 1] if 0 < rank <= len(primes()) else None


TERMWISE: dict[str, tuple[_Operation, _Operation]] = {
    "minus-n": (lambda i, t: t - i, lambda i, t: t + i),
    "over-n": (lambda i, t: exact_quotient(t, i + 1), lambda i, t: t * (i + 1)),
    "over-n-from-0": (lambda i, t: exact_quotient(t, i or 1), lambda i, t: t * (i or 1)),
    "n-over": (lambda i, t: exact_quotient(i + 1, t), lambda i, t: exact_quotient(i + 1, t)),
    "over-factorial": (lambda i, t: exact_quotient(t, factorial(i)), lambda i, t: t * factorial(i)),
    "over-power-of-2": (lambda i, t: exact_quotient(t, 1 << i), lambda i, t: t << i),
    "square-roots": (lambda _, t: _square_root(t), lambda _, t: t * t),
    "exponents": (lambda _, t: _exponent_of_2(t), lambda _, t: 1 << t if 0 <= t < 4000 else None),
    "prime-ranks": (lambda _, t: prime_ranks().get(t), lambda _, t: _prime(t)),
    "from-binary": (lambda _, t: _from_binary(t), lambda _, t: _to_binary(t)),
}


def _termwise(left: list[int], right: list[int]) -> Iterator[Subquestion]:
    for name, (forward, backward) in TERMWISE.items():
        yield from _map(name, left, right, forward, backward)
    if min(left + right) < 0:
        sign = _likely_sign(left, right)
        yield from _map("absolute", left, right, lambda _, t: abs(t), lambda _, t: sign * t)


def _likely_sign(left: list[int], right: list[int]) -> int:
    """Return the sign one period away from the gap, for the period that the signs follow best."""
    signs = [(term > 0) - (term < 0) for term in [*left, 0, *right]]
    gap, best, sign = len(left), 0, 1
    for period in range(1, min(13, len(signs))):
        score = sum(map(mul, signs, signs[period:]))
        near = [signs[i] for i in (gap - period, gap + period) if 0 <= i < len(signs) and signs[i]]
        if near and abs(score) > best:
            best, sign = abs(score), near[0] if score > 0 else -near[0]
    return sign


def _complement(left: list[int], right: list[int]) -> Iterator[Subquestion]:
    """Turn a rising list of numbers into the list of those that it leaves out."""
    if right or len(left) < _MIN_TERMS or not 0 <= left[0] < left[-1] < 6 * len(left):
        return
    if any(step <= 0 for step in steps_of(left)):
        return
    members = set(left)
    missing = [n for n in range(1, left[-1]) if n not in members]
    last = left[-1]

    def restore(gap: Sequence[int]) -> int | None:
        if gap[0] <= last:
            return None
        return last + 2 if gap[0] == last + 1 else last + 1

    yield Subquestion("complement", missing, [], restore)


def _running(left: list[int]) -> Iterator[Subquestion]:
    """Yield the transforms that use only the left side, as the gap spoils all that follows it."""
    sums = list(accumulate(left))
    yield Subquestion("partial-sums", sums, [], lambda gap: gap[0] - sums[-1])
    linear = 2 * left[-1] - left[-2]
    yield Subquestion(
        "second-differences", steps_of(steps_of(left)), [], lambda gap: gap[0] + linear
    )
    if abs(left[-1]).bit_length() > len(left) // 2:
        rest = [c - b - a for a, b, c in zip(left, left[1:], left[2:], strict=False)]
        yield Subquestion("minus-fibonacci", rest, [], lambda gap: gap[0] + left[-2] + left[-1])


def _series(left: list[int]) -> Iterator[Subquestion]:
    """Yield the transforms of number theory and of power series, from the left side only."""
    bits = max(map(abs, left)).bit_length()
    if bits > _MAX_SERIES_BITS:
        return
    terms = [*left, 0]

    def transformed(name: str, image: list[int], sign: int = 1) -> Subquestion:
        # The last term of each transform is `sign` times the gap, plus what a gap of 0 gives.
        return Subquestion(name, image[:-1], [], lambda gap: (gap[0] - image[-1]) * sign)

    yield transformed("moebius", _moebius(terms))
    if bits > len(left):
        row, first_entries = terms, []
        while row:
            first_entries.append(row[0])
            row = steps_of(row)
        yield transformed("inverse-binomial", first_entries)
    # The rest need a power series that starts with 1. Large early terms make its reciprocal huge.
    series = terms[1:] if terms[0] == 0 else terms
    series = series if series[0] == 1 else [1, *series]
    if bits < 3 or any(abs(term).bit_length() > 12 * n + 1 for n, term in enumerate(series)):
        return
    reciprocal = [1]
    logarithm: list[int] = []  # the coefficients of x A'(x) / A(x)
    for n in range(1, len(series)):
        backward = series[n:0:-1]
        reciprocal.append(-sum(map(mul, reciprocal, backward)))
        logarithm.append(n * series[n] - sum(map(mul, logarithm, backward[1:])))
    yield transformed("reciprocal", reciprocal, -1)
    yield transformed("inverse-euler", [c // n for n, c in enumerate(_moebius(logarithm), 1)])


def _moebius(terms: list[int]) -> list[int]:
    image: list[int] = []
    for n, term in enumerate(terms, 1):
        image.append(term - sum(image[d - 1] for d in proper_divisors(n)))
    return image
