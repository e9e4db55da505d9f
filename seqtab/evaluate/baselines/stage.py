"""The baselines stage: what the labels can be predicted from without any embedding."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from seqtab.data.capacity import DEFAULT
from seqtab.data.prepare.labels import read_labels
from seqtab.data.prepare.samples import Sample, sample_of
from seqtab.data.scans import aligned
from seqtab.data.tables import Tables, aliases, info_of
from seqtab.evaluate.baselines.inputs import model_inputs
from seqtab.evaluate.baselines.regression import Regression
from seqtab.evaluate.baselines.trees import fit_trees
from seqtab.evaluate.features import feature_table, giveaway, ranks_of
from seqtab.evaluate.folds import Fit, cross_validate
from seqtab.schemas.results.ads import Baseline, BaselineResult


def baseline(
    name: Baseline,
    arrays: Path,
    tables: Tables,
    out: Path,
    samples: Path | None = None,
    memory: int = DEFAULT.memory,
) -> None:
    """Cross-validate one baseline on every label, and write its scores and predictions."""
    sample, results = sample_of(arrays, samples), {}
    fit, x = _learner(name, arrays, tables, sample, memory)
    labels = read_labels(sample.ids, tables.labels, tables.outcomes)
    for index, (title, label) in enumerate(labels.items()):
        results[title], predictions = cross_validate(fit, x, label, few=name != "regression")
        np.save(out / f"predictions-{index}.npy", predictions)
    BaselineResult(labels=results).write(out / "baseline.json")


def leaks(arrays: Path, tables: Tables, samples: Path | None = None) -> Iterator[str]:
    """A warning for each label that one aggregate alone gives away."""
    ids, rows, _ = sample_of(arrays, samples)
    names, values = feature_table(arrays, rows)
    for label in read_labels(ids, tables.labels, tables.outcomes).values():
        ranks = ranks_of(values[label.rows])
        for output, y in zip(label.outputs, label.targets.T, strict=True):
            if column := giveaway(names, ranks, y > np.median(y) if label.numeric else y == 1):
                yield (
                    f"{output!r} follows from {column!r} alone. If that is not known in time, it "
                    "is a leak: check `as_of`, and the features."
                )


def _learner(
    name: Baseline, arrays: Path, tables: Tables, sample: Sample, memory: int
) -> tuple[Fit, Any]:
    """How a baseline is fitted, and what it is given for each user."""
    if name == "own-features":
        assert tables.compare
        return fit_trees, _own_features(sample.ids, tables.compare)
    inputs = model_inputs(arrays, sample.rows)
    if name == "trees":
        return fit_trees, inputs.joined()
    return Regression(inputs, memory).fit, np.arange(len(sample.rows))


def _own_features(ids: pl.DataFrame, table: Path) -> np.ndarray:
    """A category becomes its rank by frequency, which trees can split on."""
    features, columns = info_of(table).features, []
    for kind, alias in zip(features.values(), aliases(features), strict=True):
        column = pl.col(alias)
        rank = pl.struct(pl.len().over(alias), column).rank("dense")
        columns.append(
            (column if kind == "numeric" else pl.when(column.is_not_null()).then(rank))
            .cast(pl.Float64)
            .alias(alias)
        )
    return aligned(ids, table).select(columns).to_numpy()
