"""Words for the report: what sets a flagged cluster apart, and when known humans mislead."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from seqtab.ads.features.aggregates import CLOCK, Aggregates
from seqtab.bots.heuristics import Mask
from seqtab.evaluate.features import giveaway, ranks_of, separations

_TRAITS = 3
_ALIKE = 0.8  # the correlation above which a second trait says nothing new
_DIFFERS = 0.72
_FEWEST_OTHERS = 10  # users with a value, to compare a cluster with
_OBSCURE = (CLOCK, "users sharing", "entropy", "spread of")  # said only if nothing plainer does


class Describer:
    def __init__(self, table: Aggregates) -> None:
        # Rounded, or the noise of float32 would order users whose values are equal.
        self.names, self.values = table.names, table.values.astype(np.float64).round(5) + 0.0
        self.ranks = ranks_of(self.values)
        # A trait compares values, so users who have none must not count as the lowest.
        self.known_ranks = rankdata(self.values, axis=0, nan_policy="omit")
        self.clarity = np.array([0.8 if name.startswith(_OBSCURE) else 1 for name in self.names])

    def traits(self, members: Mask) -> str:
        """The aggregates in which `members` differ most from everyone."""
        strength = np.abs(separations(self.known_ranks, members) - 0.5)
        # The count of events, or a column's missing share, says better why many have no value.
        strength *= np.isnan(self.values[members]).mean(0) < 0.2
        strength *= np.isfinite(self.values[~members]).sum(0) >= min(
            _FEWEST_OTHERS, (~members).sum()
        )
        strength *= self.clarity
        chosen: list[int] = []
        for column in np.argsort(-strength.round(2), kind="stable")[:40].tolist():
            if (
                len(chosen) < _TRAITS
                and strength[column] > 0.1
                and not self._repeats(column, chosen)
            ):
                chosen.append(column)
        return (
            "; ".join(self._contrast(column, members) for column in chosen) or "No aggregate does"
        )

    def doubts(self, humans: Mask) -> Iterator[str]:
        consequence = "so more people may be flagged than the false-positive rate says"
        if column := giveaway(self.names, self.ranks, humans):
            yield (
                f"{column!r} gives the known humans away, {consequence}. "
                "Leave out the feature or the events that record a purchase."
            )
        elif min(humans.sum(), (~humans).sum()) >= 20:
            strength = np.abs(separations(self.known_ranks, humans) - 0.5) + 0.5
            # The few who have a value in a sparse column may differ by chance.
            for group in (humans, ~humans):
                strength *= np.isnan(self.values[group]).mean(0) < 0.5
            # Activity first: it is the usual bias of purchasers, and the easiest to picture.
            index = 0 if strength[0] >= _DIFFERS else int((strength * self.clarity).argmax())
            if strength[index] >= _DIFFERS:
                yield (
                    f"Known humans differ much from other users: {self._contrast(index, humans)}. "
                    f"Unless the others are mostly bots, the sample is biased, {consequence}."
                )

    def _repeats(self, column: int, chosen: list[int]) -> bool:
        return any(abs(np.corrcoef(self.ranks[:, [column, c]].T)[0, 1]) > _ALIKE for c in chosen)

    def _contrast(self, column: int, members: Mask) -> str:
        own, others = (np.ma.masked_invalid(self.values[m, column]) for m in (members, ~members))
        middle = np.ma.mean if np.ma.median(own) == np.ma.median(others) else np.ma.median
        first, second = (_number(middle(x)) if x.count() else "none" for x in (own, others))
        return f"{self.names[column]}: {first}, against {second} for others"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"
