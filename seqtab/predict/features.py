"""The feature table from which a question or a label is predicted, for any rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from seqtab.ads.contract import Summariser
from seqtab.ads.features.histories import Floats, HistoryWindow
from seqtab.data.encode.arrays import Arrays, Rows
from seqtab.data.ragged import Ints
from seqtab.evaluate.baselines.inputs import InputTables, input_tables
from seqtab.predict.questions.cut_offs import QuestionEvents
from seqtab.predict.questions.own_history import own_history
from seqtab.schemas.project.questions import Selection

OWN, ALL = "own", "all"  # which events a feature of a question describes
QuestionFeatures = Mapping[tuple[str, str], Floats]  # by those events, and the feature's name


@dataclass
class DescribedRows:
    """A chunk of rows. What several predictions read of them is computed once."""

    arrays: Arrays
    rows: Rows
    summariser: Summariser | None
    # The facts for reasons, by the horizons of the aggregates. Whoever needs them fills this.
    facts: dict[tuple[float, ...], Mapping[object, np.ndarray]] = field(default_factory=dict)
    _tables: dict[tuple[float, ...], InputTables] = field(default_factory=dict)

    @cached_property
    def past(self) -> HistoryWindow:
        return HistoryWindow.of(self.arrays, self.rows)

    def tables(self, horizons: tuple[float, ...]) -> InputTables:
        """Return the first columns of every feature table, which the baselines read too."""
        if horizons not in self._tables:
            self._tables[horizons] = input_tables(self.past, horizons)
        return self._tables[horizons]

    @cached_property
    def summary(self) -> Floats:
        """The part of the embedding that was not trained to predict the future.

        Rows at past moments must not read the rest. The encoder has seen what followed them, so
        its output would look more telling in training than it is today.
        """
        if not self.summariser:
            return np.zeros((len(self.rows.users), 0), np.float32)
        tables = self.tables(self.summariser.horizons)
        return self.summariser.compute(tables.aggregates, tables.value_counts, tables.attributes)


def question_features(
    about: QuestionEvents, arrays: Arrays, rows: Rows, length: int, ages: Ints
) -> QuestionFeatures:
    """Return the last columns of a question's feature table.

    `length` is that of the training log, and `ages` says how long before its end each row's
    cut-off lies. For a row to predict, that is 0.
    """
    question, covered = about.question, np.minimum(length - ages, about.lookback or length)
    own = own_history(arrays, about.own, rows, about.horizon, covered)
    features = {(OWN, name): x for name, x in own.items() if question.of or "amount" not in name}
    if question.own.partial:
        every = own_history(arrays, about.selections[Selection()], rows, about.horizon, covered)
        features |= {(ALL, name): x for name, x in every.items() if "amount" not in name}
        for name in ("events", "visits", "recent rate 3"):
            features[OWN, f"share of {name}"] = own[name] / (every[name] + np.float32(0.1))
    # With this, models can follow a drift up to the latest cut-off, and apply that one to today.
    return features | {(ALL, "age of the cut-off"): ages.astype(np.float32)}
