"""Small primes and factorisations, each computed once."""

from functools import cache
from math import isqrt

import numpy as np

SIEVE_LIMIT = 1 << 21


@cache
def primes() -> list[int]:
    """Return all primes below `SIEVE_LIMIT`."""
    sieve = np.ones(SIEVE_LIMIT, bool)
    sieve[:2] = False
    for n in range(2, isqrt(SIEVE_LIMIT) + 1):
        if sieve[n]:
            sieve[n * n :: n] = False
    return np.flatnonzero(sieve).tolist()


@cache
def prime_ranks() -> dict[int, int]:
    """Map each of `primes()` to its rank, so 2 to 1 and 3 to 2."""
    return {prime: rank for rank, prime in enumerate(primes(), 1)}


def looks_prime(n: int) -> bool:
    """Test for a prime exactly below `SIEVE_LIMIT`. Above it, a Fermat test is good enough."""
    if n < SIEVE_LIMIT:
        return n in prime_ranks()
    return all(pow(base, n - 1, n) == 1 for base in (2, 3, 5))


@cache
def factors(n: int) -> tuple[tuple[int, int], ...]:
    """Return the (prime, exponent) pairs of a small number, smallest prime first."""
    found = []
    prime = 2
    while n > 1:
        exponent = 0
        while n % prime == 0:
            n //= prime
            exponent += 1
        if exponent:
            found.append((prime, exponent))
        prime += 1
    return tuple(found)


@cache
def proper_divisors(n: int) -> tuple[int, ...]:
    return tuple(d for d in range(1, n // 2 + 1) if n % d == 0)
