"""Chooses each row's reasons: the topics with the largest attributions, each stated as a fact."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from seqtab.data.ragged import Ints
from seqtab.predict.blend.losses import Loss
from seqtab.predict.reasons.meanings import ACTIVITY, Fact, Meanings, Topic, column_topic
from seqtab.predict.reasons.phrases import CountPhrase, Observed

EMBEDDING = Topic("The embedding")
NO_REASON = "Nothing that predicts this reliably sets this user apart"
MOST_REASONS = 3
_SMALLEST_REASON = 0.25  # beside the row's first
_STANDARD_ERRORS = 2.0  # by which a topic must lower the held-out loss, to be given as a reason
_SMALLEST_TOPIC = 0.02  # its share of all attributions
# A fact is dull unless it differs this much from the usual value, in the direction that explains
# the score. Its priority is then multiplied by the second number.
_NOTICEABLE, _DULL = 0.2, 0.001
_NEARLY_ONE = 0.75  # the least by which a count must differ
_ROUNDING = 1e-6
_BENDS, _RIDGE = (0.1, 0.3, 0.5, 0.7, 0.9), 1e-3

FactValues = Mapping[object, np.ndarray]


class ReasonStatistics(NamedTuple):
    """What is learned about a blend's attributions, and stored with it."""

    bends: np.ndarray  # [activity measures, bends]
    from_activity: np.ndarray  # [basis functions, topics] see `Explainer.by_topic`
    trusted: np.ndarray  # [topics] whether each may be a reason
    centres: np.ndarray  # [topics] the typical user's attributions, from which all others count
    usual: np.ndarray  # [facts] the typical user's value
    trends: np.ndarray  # [facts] 1 if values above the usual one raise the score, and else -1


class Explanations(NamedTuple):
    reasons: list[list[str]]  # for each row
    by_topic: np.ndarray  # [rows, topics] the attributions
    first_topics: Ints  # [rows] the topic of the first reason, or -1


@dataclass(frozen=True)
class Explainer:
    """Knows the topics and facts of one blend's attributions."""

    meanings: Meanings
    used_columns: Ints  # of the feature table: those that the attributions have
    summed: str | None  # the column that the question adds up

    @cached_property
    def topics(self) -> list[Topic]:
        found = (self.meanings.topics[column] for column in self.used_columns)
        return list(dict.fromkeys([ACTIVITY, *found, EMBEDDING]))

    @cached_property
    def keys(self) -> list[object]:
        """The keys of the facts that can be stated, in the order of `ReasonStatistics`."""
        found = (self.meanings.keys[column] for column in self.used_columns)
        return [key for key in dict.fromkeys(found) if key in self.meanings.facts]

    def fit(
        self,
        held_out: tuple[np.ndarray, np.ndarray],
        scores: np.ndarray,
        y: np.ndarray,
        users: Ints,
        loss: Loss,
    ) -> ReasonStatistics:
        """Learn which topics to trust, from out-of-fold attributions, activity and scores."""
        attributions, activity = held_out
        bends = np.quantile(np.log1p(activity), _BENDS, axis=0).T
        basis, raw = _basis(activity, bends), attributions @ self._to_topics
        centred = basis - basis.mean(0)
        gram = centred.T @ centred + (1 + _RIDGE * len(y)) * np.eye(basis.shape[1])
        weights = np.linalg.solve(gram, centred.T @ raw)
        weights = np.vstack([weights, -basis.mean(0) @ weights])
        of_events = [
            t.table == "events" and t != column_topic(self.summed or "") for t in self.topics
        ]
        empty = np.zeros(0)
        found = ReasonStatistics(bends, weights * of_events, empty, empty, empty, empty)

        by_topic = self.by_topic(found, attributions, activity)
        gains = loss.of(scores[:, None] - by_topic, y[:, None]) - loss.of(scores, y)[:, None]
        # A user's rows are alike, so they count as one observation.
        owners = np.unique(users, return_inverse=True)[1]
        gains = sparse.csr_matrix((np.ones(len(y)), (owners, np.arange(len(y))))) @ gains
        certain = gains.mean(0) > _STANDARD_ERRORS * gains.std(0) / len(gains) ** 0.5
        sizes = np.abs(by_topic).mean(0)
        named = [topic.title != "" and topic != EMBEDDING for topic in self.topics]
        trusted = certain & (sizes > _SMALLEST_TOPIC * sizes.sum()) & named
        # A column that tells more than activity does keeps all of its credit.
        return found._replace(trusted=trusted, from_activity=found.from_activity * ~trusted)

    def with_usual_values(
        self, found: ReasonStatistics, by_topic: np.ndarray, values: FactValues
    ) -> ReasonStatistics:
        """Add what is usual for each fact, from the attributions and facts of today's users."""
        usual, trends = np.zeros((2, len(self.keys)))
        for i, (key, fact) in enumerate(zip(self.keys, self._facts, strict=True)):
            own = values[key]
            with warnings.catch_warnings(action="ignore"):  # nobody may have a value
                usual[i] = np.nan_to_num(own).mean() if fact.averaged else np.nanmedian(own)
                # "None, where the typical user has none" would explain nothing.
                if usual[i] == 0 and not fact.averaged:
                    usual[i] = np.nanmean(own)
            pushes = by_topic[:, self._topic_index[fact.topic]]
            sides = np.sign(np.nan_to_num(own - usual[i]))
            trends[i] = np.sign(sides @ (pushes - pushes.mean()))
        return found._replace(centres=np.median(by_topic, 0), usual=usual, trends=trends)

    def by_topic(
        self, found: ReasonStatistics, attributions: np.ndarray, activity: np.ndarray
    ) -> np.ndarray:
        """Add up [rows, topics]. What a column only says about activity is credited to activity.

        The total or the highest value of any column, even of noise, grows with the number of
        events, and models use it to count them. That is no reason to name the column.
        """
        weights, intercepts = found.from_activity[:-1], found.from_activity[-1]
        moved = _basis(activity, found.bends) @ weights + intercepts
        by_topic = attributions @ self._to_topics - moved
        by_topic[:, self._topic_index[ACTIVITY]] += moved.sum(1)
        return by_topic

    def explain(
        self,
        found: ReasonStatistics,
        attributions: np.ndarray,
        activity: np.ndarray,
        values: FactValues,
        for_high: bool = False,
    ) -> Explanations:
        """Say why each score is above or below the usual one or, `for_high`, what raises it."""
        by_topic = self.by_topic(found, attributions, activity) - found.centres
        by_topic = self._with_fallbacks(by_topic, values)
        directions = np.where((by_topic.sum(1) >= 0) | for_high, 1, -1)
        pushes = by_topic * found.trusted * directions[:, None]
        # Near the usual score, all that can be named may point the other way.
        turned = np.where((pushes.max(1) <= _ROUNDING) & (not for_high), -1, 1)
        pushes, directions = pushes * turned[:, None], directions * turned
        ranked = np.argsort(-pushes, 1, kind="stable")[:, :MOST_REASONS]
        sizes = np.take_along_axis(pushes, ranked, 1)
        ranked[(sizes <= _ROUNDING) | (sizes < _SMALLEST_REASON * sizes[:, :1])] = -1

        texts, telling = np.full(ranked.shape, "", object), np.zeros(ranked.shape, bool)
        by_fact = attributions[:, :-1] @ self._to_facts * directions[:, None]
        for topic in np.unique(ranked[ranked >= 0]):
            rows, ranks = np.nonzero(ranked == topic)
            stated = self._sentences(found, topic, rows, by_fact, directions, values)
            texts[rows, ranks], telling[rows, ranks] = stated
        # A fact that does not set the user apart is given only for want of any other.
        telling[~telling.any(1), 0] = True
        texts[~telling] = ""
        reasons = [list(filter(None, row)) or [NO_REASON] for row in texts.tolist()]
        return Explanations(reasons, by_topic, ranked[np.arange(len(ranked)), telling.argmax(1)])

    def _sentences(
        self,
        found: ReasonStatistics,
        topic: int,
        rows: Ints,
        by_fact: np.ndarray,
        directions: np.ndarray,
        values: FactValues,
    ) -> tuple[list[str], np.ndarray]:
        """State the topic's fact that pushes each score the most, and whether it is telling."""
        title, table = self.topics[topic]
        general = f"The user's {'value' if table == 'users' else 'values'} of {title}"
        general, own = general if table else title, self._facts_of[topic]
        if not own:
            return [general] * len(rows), np.zeros(len(rows), bool)
        shown, usual = np.stack([values[self.keys[i]][rows] for i in own], 1), found.usual[own]
        lead = (shown - usual) * found.trends[own] * directions[rows, None]
        counts = [isinstance(self._facts[i].phrase, CountPhrase) for i in own]
        telling = lead > np.maximum(_NOTICEABLE * np.abs(usual), np.where(counts, _NEARLY_ONE, 0))
        priority = (by_fact[rows[:, None], own].clip(min=0) + 1e-4) * np.where(telling, 1, _DULL)
        priority[np.isnan(shown)] = 0
        sentences = []
        for place, best in enumerate(priority.argmax(1).tolist()):
            fact = self._facts[own[best]]
            second = float(values[fact.second][rows[place]]) if fact.second else np.nan
            seen = Observed(float(shown[place, best]), float(usual[best]), second)
            sentences.append(fact.phrase(seen) if priority[place, best] else general)
        return sentences, telling[np.arange(len(rows)), priority.argmax(1)]

    def _with_fallbacks(self, by_topic: np.ndarray, values: FactValues) -> np.ndarray:
        """Move the attributions of a topic about which a row has no fact to its fallback."""
        for topic, fallback in self.meanings.fallbacks.items():
            if topic in self._topic_index and fallback in self._topic_index:
                index = self._topic_index[topic]
                blank = np.ones(len(by_topic), bool)
                for i in self._facts_of[index]:
                    blank &= np.isnan(values[self.keys[i]])
                by_topic[blank, self._topic_index[fallback]] += by_topic[blank, index]
                by_topic[blank, index] = 0
        return by_topic

    @cached_property
    def _facts_of(self) -> list[list[int]]:
        """For each topic, the indices of its facts."""
        found: list[list[int]] = [[] for _ in self.topics]
        for i, fact in enumerate(self._facts):
            found[self._topic_index[fact.topic]].append(i)
        return found

    @cached_property
    def _facts(self) -> list[Fact]:
        return [self.meanings.facts[key] for key in self.keys]

    @cached_property
    def _topic_index(self) -> dict[Topic, int]:
        return {topic: index for index, topic in enumerate(self.topics)}

    @cached_property
    def _to_topics(self) -> sparse.csr_matrix:
        topics = [*(self.meanings.topics[column] for column in self.used_columns), EMBEDDING]
        return _grouping([self._topic_index[topic] for topic in topics], len(self.topics))

    @cached_property
    def _to_facts(self) -> sparse.csr_matrix:
        index = {key: i for i, key in enumerate(self.keys)}
        facts = [index.get(self.meanings.keys[column], -1) for column in self.used_columns]
        return _grouping(facts, len(self.keys))


def _grouping(groups: list[int], count: int) -> sparse.csr_matrix:
    """Return the matrix that adds up columns by their group. Group -1 is left out."""
    columns = np.flatnonzero(np.array(groups) >= 0)
    places = columns, np.array(groups)[columns]
    return sparse.csr_matrix((np.ones(len(columns)), places), (len(groups), count))


def _basis(activity: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """Return piecewise linear functions of the logarithm of each measure of activity."""
    logs = np.log1p(activity.astype(np.float64))
    return np.hstack([logs, (logs[:, :, None] - bends).clip(min=0).reshape(len(logs), bends.size)])
