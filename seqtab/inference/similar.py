"""Finds the users whose embeddings are nearest to those of given users."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from seqtab.data.read.frames import as_arrow
from seqtab.data.scans import read
from seqtab.errors import InputError, bad_input, excerpt
from seqtab.nn.nearest import NearestNeighbours


def similar(embeddings: object, users: object, k: int = 10) -> pl.DataFrame:
    """Return the `k` nearest other users of each of `users`, which is one id or several.

    `embeddings` is what `embed` returns, or the path of an embeddings.parquet. The result has the
    id column, `neighbour` and `similarity`, which is a cosine.
    """
    table = _read_embeddings(embeddings)
    if not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"`k` is {k!r}. Give a whole number of 1 or more.")
    ids = table.drop("embedding").to_series(0)
    single = isinstance(users, str) or not isinstance(users, Iterable)
    listed: Any = [users] if single else users
    asked = rows_of(listed, ids, "users")
    vectors = table["embedding"].explode().to_numpy().reshape(len(table), -1)
    k = min(k, len(ids) - 1)
    rows, cosines = NearestNeighbours(vectors).find(vectors[asked], k + 1)
    # Drop each user from its own neighbours. It need not come first if other embeddings equal it.
    others = np.argsort(rows == asked[:, None], 1, kind="stable")[:, :k]
    found, scores = (np.take_along_axis(each, others, 1).ravel() for each in (rows, cosines))
    return pl.DataFrame(
        [ids[asked.repeat(k)], ids[found].alias("neighbour"), pl.Series("similarity", scores)]
    )


def rows_of(users: Iterable[object], ids: pl.Series, argument: str) -> np.ndarray:
    """Return the position of each of `users` among `ids`, comparing them as text."""
    row_of = {str(id_): row for row, id_ in enumerate(ids)}
    texts = [str(user) for user in users]
    if not texts:
        raise bad_input(argument, "there are no ids", "Give at least one")
    if absent := [text for text in texts if text not in row_of]:
        problem = f"{len(absent):,} users have no embedding, such as {excerpt(absent[0])}"
        cure = f"Give users with events before `as_of`, or attributes, such as {excerpt(ids[0])}"
        raise bad_input(argument, problem, cure)
    return np.array([row_of[text] for text in texts])


def _read_embeddings(embeddings: object) -> pl.DataFrame:
    cure = "Give what `embed` returns, or the path of an embeddings.parquet"
    if isinstance(embeddings, str | PathLike):
        try:
            table = read(Path(embeddings))
        except (OSError, pl.exceptions.PolarsError):
            raise bad_input(Path(embeddings), "it cannot be read as Parquet", cure) from None
    else:
        table = pl.DataFrame(as_arrow(embeddings, "embeddings"))
    if "embedding" not in table.columns or table.width < 2 or table.is_empty():
        raise bad_input("embeddings", "it needs rows with an id and an `embedding`", cure)
    return table
