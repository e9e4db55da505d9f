"""Finds the users whose embeddings are nearest to those of given users."""

import warnings
from collections.abc import Iterable

import numpy as np
import polars as pl

from seqtab.errors import InputWarning
from seqtab.inference.search.embedding_table import (
    EmbeddingTable,
    check_count,
    id_texts,
    no_embedding,
    rows_by_id,
)
from seqtab.nn.nearest import nearest_in, unit_vectors


def similar(embeddings: object, users: object, k: int = 10) -> pl.DataFrame:
    """Return the `k` nearest other users of each of `users`, which is one id or several.

    `embeddings` is what `embed` returns, or the path of an embeddings.parquet. The result has the
    id column, `neighbour` and `similarity`, which is a cosine. Unknown ids, and embeddings that are
    not finite, are left out with a warning.
    """
    table = EmbeddingTable.open(embeddings)
    check_count(k)
    survey = table.survey(id_texts(users), "users")
    for warning in survey.warnings:
        warnings.warn(warning, InputWarning, stacklevel=2)
    ids, asked, scaling = table.ids, survey.asked, (survey.mean, survey.deviation)
    k = min(k, len(survey.usable) - 1)
    blocks = (unit_vectors(vectors, *scaling) for _, vectors in table.blocks())
    places, cosines = nearest_in(blocks, unit_vectors(survey.vectors, *scaling), k + 1)
    rows = survey.usable[places]
    # Drop each user from its own neighbours. It need not come first if other embeddings equal it.
    others = np.argsort(rows == asked[:, None], 1, kind="stable")[:, :k]
    found, scores = (np.take_along_axis(each, others, 1).ravel() for each in (rows, cosines))
    return pl.DataFrame(
        [ids[asked.repeat(k)], ids[found].alias("neighbour"), pl.Series("similarity", scores)]
    )


def rows_of(users: Iterable[object], ids: pl.Series, argument: str) -> np.ndarray:
    """Return the position of each of `users` among `ids`. An unknown one is an error."""
    row_of = rows_by_id(texts := id_texts(users), ids, argument)
    if absent := [text for text in texts if text not in row_of]:
        raise no_embedding(absent, ids[0], argument)
    return np.array([row_of[text] for text in texts])
