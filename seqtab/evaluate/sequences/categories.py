"""Classifies sequences with a linear probe on embeddings, and with trees as a baseline."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from seqtab.bertis.network.statistics import statistics
from seqtab.bertis.read.categories import UNKNOWN, Categories
from seqtab.bertis.terms import term_records
from seqtab.data.ragged import Ints
from seqtab.evaluate.baselines.trees import fit_trees
from seqtab.evaluate.folds import auc_of
from seqtab.evaluate.intervals import Floats, average, estimate
from seqtab.evaluate.linear import Linear, fit_linear
from seqtab.evaluate.threads import in_threads
from seqtab.schemas.results.bertis import CategoryScores

_MAX_ROWS = 15_000  # of each split


class LabelledSequences(NamedTuple):
    """Labelled sequences of the training split, then of the test split."""

    rows: Ints  # of the corpus
    is_train: np.ndarray  # [rows] whether it is a training sequence
    labels: dict[str, np.ndarray]  # [rows] 1, 0 or unknown

    @classmethod
    def choose(cls, folder: Path, ids: list[str], train: Ints, test: Ints) -> Self:
        """Sample the labelled rows of each split, and keep the categories with both classes."""
        table = Categories.load(folder)
        rng = np.random.default_rng(0)
        values = table.of(ids)
        parts = []
        for rows in (train, test):
            rows = rng.permutation(rows[(values[rows] != UNKNOWN).any(1)])
            # The first row of each class is always kept, so that a rare class is not lost.
            firsts = [(values[rows] == value).argmax(0) for value in (0, 1)]
            parts.append(np.union1d(rows[:_MAX_ROWS], rows[np.concatenate(firsts)]))
        labels = {
            name: column[np.concatenate(parts)]
            for name, column in zip(table.names, values.T, strict=True)
            if all((column[part] == value).any() for part in parts for value in (0, 1))
        }
        return cls(np.concatenate(parts), np.repeat([True, False], list(map(len, parts))), labels)


def probe(vectors: np.ndarray, labelled: LabelledSequences) -> tuple[CategoryScores, list[Linear]]:
    """Fit a linear probe for each category, and return the test scores and the probes."""

    def fit(y: np.ndarray) -> Linear:
        rows = labelled.is_train & (y != UNKNOWN)
        return fit_linear(vectors[rows], y[rows].astype(np.int64))

    probes = in_threads(fit, labelled.labels.values())
    return _test_aucs([vectors @ each.weights for each in probes], labelled), probes


def trees(sequences: Sequence[list[int]], labelled: LabelledSequences) -> CategoryScores:
    """Fit boosted trees on `statistics` for each category, and return the test scores."""
    x = statistics([term_records(terms) for terms in sequences])

    def scores(y: np.ndarray) -> Floats:
        rows = labelled.is_train & (y != UNKNOWN)
        return fit_trees(x[rows], y[rows].astype(np.int64))(x)

    return _test_aucs(in_threads(scores, labelled.labels.values()), labelled)


def _test_aucs(scores: Sequence[Floats], labelled: LabelledSequences) -> CategoryScores:
    aucs = {}
    for (name, y), score in zip(labelled.labels.items(), scores, strict=True):
        rows = ~labelled.is_train & (y != UNKNOWN)
        aucs[name] = auc_of(score[rows], y[rows])
    return CategoryScores(
        mean=estimate(average(list(aucs.values()))),
        each={name: estimate(auc) for name, auc in aucs.items()},
    )
