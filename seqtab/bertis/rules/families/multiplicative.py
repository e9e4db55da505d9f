"""Rules for sequences whose n-th term follows from the prime factors of n."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice

from seqtab.bertis.rules.backtest import MaskedTerms, backtest
from seqtab.bertis.rules.primes import factors
from seqtab.bertis.rules.proposal import Proposal, exact_quotient

_MIN_TERMS = 10
_MAX_DEGREE = 12  # sequences of this kind seldom grow faster than n^12

_Rule = Callable[[dict[int, int], int], int | None]  # predicts a(n) from the known terms, by n


def multiplicative_rules(terms: MaskedTerms) -> Iterator[Proposal]:
    """Back-test each rule with n starting at 1, and the commonest also with n starting at 0."""
    known = [term for term in terms if term is not None]
    if len(known) < _MIN_TERMS or max(map(abs, known)) > len(terms) ** _MAX_DEGREE:
        return
    if known == sorted(known) and known[-1] < len(terms) ** 2:
        return
    for first in (1, 0):
        a = {n: term for n, term in enumerate(terms, first) if term is not None and n}
        for variant, rule in islice(_RULES.items(), None if first else 1):
            predict = partial(_at_index, rule, a, first)
            for proposal in backtest(terms, predict, "multiplicative", variant, patience=1):
                if proposal.support.votes > proposal.support.against:
                    yield proposal


def _at_index(rule: _Rule, a: dict[int, int], first: int, index: int) -> int | None:
    return rule(a, index + first) if index + first > 1 else None


@cache
def _coprime_split(n: int) -> tuple[int, int, int]:
    """Return coprime u and v and their product, such that u or the product is n."""
    prime, exponent = factors(n)[0]
    if prime**exponent < n:
        return prime**exponent, n // prime**exponent, n
    other = 3 if prime == 2 else 2
    return n, other, n * other


def _product(a: dict[int, int], n: int) -> int | None:
    """Assume that a(u v) a(1) = a(u) a(v) for coprime u and v."""
    u, v, whole = _coprime_split(n)
    unit = a.get(1, 1)
    if whole == n:
        return exact_quotient(a[u] * a[v], unit) if u in a and v in a else None
    return exact_quotient(a[whole] * unit, a[v]) if whole in a and v in a else None


def _sum(a: dict[int, int], n: int) -> int | None:
    """Assume that a(u v) + a(1) = a(u) + a(v) for coprime u and v."""
    u, v, whole = _coprime_split(n)
    zero = a.get(1, 0)
    if whole == n:
        return a[u] + a[v] - zero if u in a and v in a else None
    return a[whole] - a[v] + zero if whole in a and v in a else None


@cache
def _with_signature_of(n: int, modulus: int) -> list[int]:
    """Return nearby numbers whose primes have n's exponents and residues, smaller ones first."""

    def signature(m: int) -> list[tuple[int, int]]:
        return sorted((exponent, prime % modulus) for prime, exponent in factors(m))

    wanted = signature(n)
    return sorted(
        (m for m in range(2, n + 24) if m != n and signature(m) == wanted),
        key=lambda m: (m > n, abs(m - n)),
    )


def _same_signature(modulus: int, a: dict[int, int], n: int) -> int | None:
    return next((a[m] for m in _with_signature_of(n, modulus) if m in a), None)


def _polynomial_in_signature(points: int, a: dict[int, int], n: int) -> int | None:
    """Interpolate between the nearest numbers that differ from n only in their largest prime."""
    known = [m for m in _same_cofactor(n) if m in a][:points]
    if len(known) < points:
        return None
    numerator, denominator = 0, 1
    for m in known:
        top, bottom = a[m], 1
        for other in known:
            if other != m:
                top, bottom = top * (n - other), bottom * (m - other)
        numerator, denominator = numerator * bottom + top * denominator, denominator * bottom
    return exact_quotient(numerator, denominator)


@cache
def _same_cofactor(n: int) -> list[int]:
    *rest, (_, exponent) = factors(n)
    return [
        m
        for m in _with_signature_of(n, 1)
        if list(factors(m)[:-1]) == rest and factors(m)[-1][1] == exponent
    ][:5]


def _prime_power(a: dict[int, int], n: int) -> int | None:
    """Assume that a(m), a(p m) and a(p p m) are a geometric progression, where n = p p m."""
    prime = next((prime for prime, exponent in factors(n) if exponent > 1), None)
    if prime is None or n // prime not in a or n // prime**2 not in a:
        return None
    return exact_quotient(a[n // prime] ** 2, a[n // prime**2])


_RULES: dict[str, _Rule] = {
    "product": _product,
    "sum": _sum,
    "signature": partial(_same_signature, 1),
    "signature-mod-4": partial(_same_signature, 4),
    "linear-in-prime": partial(_polynomial_in_signature, 2),
    "quadratic-in-prime": partial(_polynomial_in_signature, 3),
    "prime-power": _prime_power,
}
