"""Sentences that say what sets a flagged cluster apart, and whether the known humans are biased."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from seqtab.ads.features.aggregates import TIME_OF_DAY, Aggregates
from seqtab.bots.heuristics import Mask
from seqtab.bots.phrases import comparison
from seqtab.evaluate.features import MIN_GROUP, column_aucs, column_ranks, leaking_column

_MAX_TRAITS = 3
_REDUNDANT = 0.8  # the correlation above which a second trait says nothing new
_BIASED_AUC = 0.72
_MIN_OTHERS = 10  # users with a value, to compare a cluster with
# Plainer aggregates are preferred to these.
_OBSCURE = (TIME_OF_DAY, "users sharing", "entropy", "spread of", "trend of", "change in")


class Describer:
    """Describes a group of users by the aggregates in which it differs most from the others."""

    def __init__(self, table: Aggregates) -> None:
        self.names = table.names
        # Without rounding, the noise of float32 would order users whose values are equal.
        self.values = table.values.astype(np.float64).round(5) + 0.0
        self.ranks = column_ranks(self.values)
        # A trait compares values, so users who have none must not count as the lowest.
        self.known_ranks = rankdata(self.values, axis=0, nan_policy="omit")
        self.clarity = np.array([0.8 if name.startswith(_OBSCURE) else 1 for name in self.names])

    def strengths(self, members: Mask) -> np.ndarray:
        """Return how clearly each aggregate sets `members` apart, from 0 to 0.5."""
        # Where many members have no value, the count of events or a missing share says why.
        usable = np.isnan(self.values[members]).mean(0) < 0.2
        usable &= np.isfinite(self.values[~members]).sum(0) >= min(_MIN_OTHERS, (~members).sum())
        distance = np.abs(column_aucs(self.known_ranks, members) - 0.5)
        return np.where(usable, distance * self.clarity, 0)

    def traits(self, members: Mask) -> str:
        """Describe up to three unrelated aggregates that set `members` apart."""
        strength = self.strengths(members)
        chosen: list[int] = []
        for column in np.argsort(-strength.round(2), kind="stable")[:40].tolist():
            if strength[column] > 0.1 and not self.is_redundant(column, chosen):
                chosen.append(column)
            if len(chosen) == _MAX_TRAITS:
                break
        sentences = [self._contrast(column, members) for column in chosen]
        return " ".join(sentences) or "No single aggregate sets these users apart."

    def doubts(self, humans: Mask, weighted: bool = False) -> Iterator[str]:
        """Yield a warning if the known humans do not look like a fair sample of all humans."""
        consequence = "the true false-positive rate may be higher than shown"
        if column := leaking_column(self.names, self.ranks, humans):
            yield (
                f"The aggregate {column!r} alone identifies the known humans, so {consequence}. "
                "Leave out that feature, or name the events that make a user human as "
                "`bots.humans.where`."
            )
        elif min(humans.sum(), (~humans).sum()) >= MIN_GROUP:
            auc = np.abs(column_aucs(self.known_ranks, humans) - 0.5) + 0.5
            # The few who have a value in a sparse column may differ by chance.
            for group in (humans, ~humans):
                auc[np.isnan(self.values[group]).mean(0) >= 0.5] = 0
            # Prefer column 0, the number of events: it is the usual bias, and easy to picture.
            index = 0 if auc[0] >= _BIASED_AUC else int((auc * self.clarity).argmax())
            if auc[index] >= _BIASED_AUC:
                unless = "they differ only in activity, or " if weighted else ""
                yield (
                    f"Your known humans are unlike other users. {self._contrast(index, humans)} "
                    f"Unless {unless}the other users are mostly bots, {consequence}."
                )

    def is_redundant(self, column: int, chosen: list[int]) -> bool:
        """Tell whether an aggregate orders the users much as one of those `chosen` does."""
        correlations = (np.corrcoef(self.ranks[:, [column, c]].T)[0, 1] for c in chosen)
        return any(abs(correlation) > _REDUNDANT for correlation in correlations)

    def _contrast(self, column: int, members: Mask) -> str:
        values = self.values[:, column]
        return comparison(self.names[column], values[members], values[~members])
