"""Sums up one predictor's output over all users, for the report."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pyarrow as pa

from seqtab.predict.apply import Predicted
from seqtab.predict.reasons.meanings import Topic
from seqtab.schemas.results.questions import Driver, PredictionSummary, TopUser

_TOP_USERS, _MOST_DRIVERS, _SMALLEST_DRIVER = 10, 8, 0.02
_COMMON_REASON = 0.1  # a topic that is the first reason of this share of users is always listed


class Tally:
    def __init__(self, name: str) -> None:
        self.name, self.users, self.total = name, 0, 0.0
        self.classes = False
        self.sizes = defaultdict[Topic, float](float)  # of each topic's attributions
        self.firsts = Counter[Topic]()
        self.examples = defaultdict[Topic, Counter[str]](Counter)
        self.ends: list[pl.DataFrame] = []  # the lowest and the highest of each batch

    def add(self, ids: pa.Array, result: Predicted) -> None:
        reasons = pl.Series(result.columns[f"reasons_{self.name}"])
        values = pl.Series(result.columns[f"predicted_{self.name}"])
        self.users, self.classes = self.users + values.count(), not values.dtype.is_numeric()
        if not self.classes:
            self.total += float(values.sum())
            table = pl.DataFrame({"id": pl.Series(ids), "value": values, "reasons": reasons})
            ranked = table.drop_nulls("value").sort("value", maintain_order=True)
            self.ends.append(
                pl.concat([ranked.head(_TOP_USERS), ranked[_TOP_USERS:].tail(_TOP_USERS)])
            )
        for topics, (texts, by_topic, firsts) in result.explanations:
            for index, topic in enumerate(topics):
                self.sizes[topic] += float(np.abs(by_topic[:, index]).sum())
                if count := int((firsts == index).sum()):
                    self.firsts[topic] += count
                    # The example is that of a user for whom the topic clearly raises the score.
                    rows = np.flatnonzero((firsts == index) & (by_topic[:, index] > 0))
                    if len(rows):
                        row = rows[np.argsort(by_topic[rows, index])[3 * len(rows) // 4]]
                        self.examples[topic][texts[row][0]] += len(rows)

    def summary(self) -> PredictionSummary:
        sizes = {topic: size for topic, size in self.sizes.items() if topic.title}
        total = sum(sizes.values()) or 1
        drivers = [
            Driver(
                topic=f"{topic.title} (in {topic.table})" if topic.table else topic.title,
                share=sizes[topic] / total,
                first_reason=self.firsts[topic] / self.users,
                example=next((text for text, _ in self.examples[topic].most_common(1)), None),
            )
            for rank, topic in enumerate(sorted(sizes, key=lambda topic: -sizes[topic]))
            if (rank < _MOST_DRIVERS and sizes[topic] >= _SMALLEST_DRIVER * total)
            or self.firsts[topic] >= _COMMON_REASON * self.users
        ]
        mean = None if self.classes else self.total / self.users
        return PredictionSummary(users=self.users, mean=mean, drivers=drivers)

    def top_users(self) -> list[TopUser]:
        """Return the highest predictions or, if their total is negative, the lowest."""
        if not self.ends:
            return []
        ranked = pl.concat(self.ends).sort("value", descending=self.total >= 0, maintain_order=True)
        rows = ranked.head(_TOP_USERS).iter_rows()
        return [TopUser(id=str(id_), predicted=value, reasons=texts) for id_, value, texts in rows]
