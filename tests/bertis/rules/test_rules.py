from collections.abc import Callable
from itertools import accumulate
from math import comb, factorial, gcd, isfinite, isqrt
from random import Random

import pytest
from support import RULES

from seqtab.bertis.corpus import Corpus
from seqtab.bertis.rules.lookup import Lookup
from seqtab.bertis.rules.primes import primes
from seqtab.bertis.rules.propose import propose
from seqtab.bertis.rules.transforms import transforms


def recur(start: list[int], step: Callable[[list[int]], int], length: int = 25) -> list[int]:
    terms = list(start)
    while len(terms) < length:
        terms.append(step(terms))
    return terms


def partitions(parts: list[int], length: int) -> list[int]:
    ways = [1] + [0] * (length - 1)
    for part in parts:
        for n in range(part, length):
            ways[n] += ways[n - part]
    return ways


def masked(terms: list[int], gap: int) -> list[int | None]:
    return [*terms[:gap], None, *terms[gap + 1 :]]


N = range(25)
FIBONACCI = recur([0, 1], lambda a: a[-1] + a[-2])
NOISE = Random(0).sample(range(1000), 25)
ANYWHERE = [
    ("polynomial", [10**300 * n**4 - n for n in N]),
    ("linear-recurrence", FIBONACCI),
    ("linear-recurrence", recur([1, 5], lambda a: 10**12 * a[-1] - 987654321 * a[-2] + 3)),
    ("polynomial-recurrence", [comb(2 * n, n) // (n + 1) for n in N]),
    ("polynomial-recurrence", recur([1, 0], lambda a: (len(a) - 1) * (a[-1] + a[-2]))),
    ("quadratic-recurrence", recur([1] * 4, lambda a: (a[-1] * a[-3] + a[-2] ** 2) // a[-4])),
    ("quasi-polynomial", partitions([1, 5, 9], 25)),
    ("period", (NOISE[:11] * 3)[:25]),
    ("reflection", NOISE[:13] + NOISE[12::-1]),
    ("multiplicative", [sum(gcd(n, k) == 1 for k in range(n)) for n in range(1, 27)]),
]
AT_THE_END = [
    ("linear-recurrence", [77, -3, 12, *FIBONACCI]),
    (
        "algebraic-recurrence",
        recur(
            [1, 1, 1],
            lambda a: a[-1] + 3 * a[-3] + sum(x * y for x, y in zip(a, a[::-1], strict=True)),
            19,
        ),
    ),
    ("halving-recurrence", [int(f"{n:b}", 3) for n in range(38)]),
    ("triangle-recurrence", [comb(r, c) for r in range(9) for c in range(r + 1)][:-4]),
    ("triangle", [NOISE[r + min(c, r - c)] for r in range(8) for c in range(r + 1)][:-2]),
    ("sieve", [p for p in primes()[:400] if p % 14 == 3]),
    ("smooth", [isqrt(1001 * n * n) for n in range(40)]),
    ("unused", [1, 3, 2, 7, 5, 9, 4, 12, 8, 6]),
    ("period", partitions([n for n in range(1, 60) if n % 11 in (1, 3, 4, 10)], 60)),
]


@pytest.mark.parametrize("gap", [5, 11, -1])
@pytest.mark.parametrize(("rule", "terms"), ANYWHERE)
def test_a_rule_fills_any_gap(rule: str, terms: list[int], gap: int) -> None:
    gap %= len(terms)
    assert (rule, terms[gap]) in {(p.rule, p.value) for p in propose(masked(terms, gap))}


@pytest.mark.parametrize(("rule", "terms"), ANYWHERE[:9])
def test_the_first_term(rule: str, terms: list[int]) -> None:
    assert (rule, terms[0]) in {(p.rule, p.value) for p in propose(masked(terms, 0))}


@pytest.mark.parametrize(("rule", "terms"), AT_THE_END)
def test_a_rule_continues(rule: str, terms: list[int]) -> None:
    assert (rule, terms[-1]) in {(p.rule, p.value) for p in propose([*terms[:-1], None])}


def test_support_counts_surplus_and_unexplained_equations() -> None:
    (cubic,) = (p for p in propose([0, 1, 8, 27, 64, 125, None]) if p.rule == "polynomial")
    assert (cubic.value, *cubic.support[:3]) == (216, 2, 0, 3)
    (late,) = (p for p in propose([77, 9, *FIBONACCI, None]) if p.rule == "linear-recurrence")
    assert late.support.misses == 2


def test_noise_confirms_no_formula() -> None:
    random = Random(2)
    for gap in range(25):
        for proposal in propose(masked([random.randrange(10**9) for _ in N], gap)):
            assert proposal.rule in {"copy", "mean", "geometric", "triangle"}
            assert not proposal.support.confirmed


def test_every_transform_restores_the_true_term() -> None:
    rising = list(accumulate(term % 3 + 1 for term in NOISE))
    examples = [
        [-n * n if n % 2 else n * n for n in range(1, 20)],
        [factorial(n + 1) * 2**n for n in N],
        [4**n for n in N],
        [int(f"{n:b}") for n in NOISE],
        [gcd(n, 12) for n in range(1, 25)],
        primes()[:25],
        rising,
    ]
    checked = set()
    for terms in examples:
        # With the gap one further on, each transform shows what it held in the gap's place.
        later = {question.name: question.left for question in transforms(terms, [])}
        for question in transforms(terms[:-1], []):
            image = later.get(question.name, [])
            if image[:-1] == question.left:
                assert question.restore(image[-1:]) == terms[-1], question.name
                checked.add(question.name)
    assert len(checked) >= 20


def test_odd_questions_get_exact_integers_and_finite_evidence() -> None:
    random = Random(3)
    lookup = Lookup.build(Corpus.build(["a", "b"], [[0, 1, 1, 0] * 9, FIBONACCI]))
    for _ in range(150):
        size = random.choice([0, 1, 3, 50, 2**62, 10**999])
        length = random.choice([2, 3, 4, 6, 7, 11, 13, 30])
        terms = [random.randint(random.choice([0, -size]), size) for _ in range(length)]
        terms = sorted(terms) if random.random() < 0.4 else terms
        question = masked(terms, random.choice([0, length - 1, random.randrange(length)]))
        proposals = propose(question, lookup)
        assert proposals
        for proposal in proposals:
            assert type(proposal.value) is int and proposal.rule in RULES
            assert all(map(isfinite, proposal.support))


def test_a_long_question_is_read_near_its_gap() -> None:
    terms = [n * n for n in range(100_000)]
    (found,) = (p for p in propose(masked(terms, 70_000)) if p.rule == "polynomial")
    assert found.value == 70_000**2


@pytest.mark.parametrize("terms", [[], [1, 2], [1, None, None]])
def test_exactly_one_gap_is_needed(terms: list[int | None]) -> None:
    with pytest.raises(ValueError, match="exactly one None"):
        propose(terms)
