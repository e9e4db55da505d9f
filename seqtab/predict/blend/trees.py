"""The boosted trees of a blend: fitting them, and splitting their score among the columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import lightgbm
import numpy as np
from scipy import sparse

from seqtab.data.ragged import Ints
from seqtab.predict.blend.losses import Loss
from seqtab.schemas.blends import SavedTrees

_SETTINGS = {
    "learning_rate": 0.1,
    "num_leaves": 12,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "lambda_l2": 10,
    "max_bin": 63,
    "boost_from_average": False,
    "num_threads": 1,  # several fits run side by side
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
# Random thresholds keep trees on hundreds of columns from fitting noise.
MANY_COLUMNS = {"extra_trees": True, "feature_fraction": 0.22}
FEW_COLUMNS = {"num_leaves": 8, "feature_fraction": 0.4}
_MAX_ROUNDS, _PATIENCE = 500, 20


@dataclass(frozen=True)
class BoostedTrees:
    saved: SavedTrees

    def scores(self, table: np.ndarray) -> np.ndarray:
        raw = self._booster.predict(self._own(table), raw_score=True, num_threads=1)
        return self.saved.offset + self.saved.scale * np.asarray(raw)

    def attributions(self, table: np.ndarray) -> sparse.csr_matrix:
        """Return [rows, columns]: how far each column has moved the score from its mean.

        Each split on a row's path credits its column with the change in the expected score. This
        is Saabas's method. TreeSHAP would take a hundred times as long.
        """
        leaves: Any = self._booster.predict(self._own(table), pred_leaf=True, num_threads=1)
        firsts, paths = self._paths
        reached = (leaves.reshape(len(table), -1) + firsts).ravel()
        starts = np.arange(len(table) + 1) * len(firsts)
        ones = sparse.csr_matrix(
            (np.ones(len(reached)), reached, starts), (len(table), paths.shape[0])
        )
        own = ones @ paths
        cells = self.saved.scale * own.data, self._columns[own.indices], own.indptr
        return sparse.csr_matrix(cells, table.shape)

    def used_columns(self) -> Ints:
        return self._columns[np.unique(self._paths[1].indices)]

    def _own(self, table: np.ndarray) -> np.ndarray:
        return table.take(self._columns, 1) if self.saved.columns else table

    @cached_property
    def _columns(self) -> Ints:
        return np.array(self.saved.columns or range(self._booster.num_feature()))

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.saved.text)

    @cached_property
    def _paths(self) -> tuple[Ints, sparse.csr_matrix]:
        """Each tree's first leaf among all leaves, and [leaves, columns] their attributions."""
        trees = self._booster.dump_model()["tree_info"]
        firsts = np.cumsum([0, *(tree["num_leaves"] for tree in trees)])
        cells = [
            (first + leaf, column, change)
            for first, tree in zip(firsts, trees, strict=False)
            for leaf, path in _walk(tree["tree_structure"])[2].items()
            for column, change in path
        ]
        leaves, columns, changes = np.array(cells).reshape(-1, 3).T
        shape = firsts[-1], self._booster.num_feature()
        places = leaves.astype(np.int64), columns.astype(np.int64)
        return firsts[:-1], sparse.csr_matrix((changes, places), shape)


def _walk(node: Mapping[str, Any]) -> tuple[float, int, dict[int, list[tuple[int, float]]]]:
    """Return a node's mean value, its rows, and the columns and changes on the way to each leaf."""
    if "split_feature" not in node:
        return (
            node["leaf_value"],
            max(1, node.get("leaf_count", 1)),
            {node.get("leaf_index", 0): []},
        )
    children = [_walk(node[side]) for side in ("left_child", "right_child")]
    rows = sum(count for _, count, _ in children)
    mean = sum(value * count for value, count, _ in children) / rows
    paths = {
        leaf: [(node["split_feature"], value - mean), *path]
        for value, _, below in children
        for leaf, path in below.items()
    }
    return mean, rows, paths


class TreeFitter:
    """Bins a table once, and then fits trees on any of its rows."""

    def __init__(
        self, values: np.ndarray, columns: Ints, y: np.ndarray, loss: Loss, shape: Mapping[str, Any]
    ) -> None:
        """`columns` says where each column of `values` lies in the feature table."""
        self.values, self.columns, self.loss = values, columns, loss
        self.y, self.offset, self.scale = loss.standardised(y)
        leaf = max(len(y) // 500, min(20, max(2, len(y) // 20)))
        self.settings = _SETTINGS | dict(shape) | {"objective": loss.name, "min_data_in_leaf": leaf}
        self.data = lightgbm.Dataset(values, self.y, params=self.settings).construct()

    def fit(self, rows: Ints, held_out: Ints, seed: int, **changes: Any) -> BoostedTrees:
        """Fit on `rows`, for as long as the loss on `held_out` falls."""
        start = self.loss.start(self.y[rows])
        if self.loss.name == "tweedie" and not self.y[rows].any():
            # LightGBM refuses that loss on zeros alone. There is nothing to learn from them.
            changes |= {"objective": "regression", "min_gain_to_split": 1e30}
        training, validation = (
            self.data.subset(some).construct().set_init_score(np.full(len(some), start))  # type: ignore[arg-type]
            for some in (rows, held_out)
        )
        booster = lightgbm.train(
            self.settings | changes | {"seed": seed},
            training,
            _MAX_ROUNDS,
            valid_sets=[validation],
            callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        )
        offset = self.offset + self.scale * start
        text, columns = booster.model_to_string(), self.columns.tolist()
        return BoostedTrees(SavedTrees(text=text, columns=columns, offset=offset, scale=self.scale))
