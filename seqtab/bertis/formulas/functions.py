"""The functions of number theory and the simple sequences that formulas may use by name.

Each is keyed by the way it is written, with `{k}` or `{n}` for its argument. Saved catalogues
refer to them by position, so new ones go at the end.
"""

from collections.abc import Callable
from functools import cache, partial
from math import comb, factorial, isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.rules.primes import SIEVE_LIMIT, primes
from seqtab.data.ragged import Ints

_LARGE = 1 << 62
_RANKS = 155_000  # there are more primes than this below `SIEVE_LIMIT`


class Function(NamedTuple):
    """A function on arrays, which is defined from `low` up to but not including `high`."""

    apply: Callable[[Ints], Ints]
    low: int = 1
    high: int = SIEVE_LIMIT


@cache
def least_factors() -> Ints:
    """Return the least prime factor of each number below `SIEVE_LIMIT`, and 1 for 1."""
    least = np.arange(SIEVE_LIMIT)
    for prime in reversed(_primes()[_primes() <= isqrt(SIEVE_LIMIT)].tolist()):
        least[prime * prime :: prime] = prime
    return least


@cache
def _primes() -> Ints:
    return np.array(primes())


def are_prime(k: Ints, unsieved: bool | None = None) -> NDArray[np.bool_]:
    """Test each number. `unsieved`, if given, is the answer for those from `SIEVE_LIMIT` on."""
    result, large = _sieve().take(k, mode="clip"), np.flatnonzero(k >= SIEVE_LIMIT)
    result[large] = list(map(_is_prime, k[large].tolist())) if unsieved is None else unsieved
    return result


@cache
def _sieve() -> NDArray[np.bool_]:
    return np.bincount(_primes(), minlength=SIEVE_LIMIT) > 0


def _is_prime(n: int) -> bool:
    """Apply Miller and Rabin's test, with bases that make it exact from 14 up to 3 * 10^12."""
    twos = ((n - 1) & (1 - n)).bit_length() - 1
    for base in (2, 3, 5, 7, 11, 13):
        x = pow(base, (n - 1) >> twos, n)
        if x != 1 and all(pow(x, 1 << i, n) != n - 1 for i in range(twos)):
            return False
    return True


def _over_prime_powers(join: np.ufunc, empty: int, value: Callable[[Ints, Ints], Ints]) -> Function:
    """Return the function that joins value(p, e) over the prime powers p^e of its argument."""

    def apply(k: Ints) -> Ints:
        result, rest = np.full(len(k), empty), k.copy()
        while len(at := np.flatnonzero(rest > 1)):
            left = rest[at]
            prime, exponent = least_factors()[left], np.zeros(len(at), np.int64)
            while (divides := least_factors()[left] == prime).any():
                left[divides] //= prime[divides]
                exponent += divides
            result[at], rest[at] = join(result[at], value(prime, exponent)), left
        return result

    return Function(apply)


_multiplicative = partial(_over_prime_powers, np.multiply, 1)
_additive = partial(_over_prime_powers, np.add, 0)


def _over_digits(base: int, step: Callable[[Ints, Ints, Ints], Ints]) -> Function:
    """Return the function that folds step(result, digit, higher digits), lowest digit first."""

    def apply(k: Ints) -> Ints:
        result, exists = np.zeros_like(k), np.ones(len(k), bool)  # 0 has one digit
        while exists.any():
            k, digit = np.divmod(k, base)
            result = np.where(exists, step(result, digit, k), result)
            exists = k > 0
        return result

    return Function(apply, 0, 10**17)


def digit_sum(base: int) -> Function:
    return _over_digits(base, lambda result, digit, _: result + digit)


def digit_count(base: int, wanted: int) -> Function:
    return _over_digits(base, lambda result, digit, _: result + (digit == wanted))


def digit_runs(base: int) -> Function:
    return _over_digits(
        base, lambda runs, digit, rest: runs + ((rest % base != digit) | (rest == 0))
    )


def reversal(base: int) -> Function:
    return _over_digits(base, lambda result, digit, _: result * base + digit)


def remainder(modulus: int) -> Function:
    return Function(lambda k: k % modulus, -_LARGE, _LARGE)


FUNCTIONS = {
    "sigma({k})": _multiplicative(lambda p, e: (p ** (e + 1) - 1) // (p - 1)),
    "phi({k})": _multiplicative(lambda p, e: p ** (e - 1) * (p - 1)),
    "tau({k})": _multiplicative(lambda p, e: e + 1),
    "omega({k})": _additive(lambda p, e: np.sign(e)),
    "bigomega({k})": _additive(lambda p, e: e),
    "mu({k})": _multiplicative(lambda p, e: np.where(e == 1, -1, 0)),
    "gpf({k})": _over_prime_powers(np.maximum, 1, lambda p, e: p),
    "lpf({k})": Function(lambda k: least_factors()[k]),
    "rad({k})": _multiplicative(lambda p, e: p),
    "core({k})": _multiplicative(lambda p, e: p ** (e % 2)),
    "psi({k})": _multiplicative(lambda p, e: p ** (e - 1) * (p + 1)),
    "usigma({k})": _multiplicative(lambda p, e: p**e + 1),
    "sopf({k})": _additive(lambda p, e: p),
    "sopfr({k})": _additive(lambda p, e: p * e),
    "prime({k})": Function(lambda k: _primes()[k - 1], 1, _RANKS),
    "primepi({k})": Function(lambda k: _primes().searchsorted(k, "right"), 0),
    "nextprime({k})": Function(
        lambda k: _primes()[_primes().searchsorted(k, "right")], 0, 2_000_000
    ),
    "valuation({k}, 2)": Function(lambda k: np.bitwise_count((k & -k) - 1).astype(int), 1, _LARGE),
    "floor(sqrt({k}))": Function(lambda k: np.sqrt(k).astype(np.int64), 0, 1 << 50),
    "({k})^2": Function(lambda k: k * k, -(1 << 31) + 1, 1 << 31),
    "floor(({k})/2)": Function(lambda k: k // 2, -_LARGE, _LARGE),
    "reverse({k}, 10)": reversal(10),
    "reverse({k}, 2)": reversal(2),
    **{f"digitsum({{k}}, {base})": digit_sum(base) for base in (2, 3, 10)},
    **{f"mod({{k}}, {modulus})": remainder(modulus) for modulus in range(2, 13)},
}


def _fibonacci(n: int) -> int:
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


SIMPLE: dict[str, Callable[[int], int]] = {
    "{n}": lambda n: n,
    "{n}!": factorial,
    "2^{n}": lambda n: 2**n,
    "(-1)^{n}": lambda n: (-1) ** n,
    "{n}^2": lambda n: n * n,
    "prime({n}+1)": lambda n: primes()[n],
    "2*{n} + 1": lambda n: 2 * n + 1,
    "binomial(2*{n}, {n})": lambda n: comb(2 * n, n),
    "3^{n}": lambda n: 3**n,
    "fibonacci({n})": _fibonacci,
    "{n}^{n}": lambda n: n**n,
    "{n}*({n}+1)/2": lambda n: n * (n + 1) // 2,
    "2*{n}": lambda n: 2 * n,
    "{n}^3": lambda n: n**3,
    "4^{n}": lambda n: 4**n,
    "(2*{n})!": lambda n: factorial(2 * n),
    "{n}!^2": lambda n: factorial(n) ** 2,
    "2^({n}*({n}-1)/2)": lambda n: 2 ** (n * (n - 1) // 2),
    "prime({n}+1) - 1": lambda n: primes()[n] - 1,
    "prime({n}+1) + 1": lambda n: primes()[n] + 1,
    "{n}^2 + 1": lambda n: n * n + 1,
    "{n}^2 - 1": lambda n: n * n - 1,
    "3*{n}": lambda n: 3 * n,
    "3*{n} + 1": lambda n: 3 * n + 1,
    "3*{n} + 2": lambda n: 3 * n + 2,
    "4*{n} + 1": lambda n: 4 * n + 1,
    "4*{n} + 3": lambda n: 4 * n + 3,
    "2^{n} - 1": lambda n: 2**n - 1,
    "2^{n} + 1": lambda n: 2**n + 1,
}
