"""The baselines stage: boosted trees on automatic aggregates, and on the user's own features."""

from pathlib import Path

import numpy as np
import polars as pl

from seqtab.data.labels import read_labels
from seqtab.data.samples import sample_of
from seqtab.data.scans import aligned
from seqtab.data.tables import Tables, aliases, info_of
from seqtab.evaluate.features import feature_table, giveaway, ranks_of
from seqtab.evaluate.folds import cross_validate
from seqtab.evaluate.trees import fit_trees
from seqtab.schemas.ads_metrics import BaselineResult, LabelResult

AGGREGATES, OWN = "aggregates", "your features"


def baselines(arrays: Path, tables: Tables, out: Path, samples: Path | None = None) -> None:
    ids, rows, _ = sample_of(arrays, samples)
    names, automatic = feature_table(arrays, rows)
    inputs = {AGGREGATES: automatic}
    if tables.compare:
        inputs[OWN] = _own_features(ids, tables.compare)
    results: dict[str, dict[str, LabelResult]] = {kind: {} for kind in inputs}
    warnings = []
    for index, (name, label) in enumerate(read_labels(ids, tables.labels, tables.outcomes).items()):
        for kind, x in inputs.items():
            results[kind][name], predictions = cross_validate(fit_trees, x, label)
            if kind == AGGREGATES:
                np.save(out / f"predictions-{index}.npy", predictions)
        ranks = ranks_of(automatic[label.rows])
        for output, y in zip(label.outputs, label.targets.T, strict=True):
            if column := giveaway(names, ranks, y > np.median(y) if label.numeric else y == 1):
                warnings.append(
                    f"{output!r} follows from {column!r} alone. If that is not known in time, it "
                    "is a leak: check `as_of`, and the features."
                )
    BaselineResult(trees=results, warnings=warnings).write(out / "baselines.json")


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
