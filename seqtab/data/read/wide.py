"""Applies one SQL rule to many columns, without making DuckDB plan it for each of them.

Planning a rule takes milliseconds, which for hundreds of columns is longer than running it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

_MANY = 16  # with fewer columns, building a list for each row costs more than it saves


class Applied(NamedTuple):
    """The two halves of a query: a subquery selects `inner`, and one around it reads `results`."""

    inner: list[str]
    results: list[str]  # one for each column


def apply_to_each(name: str, rule: Callable[..., str], *arguments: Sequence[str]) -> Applied:
    """Apply `rule` as `map` would. Each of `arguments` lists columns that have one type."""
    count = len(arguments[0])
    if count < _MANY:
        names = [f"{name}_{n}" for n in range(count)]
        rules = map(rule, *arguments)
        return Applied([f"{r} AS {n}" for r, n in zip(rules, names, strict=True)], names)
    lists = ", ".join(f"[{', '.join(columns)}]" for columns in arguments)
    applied = rule(*(f"cells[{n + 1}]" for n in range(len(arguments))))
    inner = f"list_transform(list_zip({lists}), lambda cells: {applied}) AS {name}"
    return Applied([inner], [f"{name}[{n + 1}]" for n in range(count)])
