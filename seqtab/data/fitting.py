"""Vocabularies and scalers, fitted on a table."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import polars as pl
from safetensors.numpy import save_file

from seqtab.data.arrays import TableName
from seqtab.data.popularity import saved_shared, shared_values
from seqtab.data.saved import POPULARITY, PROJECTIONS, SavedModel
from seqtab.data.tables import aliases
from seqtab.data.vectors import Projection, fit_projection
from seqtab.schemas.features import RESERVED, Features, Numeric, Symbolic, TableLayout

LARGEST_VOCABULARY = 50_000
MOST_WORDS = 64  # of one text; the rest are not read


class Fitted(NamedTuple):
    layout: TableLayout
    vocabularies: list[list[str]]  # as `layout.symbolic`
    aliases: dict[str, str]  # the table's column of each feature
    shared: list[pl.DataFrame]  # as `layout.symbolic`: see `seqtab.data.popularity`
    projections: dict[str, Projection]  # by feature, in the order of their components


def signed_log(x: pl.Expr) -> pl.Expr:
    return x.sign() * x.abs().log1p()


def words_of(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.extract_all(r"\w+").list.head(MOST_WORDS)


def fewest_users(users: int) -> int:
    """Values that fewer users have become the unknown value, which trains its entry too."""
    return min(5, max(1, users // 200))


def fit(table: pl.LazyFrame, features: Features, users: int, text_model: str | None) -> Fitted:
    """A datetime has to be an age already."""
    symbolic, numeric, vocabularies = [], [], []
    columns, projections = _columns(features), {}
    for name, kind in features.items():
        column = pl.col(columns[name])
        missing = float(table.select(column.is_null().mean()).collect().item())
        if kind == "vector" or (kind == "text" and text_model):
            projections[name] = fit_projection(
                table, column, text_model if kind == "text" else None
            )
            numeric += [
                Numeric(name=f"{name}[{i}]", mean=0, scale=1, missing_share=missing, of_vector=True)
                for i in range(projections[name].axes.shape[1])
            ]
        if kind in ("numeric", "datetime"):
            numeric.append(_fit_scaler(table, name, column, missing))
        if kind != "categorical" and kind != "text":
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
            Symbolic(
                name=name,
                kind=kind,
                size=len(kept) + RESERVED,
                unknown_share=unknown,
                missing_share=missing,
            )
        )
    layout = TableLayout(symbolic=tuple(symbolic), numeric=tuple(numeric))
    shared = [shared_values(table, columns[column.name]) for column in symbolic]
    return Fitted(layout, vocabularies, columns, shared, projections)


def restore(table: pl.LazyFrame, features: Features, saved: SavedModel, name: TableName) -> Fitted:
    """What `fit` found on the files that a model was trained on."""
    layout, columns = getattr(saved.description.layout, name), _columns(features)
    counts = saved.tensors(POPULARITY) if name == "events" else {}
    shared = [
        saved_shared(table, columns[column.name], counts, index)
        for index, column in enumerate(layout.symbolic)
    ]
    tensors, text_model = saved.tensors(PROJECTIONS), saved.description.inputs.text_model
    projections = {
        feature: Projection(
            tensors[f"{name}.{alias}.mean"],
            tensors[f"{name}.{alias}.axes"],
            text_model if features[feature] == "text" else None,
        )
        for feature, alias in columns.items()
        if f"{name}.{alias}.mean" in tensors
    }
    return Fitted(layout, getattr(saved.vocabularies, name), columns, shared, projections)


def save_projections(tables: Mapping[TableName, Fitted], folder: Path) -> None:
    tensors = {
        f"{name}.{fitted.aliases[feature]}.{part}": getattr(projection, part)
        for name, fitted in tables.items()
        for feature, projection in fitted.projections.items()
        for part in ("mean", "axes")
    }
    if tensors:
        save_file(tensors, folder / PROJECTIONS)


def _columns(features: Features) -> dict[str, str]:
    return dict(zip(features, aliases(features), strict=True))


def _fit_scaler(table: pl.LazyFrame, name: str, column: pl.Expr, missing: float) -> Numeric:
    scaled = signed_log(column)
    moments = table.select(mean=scaled.mean(), scale=scaled.std(0)).collect(engine="streaming")
    # Threads add in any order, so the last digits would change the arrays from run to run.
    mean, scale = (round(moment or 0.0, 7) for moment in moments.row(0))
    return Numeric(name=name, mean=mean, scale=scale or 1.0, missing_share=missing)
