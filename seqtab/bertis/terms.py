"""Term records: fixed-width summaries of integers of any size, which the networks read."""

import math
import sys
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

# A prime with no pattern in any base. Terms are compared modulo it, which is exact below 10^18;
# two larger terms are mistaken for neighbours about once in 10^15 times.
PRIME = 2_177_342_782_468_422_707
# Every modulus that the network reads or predicts divides this one.
MODULUS = math.lcm(16, 9, 7, 11, 13, 1000)

TERM_RECORD = np.dtype(
    [
        ("value", np.float64),  # rounded, and infinite beyond the range of float64
        ("log", np.float64),  # ln(1 + |x|), always finite
        ("fingerprint", np.int64),  # x modulo PRIME, centred on 0, so small terms are themselves
        ("residue", np.int32),  # x modulo MODULUS
    ]
)

Terms = NDArray[np.void]

_LARGEST = int(sys.float_info.max)


def term_records(values: Iterable[int]) -> Terms:
    return np.fromiter((_record(int(value)) for value in values), TERM_RECORD)


def fingerprint_difference(a: NDArray[np.int64], b: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the fingerprint of a difference, given the fingerprints of its two terms."""
    return (a - b + PRIME // 2) % PRIME - PRIME // 2


def signed_log(x: int) -> float:
    """Return sign(x) ln(1 + |x|), also for an integer that no float can hold."""
    return math.copysign(math.log(1 + abs(x)), -1 if x < 0 else 1)


def signed_log10(terms: Terms) -> NDArray[np.float64]:
    """Return sign(x) log10(1 + |x|) for each record."""
    return np.sign(terms["value"]) * terms["log"] / math.log(10)


def _record(x: int) -> tuple[float, float, int, int]:
    value = float(x) if abs(x) <= _LARGEST else math.inf if x > 0 else -math.inf
    return value, math.log(1 + abs(x)), (x + PRIME // 2) % PRIME - PRIME // 2, x % MODULUS
