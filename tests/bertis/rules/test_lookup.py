from pathlib import Path
from random import Random

import pytest

from seqtab.bertis.corpus import Corpus
from seqtab.bertis.rules.lookup import Lookup
from seqtab.bertis.rules.propose import propose
from seqtab.bertis.rules.transforms import untransformed

_random = Random(0)
NOISE = [_random.randrange(-(10**40), 10**40) for _ in range(30)]
BITS = [[_random.randrange(2) for _ in range(_random.randrange(40))] for _ in range(60)]
SEQUENCES = [NOISE, [], [70, 80, 95], [5, 70, 80, 95], [6, 70, 80, 91], *BITS]


def build(sequences: list[list[int]]) -> Lookup:
    return Lookup.build(Corpus.build([str(i) for i in range(len(sequences))], sequences))


@pytest.fixture(scope="module")
def lookup(tmp_path_factory: pytest.TempPathFactory) -> Lookup:
    folder = tmp_path_factory.mktemp("lookup")
    build(SEQUENCES).save(folder)
    assert {file.suffix for file in folder.rglob("*") if file.is_file()} == {".npy"}
    return Lookup.load(folder)


def masked(terms: list[int], gap: int) -> list[int | None]:
    return [*terms[:gap], None, *terms[gap + 1 :]]


@pytest.mark.parametrize("gap", [0, 1, 2, 14, 28, 29])
def test_copies_are_found_exactly(lookup: Lookup, gap: int) -> None:
    found = next(p for p in propose(masked(NOISE, gap), lookup) if p.rule == "lookup")
    assert (found.value, found.support.left, found.support.right) == (NOISE[gap], gap, 29 - gap)
    scaled = [7 - 3 * term for term in NOISE]
    found = next(p for p in propose(masked(scaled, gap), lookup) if p.rule == "scaled-lookup")
    assert (found.value, found.support.confirmed) == (scaled[gap], 27)


@pytest.mark.parametrize("gap", [0, 9, 24])
def test_differences_are_looked_up(lookup: Lookup, gap: int) -> None:
    sums = [sum(NOISE[:n]) + 5 for n in range(25)]
    found = [p.value for p in propose(masked(sums, gap), lookup) if p.variant == "differences"]
    assert found == [sums[gap]]


def test_votes(lookup: Lookup) -> None:
    found = lookup.exact(untransformed([70, 80], []), "lookup", limit=16, keep=4)
    assert [(p.value, p.support.votes, p.support.against) for p in found] == [
        (95, 2, 1),
        (91, 1, 2),
    ]


def test_no_match_runs_into_the_next_sequence(lookup: Lookup) -> None:
    assert not list(lookup.exact(untransformed([80, 95], []), "lookup", limit=16, keep=4))


def test_equal_hashes_are_not_a_match(lookup: Lookup) -> None:
    question = masked([term + 65521 for term in NOISE], 15)
    assert not [p for p in propose(question, lookup) if p.rule == "lookup"]
    assert not lookup.near_duplicate(question)


def test_near_duplicates_agree_with_a_plain_search(lookup: Lookup) -> None:
    def shared(left: list[int], right: list[int], other: list[int], at: int) -> int:
        count = 0
        for ours, theirs in ((left[::-1], other[: max(at, 0)][::-1]), (right, other[at + 1 :])):
            count += [*(a == b for a, b in zip(ours, theirs, strict=False)), False].index(False)
        return count

    random, outcomes = Random(1), []
    for _ in range(80):
        terms = [random.randrange(2) for _ in range(random.randrange(10, 22))]
        gap = random.choice([0, len(terms) - 1, random.randrange(len(terms))])
        left, right = terms[:gap], terms[gap + 1 :]
        expected = any(
            shared(left, right, s, at) >= 12 for s in BITS for at in range(-1, len(s) + 1)
        )
        assert lookup.near_duplicate(masked(terms, gap)) == expected
        outcomes.append(expected)
    assert 8 < sum(outcomes) < 72


@pytest.mark.parametrize("sequences", [[], [[]], [[4]]])
def test_a_tiny_training_set(tmp_path: Path, sequences: list[list[int]]) -> None:
    build(sequences).save(tmp_path)
    lookup = Lookup.load(tmp_path)
    assert propose([4, 9, None, 1, 7, 8], lookup)
    assert not lookup.near_duplicate(masked(NOISE, 3))
