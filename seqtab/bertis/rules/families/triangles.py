"""Rules for sequences that are a triangle, or an array's antidiagonals, read by rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import log2
from operator import itemgetter

from seqtab.bertis.rules.backtest import MaskedTerms, TermPredictor, backtest
from seqtab.bertis.rules.proposal import Proposal, Subquestion, exact_quotient

# (length of the first row, growth of each row, terms before the first row)
_SHAPES = ((1, 1, 0), (2, 1, 0), (1, 1, 1), (1, 2, 0), (3, 1, 0), (2, 2, 0))
_MIN_TERMS = 10


@dataclass(frozen=True)
class Triangle:
    """A layout of a question's terms in rows of growing length."""

    gap: int
    starts: list[int]  # of each row, and of the one after the last
    cells: list[tuple[int, int]]  # the row and column of each term

    def index(self, row: int, column: int) -> int | None:
        """Return a cell's index in the sequence. A negative column counts from the row's end."""
        if not 0 <= row < len(self.starts) - 1:
            return None
        start, stop = self.starts[row : row + 2]
        index = (stop if column < 0 else start) + column
        return index if start <= index < min(stop, len(self.cells)) else None

    def from_end(self, index: int) -> int:
        return index - self.starts[self.cells[index][0] + 1]


def find_triangle(terms: MaskedTerms) -> Triangle | None:
    """Return the layout with the smoothest columns and diagonals, unless the terms only rise."""
    known = [abs(term) for term in terms if term is not None]
    if len(known) < _MIN_TERMS or all(a <= b for a, b in pairwise(known[2:])):
        return None
    sizes = [None if term is None else log2(abs(term) + 1) for term in terms]
    best = min(_SHAPES, key=lambda shape: _roughness(sizes, _starts(shape, len(terms))))
    starts = _starts(best, len(terms))
    cells = [(r, c) for r, (a, b) in enumerate(pairwise(starts)) for c in range(b - a)]
    return Triangle(terms.index(None), starts, cells[: len(terms)])


def _starts(shape: tuple[int, int, int], length: int) -> list[int]:
    size, growth, skipped = shape
    starts = [0, skipped] if skipped else [0]
    while starts[-1] < length:
        starts.append(starts[-1] + size)
        size += growth
    return starts


def _roughness(sizes: list[float | None], starts: list[int]) -> float:
    """Return the mean second difference down the first two and the last two columns."""
    seconds = [start + 1 for start in starts[1:]]
    ends = [[start - k for start in starts[k:]] for k in (1, 2)]
    bends = []
    for line in (starts, seconds, *ends):
        logs = [size for i in line if 0 <= i < len(sizes) and (size := sizes[i]) is not None]
        bends += [abs(a - 2 * b + c) for a, b, c in zip(logs, logs[1:], logs[2:], strict=False)]
    usual = starts[:4] == [0, 1, 3, 6]  # the commonest layout gets a discount
    return (sum(bends) + 1) / (len(bends) + 1) * (0.7 if usual else 1)


def triangle_transforms(terms: MaskedTerms, triangle: Triangle) -> Iterator[Subquestion]:
    """Yield the gap's column, its diagonal and the row sums, each as a question of its own."""
    row, column = triangle.cells[triangle.gap]
    rows = range(len(triangle.starts) - 1)

    def line(rows: range, column: int) -> list[int]:
        found = (triangle.index(r, column) for r in rows)
        return [term for i in found if i is not None and (term := terms[i]) is not None]

    for name, at in (("column", column), ("diagonal", triangle.from_end(triangle.gap))):
        yield Subquestion(name, line(rows[:row], at), line(rows[row + 1 :], at), itemgetter(0))
    whole = [(a, b) for a, b in pairwise(triangle.starts) if b <= len(terms)]
    if row < len(whole):
        sums = [sum(term or 0 for term in terms[a:b]) for a, b in whole]
        yield Subquestion("row-sums", sums[:row], sums[row + 1 :], lambda gap: gap[0] - sums[row])


def triangle_rules(terms: MaskedTerms, triangle: Triangle) -> Iterator[Proposal]:
    """Predict a cell from its mirror image in the row, or from the cells above it."""

    def at(row: int, column: int) -> int | None:
        index = triangle.index(row, column)
        return None if index is None else terms[index]

    def mirror(i: int) -> int | None:
        row, column = triangle.cells[i]
        return None if triangle.index(row, -1 - column) == i else at(row, -1 - column)

    def along(diagonal: bool, degree: int) -> TermPredictor:
        def predict(i: int) -> int | None:
            row, column = triangle.cells[i]
            column = triangle.from_end(i) if diagonal else column
            near = at(row - 1, column)
            if degree == 0 or near is None:
                return near
            far = at(row - 2, column)
            return None if far is None else 2 * near - far

        return predict

    def rank_one(i: int) -> int | None:
        """Assume that T(r, c) = f(c) g(r - c)."""
        row, column = triangle.cells[i]
        above, before, both = at(row - 1, column), at(row - 1, column - 1), at(row - 2, column - 1)
        if column == 0 or above is None or before is None or both is None:
            return None
        return exact_quotient(above * before, both)

    predictors: dict[str, TermPredictor] = {"mirror": mirror, "rank-one": rank_one}
    for name, diagonal in (("column", False), ("diagonal", True)):
        predictors[f"{name}-above"] = along(diagonal, 0)
        predictors[f"{name}-linear"] = along(diagonal, 1)
    for variant, predictor in predictors.items():
        yield from backtest(terms, predictor, "triangle", variant, patience=5)
