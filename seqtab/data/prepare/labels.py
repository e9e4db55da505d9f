"""Reads the given and the derived labels of users as arrays, and assigns their folds."""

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
    """One label's values and cross-validation folds, for the users who have a value."""

    name: str
    numeric: bool
    outputs: list[str]  # the label's name, or `name=class` for each of many classes
    rows: Ints  # the indices of the users, or of the dated rows, that have a value
    targets: NDArray[np.float64]  # [rows, outputs]
    folds: Ints  # [rows] from 0
    fold_names: list[str] | None = None  # if the user gave the folds
    users: Ints | None = None  # [rows] numbers each row's user, if the labels have dates

    @property
    def kind(self) -> LabelKind:
        return "numeric" if self.numeric else "multiclass" if len(self.outputs) > 1 else "binary"

    def users_of(self, rows: Ints) -> Ints | None:
        return None if self.users is None else self.users[rows]


def read_labels(ids: pl.DataFrame, labels: Path | None, outcomes: Path | None) -> dict[str, Label]:
    """Return every label by its name. `ids` are the users, in the order of the arrays.

    For labels with dates, `ids` has a row for each user and `time`.
    """
    given = aligned(ids, labels) if labels else ids
    found = {}
    for table in filter(None, (labels, outcomes)):
        values, info = given if table == labels else aligned(ids, table), info_of(table)
        for name, alias in zip(info.features, aliases(info.features), strict=True):
            column, kind = values[alias], info.label_kinds.get(name, "binary")
            known = column.is_not_null()
            column, outputs = column.filter(known), [name]
            targets = column.to_numpy()[:, None]
            if kind == "multiclass":
                classes = column.unique().sort().to_list()
                outputs = [f"{name}={each}" for each in classes]
                targets = targets == np.array(classes, object)
            targets, numeric = targets.astype(float), kind == "numeric"
            users = (
                ids["id"].filter(known).rle_id().to_numpy().astype(np.int64) if info.dated else None
            )
            if "fold" in given and not (own := given["fold"].filter(known)).has_nulls():
                names, folds = np.unique(own.to_numpy(), return_inverse=True)
                fold_names = names.tolist()
            elif users is not None:
                folds, fold_names = _folds_by_user(targets, numeric, users), None
            else:
                folds, fold_names = stratified_folds(targets, numeric), None
            rows = np.flatnonzero(known)
            found[name] = Label(name, numeric, outputs, rows, targets, folds, fold_names, users)
    return found


def _folds_by_user(targets: np.ndarray, numeric: bool, users: Ints) -> Ints:
    """Keep each user's rows in one fold, or a model could just recognise the user."""
    if len(users) == 0:
        return users
    # Users are stratified by the rarest class that they ever have.
    _, classes, counts = np.unique(targets, axis=0, return_inverse=True, return_counts=True)
    rarest = np.minimum.reduceat(counts[classes], np.flatnonzero(np.diff(users, prepend=-1)))
    order = np.random.default_rng(0).permutation(len(rarest))
    order = order if numeric else order[np.argsort(rarest[order], kind="stable")]
    return (np.argsort(order) % FOLDS)[users]


def stratified_folds(targets: np.ndarray, numeric: bool = False) -> Ints:
    """Assign stratified folds: five, or only as many as the rarest class has members."""
    if len(targets) == 0:
        return np.zeros(0, np.int64)
    _, classes, counts = np.unique(targets, axis=0, return_inverse=True, return_counts=True)
    order = np.random.default_rng(0).permutation(len(targets))
    order = order[np.argsort(classes[order], kind="stable")]
    folds = np.empty(len(targets), np.int64)
    count = min(FOLDS, max(2, len(order) // 4) if numeric else counts.min())
    folds[order] = np.arange(len(order)) % count
    return folds
