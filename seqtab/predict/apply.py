"""Applies predictors to rows. A run and a model folder both do this, so they give the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtab.ads.features.histories import chunks_of
from seqtab.data.ragged import Ints
from seqtab.evaluate.threads import in_threads
from seqtab.predict.context import EncodedLog
from seqtab.predict.features import DescribedRows
from seqtab.predict.predictor import ExplainedBlend, Predictor
from seqtab.predict.reader import FeatureReader
from seqtab.predict.reasons.explainer import Explainer, Explanations
from seqtab.predict.reasons.meanings import Topic

_REASONS = pa.list_(pa.string())


class Predicted(NamedTuple):
    """One predictor's output for a chunk of rows."""

    columns: dict[str, pa.Array]  # null for the rows that it is not asked of
    explanations: list[tuple[list[Topic], Explanations]]  # of each blend, for its own rows


@dataclass(frozen=True)
class AppliedPredictor:
    """A predictor together with a log."""

    name: str
    predictor: Predictor
    reader: FeatureReader

    @cached_property
    def explainers(self) -> list[Explainer]:
        return [self.reader.explainer(blend) for blend, _ in self.predictor.blends]

    def predict(
        self,
        described: DescribedRows,
        embeddings: np.ndarray | None,
        folds: Ints | None = None,
        backtest: bool = False,
    ) -> Predicted:
        """Return `predicted_NAME` and `reasons_NAME` or, for a `backtest`, the trees' own score."""
        name, classes, count = self.name, self.predictor.inputs.classes, len(described.rows.users)
        rows, blends = self.reader.asked(described.rows), self.predictor.blends
        examples, own = self.reader.read(described, rows, embeddings)
        parts = [blend.parts(examples, folds) for blend, _ in blends]
        scores = [part @ b.weights + b.bias for part, (b, _) in zip(parts, blends, strict=True)]
        values = self.predictor.predictions(np.stack(scores, 1))
        best, explanations = values.argmax(1), []
        columns = {f"predicted_{name}": pa.array(values[:, 0])}
        if classes:
            columns = {f"predicted_{name}": pa.array(classes).take(best)}
            columns |= {
                f"predicted_{name}={c}": pa.array(values[:, i]) for i, c in enumerate(classes)
            }
        if backtest:
            columns[f"trees_{name}"] = pa.array(parts[0][:, 0] * self.predictor.inputs.factor)
        else:
            reasons: list[list[str]] = [[]] * len(rows)
            for output in np.unique(best):
                some, (blend, statistics) = np.flatnonzero(best == output), blends[output]
                theirs = examples if len(some) == len(rows) else examples.take(some)
                found = self.explainers[output].explain(
                    statistics,
                    blend.attributions(theirs, None if folds is None else folds[some]),
                    self.reader.activity(theirs.table),
                    self.reader.facts(described, rows[some], own),  # only labels have classes
                    for_high=bool(classes),
                )
                explanations.append((self.explainers[output].topics, found))
                for row, texts in zip(some.tolist(), found.reasons, strict=True):
                    reasons[row] = texts
            columns[f"reasons_{name}"] = pa.array(reasons, _REASONS)
        places = np.full(count, -1)
        places[rows] = np.arange(len(rows))
        indices = pa.array(places, mask=places < 0)
        return Predicted(
            {key: column.take(indices) for key, column in columns.items()}, explanations
        )

    def with_usual_values(
        self, chunks: Sequence[tuple[DescribedRows, np.ndarray | None]]
    ) -> "AppliedPredictor":
        """Learn what is usual for each fact from some of today's rows, with their embeddings."""
        blends = []
        for (blend, statistics), explainer in zip(
            self.predictor.blends, self.explainers, strict=True
        ):
            by_topic, facts = [], []
            for described, embeddings in chunks:
                rows = self.reader.asked(described.rows)
                examples, own = self.reader.read(described, rows, embeddings)
                activity = self.reader.activity(examples.table)
                by_topic.append(
                    explainer.by_topic(statistics, blend.attributions(examples), activity)
                )
                facts.append(self.reader.facts(described, rows, own))
            values = {key: np.concatenate([each[key] for each in facts]) for key in explainer.keys}
            statistics = explainer.with_usual_values(statistics, np.concatenate(by_topic), values)
            blends.append(ExplainedBlend(blend, statistics))
        return replace(self, predictor=replace(self.predictor, blends=blends))


def applied(predictors: Mapping[str, Predictor], log: EncodedLog) -> list[AppliedPredictor]:
    return [
        AppliedPredictor(name, each, log.reader(each.inputs)) for name, each in predictors.items()
    ]


def predict_rows(
    predictors: Sequence[AppliedPredictor],
    log: EncodedLog,
    indices: Ints,
    embeddings: np.ndarray | None,
    folds: Mapping[str, Ints] | None = None,
    backtest: bool = False,
) -> dict[str, Predicted]:
    """Predict for some of the arrays' final rows, whose `embeddings` and `folds` are given."""
    rows, folds = log.arrays.final_rows(indices), folds or {}

    def predict(some: Ints) -> list[Predicted]:
        described, vectors = (
            log.described(rows.take(some)),
            None if embeddings is None else embeddings[some],
        )
        return [
            each.predict(
                described, vectors, folds[each.name][some] if each.name in folds else None, backtest
            )
            for each in predictors
        ]

    chunks = chunks_of(log.arrays, rows)
    # Threads take longer to start than one user takes to predict.
    results = (
        in_threads(predict, chunks, what="chunks of users") if chunks[1:] else [predict(chunks[0])]
    )
    return {
        each.name: Predicted(
            {
                key: pa.concat_arrays([part.columns[key] for part in parts])
                for key in parts[0].columns
            },
            [found for part in parts for found in part.explanations],
        )
        for each, parts in zip(predictors, zip(*results, strict=True), strict=True)
    }
