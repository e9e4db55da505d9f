"""Gives one predictor what it reads of any rows: its feature table, and the facts for reasons."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from seqtab.ads.features.aggregates import Aggregates, aggregate, span_of
from seqtab.data.encode.arrays import Arrays, Rows
from seqtab.data.ragged import Ints
from seqtab.predict.blend.blend import Blend, Examples
from seqtab.predict.features import DescribedRows, QuestionFeatures, question_features
from seqtab.predict.questions.cut_offs import QuestionEvents
from seqtab.predict.reasons.explainer import Explainer, FactValues
from seqtab.predict.reasons.meanings import Meanings, fact_values, meanings_of
from seqtab.predict.reasons.own_meanings import add_own_meanings
from seqtab.schemas.blends import PredictorInputs
from seqtab.schemas.features import Vocabularies


@dataclass(frozen=True)
class FeatureReader:
    inputs: PredictorInputs
    arrays: Arrays
    vocabularies: Vocabularies
    about: QuestionEvents | None  # a label has none

    def asked(self, rows: Rows) -> Ints:
        """Return the indices of the rows that get a prediction."""
        return np.flatnonzero(self.about.asked(rows)) if self.about else np.arange(len(rows.users))

    def own_features(self, rows: Rows, ages: Ints | None = None) -> QuestionFeatures:
        """Return a question's own features. Only training rows have `ages`."""
        if not (self.about and self.inputs.asked):
            return {}
        ages = np.zeros_like(rows.moments) if ages is None else ages
        return question_features(self.about, self.arrays, rows, self.inputs.asked.log_length, ages)

    def shared_table(self, described: DescribedRows) -> np.ndarray:
        """Return the columns of the feature table that come before a question's own."""
        table, kept = np.hstack(described.tables(self.inputs.horizons)), self.inputs.columns
        return table if kept is None else table.take(kept, 1)

    def read(
        self, described: DescribedRows, rows: Ints, embeddings: np.ndarray | None
    ) -> tuple[Examples, QuestionFeatures]:
        """Return what the blends read of some of the described rows, which have `embeddings`."""
        own = self.own_features(described.rows.take(rows))
        table = np.column_stack([self.shared_table(described)[rows], *own.values()])
        vectors = described.summary if self.inputs.reads == "summary" else embeddings
        assert vectors is not None
        return Examples(table, vectors[rows]), own

    def facts(self, described: DescribedRows, rows: Ints, own: QuestionFeatures) -> FactValues:
        horizons = self.inputs.horizons
        if horizons not in described.facts:
            tables = described.tables(horizons)
            described.facts[horizons] = fact_values(
                described.past,
                horizons,
                Aggregates(self._names, tables.aggregates),
                tables.attributes,
            )
        return _SomeRows(described.facts[horizons], rows, own.items())

    def activity(self, table: np.ndarray) -> np.ndarray:
        """Return the columns of a feature table that count a row's events, overall and lately."""
        names = ["events", "distinct times", "active days"]
        names += [f"events {span_of(seconds)}" for seconds in self.inputs.horizons]
        return table[:, [self._names.index(name) for name in names]]  # aggregates come first

    def explainer(self, blend: Blend) -> Explainer:
        summed = self.inputs.asked.question.summed if self.inputs.asked else None
        return Explainer(self._meanings, blend.used_columns, summed)

    @cached_property
    def _nobody(self) -> DescribedRows:
        return DescribedRows(self.arrays, Rows(*np.zeros((2, 0), np.int64)), None)

    @cached_property
    def _names(self) -> list[str]:
        return aggregate(self._nobody.past, self.inputs.horizons).names

    @cached_property
    def _meanings(self) -> Meanings:
        meanings = meanings_of(self._nobody.past, self.inputs.horizons, self.vocabularies)
        if (kept := self.inputs.columns) is not None:
            topics, keys = [meanings.topics[i] for i in kept], [meanings.keys[i] for i in kept]
            meanings = replace(meanings, topics=topics, keys=keys)
        if self.inputs.asked:
            add_own_meanings(meanings, self.inputs.asked, self.own_features(self._nobody.rows))
        return meanings


class _SomeRows(dict[object, np.ndarray]):
    """The facts of some of a chunk's rows. Few of the thousands are ever looked up."""

    def __init__(
        self, of_all: FactValues, rows: Ints, own: Iterable[tuple[object, np.ndarray]]
    ) -> None:
        super().__init__(own)
        self.of_all, self.rows = of_all, rows

    def __missing__(self, key: object) -> np.ndarray:
        return self.setdefault(key, self.of_all[key][self.rows])
