"""Says why a user looks like a bot, by the facts that set the user apart from the known humans.

A fact is evidence as far as a value this extreme is commoner among the users with the highest
scores than among the known humans.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from seqtab.ads.features.aggregates import aggregate, attributes
from seqtab.ads.features.histories import HistoryWindow, in_chunks
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints
from seqtab.predict.reasons.explainer import MOST_REASONS
from seqtab.predict.reasons.meanings import EVENTS, HOURS, Meanings, fact_values, meanings_of
from seqtab.predict.reasons.phrases import KNOWN_HUMANS, USERS, Observed
from seqtab.schemas.features import Vocabularies

_PREFIX = "reasons."
_LEVELS = (np.arange(100) + 0.5) / 100
_MOST_FACTS, _MOST_USERS = 120, 2000
_UNSEEN = 0.02, 0.01  # added to the shares of high scorers and of humans, which may be 0 by chance
_LEAST_EVIDENCE, _SMALLEST_REASON = 1.0, 0.5  # for a further reason; the second is beside the first
_NOTICEABLE = 0.2  # how far a value must lie from the usual one
_HOURS = 0.6  # the weight of the time of day, which a few events share by chance


class Contrasts(NamedTuple):
    """How the facts are distributed in two groups: the high scorers, and those compared with."""

    horizons: np.ndarray  # of the aggregates
    facts: Ints  # their positions in `Meanings.facts`
    quantiles: np.ndarray  # [facts, 2, levels] among those who have a value
    present: np.ndarray  # [facts, 2] the share of users who have a value
    usual: np.ndarray  # [facts] in the second group
    of_humans: np.ndarray  # [1] whether that group is the known humans, and not all users

    def tensors(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: np.ascontiguousarray(x) for name, x in self._asdict().items()}

    @classmethod
    def saved_in(cls, tensors: Mapping[str, np.ndarray]) -> Self | None:
        """Return None for a model folder that has no reasons."""
        names = [_PREFIX + name for name in cls._fields]
        return cls(*(tensors[name] for name in names)) if names[0] in tensors else None


@dataclass(frozen=True)
class BotExplainer:
    arrays: Arrays
    vocabularies: Vocabularies
    horizons: tuple[float, ...]

    def fit(self, high: Ints, others: Ints, of_humans: bool) -> Contrasts:
        """Compare the users `high` with `others`, and keep the facts in which they differ most."""
        groups = [
            self._values(np.sort(users[:: -(-len(users) // _MOST_USERS)]))
            for users in (high, others)
        ]
        keys, facts = list(self._meanings.facts), list(self._meanings.facts.values())
        tables = [np.stack([values[key] for key in keys]) for values in groups]  # [facts, users]
        present = np.stack([np.isfinite(table).mean(1) for table in tables], 1)
        quantiles = np.stack([_quantiles(table) for table in tables], 1)
        with warnings.catch_warnings(action="ignore"):  # nobody may have a value
            means, medians = np.nan_to_num(tables[1]).mean(1), np.nanmedian(tables[1], 1)
        usual = np.where([fact.averaged for fact in facts], means, medians)
        found = Contrasts(
            np.array(self.horizons),
            np.arange(len(keys)),
            quantiles,
            present,
            usual,
            np.array([of_humans]),
        )
        strengths = [
            np.square(_evidence(found, i, row).clip(min=0)).mean()
            for i, row in enumerate(tables[0])
        ]
        # The number of events is kept in any case, since every user has one.
        kept = np.union1d(np.argsort(strengths, kind="stable")[-_MOST_FACTS:], keys.index(EVENTS))
        return found._replace(
            facts=kept, quantiles=quantiles[kept], present=present[kept], usual=usual[kept]
        )

    def explain(self, found: Contrasts, users: Ints, limit: float | None) -> list[list[str]]:
        """Return one to three reasons for each user, each about another topic.

        For a user with more events than the score's `limit`, their number comes first.
        """
        chunks = in_chunks(self.arrays, users) if len(users) else []
        return [each for some in chunks for each in self._explain(found, self._values(some), limit)]

    def _explain(
        self, found: Contrasts, values: Mapping[object, np.ndarray], limit: float | None
    ) -> list[list[str]]:
        every = list(self._meanings.facts.items())
        keys, facts = zip(*(every[i] for i in found.facts), strict=True)
        evidence = np.stack([_evidence(found, i, values[key]) for i, key in enumerate(keys)], 1)
        evidence[:, [fact.topic == HOURS for fact in facts]] *= _HOURS
        # One event has one value of every column, which says nothing that its number does not.
        single = np.flatnonzero(values[EVENTS] <= 1)
        evidence[np.ix_(single, np.flatnonzero([fact.counts_events for fact in facts]))] = -np.inf
        evidence[:, keys.index(EVENTS)] = evidence[:, keys.index(EVENTS)].clip(min=0)
        if limit is not None:
            busy = values[EVENTS] > limit
            evidence[busy, keys.index(EVENTS)] = evidence[busy].max(1) + 0.01
        topics = np.unique([str(fact.topic) for fact in facts], return_inverse=True)[1]
        rows, peers = np.arange(len(evidence)), KNOWN_HUMANS if found.of_humans[0] else USERS
        reasons: list[list[str]] = [[] for _ in rows]
        least = np.full(len(rows), -np.inf)
        for _ in range(MOST_REASONS):
            best = evidence.argmax(1)
            strongest = evidence[rows, best]
            for row in np.flatnonzero(strongest > least).tolist():
                key, fact, usual = keys[best[row]], facts[best[row]], found.usual[best[row]]
                second = float(values[fact.second][row]) if fact.second else np.nan
                reasons[row].append(
                    fact.phrase(Observed(float(values[key][row]), float(usual), second, peers))
                )
            least = np.maximum(least, np.maximum(_LEAST_EVIDENCE, _SMALLEST_REASON * strongest))
            evidence[topics == topics[best][:, None]] = -np.inf
        return reasons

    def _values(self, users: Ints) -> dict[object, np.ndarray]:
        parts = []
        for some in in_chunks(self.arrays, users):
            past = HistoryWindow.final(self.arrays, some)
            parts.append(
                fact_values(
                    past, self.horizons, aggregate(past, self.horizons), attributes(past).values
                )
            )
        return (
            parts[0]
            if len(parts) == 1
            else {k: np.concatenate([p[k] for p in parts]) for k in parts[0]}
        )

    @cached_property
    def _meanings(self) -> Meanings:
        nobody = HistoryWindow.final(self.arrays, np.zeros(0, np.int64))
        return meanings_of(nobody, self.horizons, self.vocabularies)


def _quantiles(table: np.ndarray) -> np.ndarray:
    """Return [facts, levels] for [facts, users], leaving out NaN. It sorts them last."""
    places = (np.isfinite(table).sum(1)[:, None] * _LEVELS).astype(np.int64)
    return np.nan_to_num(np.take_along_axis(np.sort(table, 1), places, 1)).astype(np.float32)


def _evidence(found: Contrasts, fact: int, values: np.ndarray) -> np.ndarray:
    """Return ln(how much commoner a value this far from the usual one is among high scorers)."""
    usual, values = found.usual[fact], values.astype(np.float32)
    tails = []
    for group, quantiles in enumerate(found.quantiles[fact]):
        higher = len(quantiles) - np.searchsorted(quantiles, values)
        further = np.where(values > usual, higher, np.searchsorted(quantiles, values, "right"))
        tails.append(_UNSEEN[group] + found.present[fact, group] * further / len(quantiles))
    noticeable = np.abs(values - usual) > _NOTICEABLE * abs(usual)
    return np.where(noticeable, np.log(tails[0] / tails[1]), -np.inf)
