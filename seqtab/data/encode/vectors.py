"""Reduces pretrained embeddings, given or made from text, to their principal components."""

import os
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from seqtab.errors import bad_input

COMPONENTS = 32
_FITTED = 10_000
_AT_ONCE = 50_000


class Projection(NamedTuple):
    mean: NDArray[np.float32]  # [length]
    axes: NDArray[np.float32]  # [length, components], scaled to give a variance of 1 on average
    text_model: str | None

    def apply(self, values: pl.Series, name: str) -> NDArray[np.float32]:
        """Project to [values, components], with NaN where a value is missing."""
        result = np.full((len(values), self.axes.shape[1]), np.nan, np.float32)
        rows = np.flatnonzero(values.is_not_null()) if self.axes.size else np.zeros(0, int)
        for start in range(0, len(rows), _AT_ONCE):
            some = rows[start : start + _AT_ONCE]
            vectors = _vectors(values[some], self.text_model)
            if (length := vectors.shape[1]) != len(self.mean):
                problem = f"its vectors have {length} numbers, and the model's had {len(self.mean)}"
                raise bad_input(f"the feature {name!r}", problem, "Make them as in training")
            result[some] = (vectors - self.mean) @ self.axes
        return result


def fit_projection(table: pl.LazyFrame, column: pl.Expr, text_model: str | None) -> Projection:
    present = table.select(column).drop_nulls()
    count = present.select(pl.len()).collect(engine="streaming").item()
    if not count:
        return Projection(np.zeros(0, np.float32), np.zeros((0, 0), np.float32), text_model)
    sample = present.gather_every(-(-count // _FITTED)).collect(engine="streaming").to_series()
    vectors = _vectors(sample, text_model).astype(np.float64)
    mean = vectors.mean(0)
    from sklearn.utils.extmath import randomized_svd  # late: few schemas have vectors

    _, strengths, axes = randomized_svd(vectors - mean, COMPONENTS, random_state=0)
    size = np.sqrt(np.mean(strengths**2) / len(vectors)) or 1.0
    scaled = np.ascontiguousarray(axes.T / size, np.float32)
    return Projection(mean.astype(np.float32), scaled, text_model)


def _vectors(values: pl.Series, text_model: str | None) -> NDArray[np.float32]:
    if text_model is None:
        return values.explode().to_numpy().reshape(len(values), -1)
    texts = values.unique().sort()
    vectors = _sentence_model(text_model).encode(texts.to_list(), show_progress_bar=False)
    return vectors[values.rank("dense").to_numpy() - 1]


@lru_cache(maxsize=1)
def _sentence_model(name: str) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from sentence_transformers import SentenceTransformer
    except ModuleNotFoundError:
        cure = "Install seqtab with its extra, as in `pip install '.[text]'`"
        raise bad_input("text_model", "sentence-transformers is not installed", cure) from None
    try:
        return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        problem = f"{name!r} cannot be loaded ({str(error).splitlines()[0][:200]})"
        cure = "Give a model on the Hugging Face Hub, or the absolute path of its folder"
        raise bad_input("text_model", problem, cure) from None
