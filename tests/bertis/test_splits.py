from collections import Counter

from seqtab.bertis.splits import split_of


def test_the_last_digit_of_an_a_number_decides() -> None:
    splits = [split_of(f"A00004{digit}", [1, 2, 3]) for digit in range(10)]
    assert splits == ["test", "validation"] + ["train"] * 8


def test_other_ids_leave_it_to_the_terms() -> None:
    assert len({split_of(id, [1, 10**5000]) for id in ["0", "1", "2", "A0", "rows:11"]}) == 1
    counts = Counter(split_of("x", [n, n + 1]) for n in range(5000))
    assert 430 < counts["test"] < 570
    assert 430 < counts["validation"] < 570
