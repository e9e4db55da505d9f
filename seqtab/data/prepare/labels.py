"""Labels of users, from the labels' file and from the log's own future, as arrays."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from seqtab.data.ragged import Ints
from seqtab.data.scans import aligned
from seqtab.data.tables import aliases, info_of
from seqtab.schemas.project.sources import LabelKind

FOLDS = 5


class Label(NamedTuple):
    numeric: bool
    outputs: list[str]  # the label's name, or `name=class` for each of many classes
    rows: Ints  # the users who have it
    targets: NDArray[np.float64]  # [rows, outputs]
    folds: Ints  # [rows] from 0
    fold_names: list[str] | None = None  # if the user gave the folds

    @property
    def kind(self) -> LabelKind:
        return "numeric" if self.numeric else "multiclass" if len(self.outputs) > 1 else "binary"


def read_labels(ids: pl.DataFrame, labels: Path | None, outcomes: Path | None) -> dict[str, Label]:
    """`ids` are the users in the order of the arrays."""
    given, found = aligned(ids, labels) if labels else ids, {}
    for table in filter(None, (labels, outcomes)):
        values, info = given if table == labels else aligned(ids, table), info_of(table)
        for name, alias in zip(info.features, aliases(info.features), strict=True):
            column, kind = values[alias], info.label_kinds.get(name, "binary")
            known = column.is_not_null()
            column, outputs = column.filter(known), [name]
            if kind == "multiclass":
                classes = column.unique().sort().to_list()
                outputs = [f"{name}={each}" for each in classes]
                targets = column.to_numpy()[:, None] == np.array(classes, object)
            else:
                targets = column.to_numpy()[:, None]
            label = Label(
                kind == "numeric",
                outputs,
                np.flatnonzero(known),
                targets.astype(float),
                np.zeros(0, int),
            )
            if "fold" in given and not given["fold"].filter(known).has_nulls():
                names, folds = np.unique(
                    given["fold"].filter(known).to_numpy(), return_inverse=True
                )
                found[name] = label._replace(folds=folds, fold_names=names.tolist())
            else:
                found[name] = label._replace(folds=dealt_folds(label.targets, label.numeric))
    return found


def dealt_folds(targets: np.ndarray, numeric: bool = False) -> Ints:
    """Five folds with equal shares of each class, or as many as the rarest class has members."""
    if len(targets) == 0:
        return np.zeros(0, np.int64)
    _, classes, counts = np.unique(targets, axis=0, return_inverse=True, return_counts=True)
    order = np.random.default_rng(0).permutation(len(targets))
    order = order[np.argsort(classes[order], kind="stable")]
    folds = np.empty(len(targets), np.int64)
    folds[order] = np.arange(len(order)) % min(
        FOLDS, max(2, len(order) // 4) if numeric else counts.min()
    )
    return folds
