from collections import Counter
from itertools import pairwise
from typing import Any

import pytest
from pydantic import ValidationError

from seqtab.bertis.synthetic import generate
from seqtab.schemas.project.synthetic import Synthetic


def period(terms: list[int]) -> int | None:
    return next((p for p in range(1, len(terms)) if terms[p:] == terms[:-p]), None)


def kind(terms: list[int]) -> str:
    if (length := period(terms)) is not None:
        return "constant" if length == 1 else "periodic"
    (step,) = {b - a for a, b in pairwise(terms)}
    return "ascending" if step > 0 else "descending"


def test_every_setting_is_followed() -> None:
    settings = Synthetic(
        count=200,
        length=20,
        min_value=-30,
        max_value=40,
        constant_fraction=0.2,
        periodic_fraction=0.4,
        descending_fraction=0.25,
        min_period=3,
        max_period=5,
    )
    sequences = generate(settings)
    assert Counter(map(kind, sequences)) == {
        "constant": 40,
        "periodic": 80,
        "ascending": 60,
        "descending": 20,
    }
    assert {len(terms) for terms in sequences} == {20}
    assert (min(map(min, sequences)), max(map(max, sequences))) == (-30, 40)
    assert set(map(period, sequences)) == {None, 1, 3, 4, 5}
    assert len(set(map(kind, sequences[:30]))) == 4


def test_two_values_still_give_the_period_asked_for() -> None:
    settings = Synthetic(
        count=50, max_value=1, constant_fraction=0, periodic_fraction=1, min_period=4, max_period=4
    )
    assert set(map(period, generate(settings))) == {4}


def test_the_seed_decides_and_terms_may_be_huge() -> None:
    first, again, other = (
        generate(Synthetic(count=9, max_value=10**50, seed=s)) for s in (1, 1, 2)
    )
    assert first == again != other
    assert max(map(max, first)) > 10**49


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lenght": 5}, "lenght"),
        ({"count": True}, "count"),
        ({"constant_fraction": 0.8, "periodic_fraction": 0.3}, "add up"),
        ({"min_value": 2000}, "above min_value"),
        ({"max_value": 10}, "do not fit"),
        ({"min_period": 11}, "min_period"),
        ({"length": 10}, "below length"),
    ],
)
def test_impossible_settings_are_refused(settings: dict[str, Any], message: str) -> None:
    with pytest.raises(ValidationError, match=message):
        Synthetic(**settings)
