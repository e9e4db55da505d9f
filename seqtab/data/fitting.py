"""Vocabularies and scalers, fitted on a table."""

from typing import NamedTuple

import polars as pl

from seqtab.data.popularity import shared_values
from seqtab.data.tables import aliases
from seqtab.schemas.features import RESERVED, Features, Numeric, Symbolic, TableLayout

LARGEST_VOCABULARY = 50_000
MOST_WORDS = 64  # of one text; the rest are not read


class Fitted(NamedTuple):
    layout: TableLayout
    vocabularies: list[list[str]]  # as `layout.symbolic`
    aliases: dict[str, str]  # the table's column of each feature
    shared: list[pl.DataFrame]  # as `layout.symbolic`: see `seqtab.data.popularity`


def signed_log(x: pl.Expr) -> pl.Expr:
    return x.sign() * x.abs().log1p()


def words_of(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.extract_all(r"\w+").list.head(MOST_WORDS)


def fewest_users(users: int) -> int:
    """Values that fewer users have become the unknown value, which trains its entry too."""
    return min(5, max(1, users // 200))


def fit(table: pl.LazyFrame, features: Features, users: int) -> Fitted:
    symbolic, numeric, vocabularies = [], [], []
    columns = dict(zip(features, aliases(features), strict=True))
    for name, kind in features.items():
        column = pl.col(columns[name])
        if kind == "numeric":
            numeric.append(_fit_scaler(table, name, column))
            continue
        values = table.select("id", value=words_of(column) if kind == "text" else column)
        if kind == "text":
            values = values.explode("value")
        counts = (
            values.drop_nulls()
            .group_by("value")
            .agg(rows=pl.len().cast(pl.Int64), users=pl.col("id").n_unique())
            .collect(engine="streaming")
        )
        kept = (
            counts.filter(pl.col("users") >= fewest_users(users))
            .sort("users", "value", descending=[True, False])
            .head(LARGEST_VOCABULARY)
        )
        total, known = int(counts["rows"].sum()), int(kept["rows"].sum())
        unknown = (total - known) / max(1, total)
        vocabularies.append(kept["value"].to_list())
        symbolic.append(
            Symbolic(name=name, kind=kind, size=len(kept) + RESERVED, unknown_share=unknown)
        )
    layout = TableLayout(symbolic=tuple(symbolic), numeric=tuple(numeric))
    shared = [shared_values(table, columns[column.name]) for column in symbolic]
    return Fitted(layout, vocabularies, columns, shared)


def _fit_scaler(table: pl.LazyFrame, name: str, column: pl.Expr) -> Numeric:
    scaled = signed_log(column)
    moments = table.select(mean=scaled.mean(), scale=scaled.std(0)).collect(engine="streaming")
    # Threads add in any order, so the last digits would change the arrays from run to run.
    mean, scale = (round(moment or 0.0, 7) for moment in moments.row(0))
    return Numeric(name=name, mean=mean, scale=scale or 1.0)
