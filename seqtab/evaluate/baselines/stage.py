"""The baselines stage: measure how well the labels can be predicted without embeddings."""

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
from seqtab.evaluate.features import column_ranks, feature_table, leaking_column
from seqtab.evaluate.folds import Fit, FittedModels, cross_validate
from seqtab.schemas.blends import SavedTrees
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
        fitted: FittedModels = {}
        results[title], predictions = cross_validate(fit, x, label, name != "regression", fitted)
        np.save(out / f"predictions-{index}.npy", predictions)
        for (fold, output), trees in fitted.items() if name == "trees" else ():
            text = trees.booster.model_to_string()
            saved = SavedTrees(text=text, columns=None, offset=trees.centre, scale=trees.scale)
            saved.write(trees_path(out, index, output, fold))
    BaselineResult(labels=results).write(out / "baseline.json")


def trees_path(folder: Path, label: int, output: int, fold: int) -> Path:
    """Return where the baseline keeps one fold's trees, which a label's blend uses too."""
    return folder / f"trees-{label}-{output}-{fold}.json"


def leaks(arrays: Path, tables: Tables, samples: Path | None = None) -> Iterator[str]:
    """Yield a warning for each label that one aggregate alone predicts almost perfectly."""
    ids, rows, _ = sample_of(arrays, samples)
    names, values = feature_table(arrays, rows)
    for label in read_labels(ids, tables.labels, tables.outcomes).values():
        ranks = column_ranks(values[label.rows])
        for output, y in zip(label.outputs, label.targets.T, strict=True):
            positive = y > np.median(y) if label.numeric else y == 1
            if column := leaking_column(names, ranks, positive):
                yield (
                    f"The label {output!r} follows from {column!r} alone. If that would not be "
                    "known at the time of prediction, it is a leak: check `as_of` and the features."
                )


def _learner(
    name: Baseline, arrays: Path, tables: Tables, sample: Sample, memory: int
) -> tuple[Fit, Any]:
    """Return the function that fits a baseline, and its input with a row for each user."""
    if name == "own-features":
        assert tables.compare
        return fit_trees, _compared_features(sample.ids, tables.compare)
    inputs = model_inputs(arrays, sample.rows)
    if name == "trees":
        return fit_trees, inputs.joined()
    return Regression(inputs, memory).fit, np.arange(len(sample.rows))


def _compared_features(ids: pl.DataFrame, table: Path) -> np.ndarray:
    """Read the `compare` table. A category becomes its frequency rank, which trees can split."""
    features, columns = info_of(table).features, []
    for kind, alias in zip(features.values(), aliases(features), strict=True):
        column = pl.col(alias)
        rank = pl.struct(pl.len().over(alias), column).rank("dense")
        value = column if kind == "numeric" else pl.when(column.is_not_null()).then(rank)
        columns.append(value.cast(pl.Float64).alias(alias))
    return aligned(ids, table).select(columns).to_numpy()
