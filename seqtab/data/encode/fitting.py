"""Fits a table's vocabularies and scalers, by summarising each shard and adding the summaries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from safetensors.numpy import save_file

from seqtab.data import sql
from seqtab.data.encode.arrays import TableName, log_ages
from seqtab.data.encode.factoring import Factored, counts_of, first_uses
from seqtab.data.encode.popularity import MAX_ENTRIES, MAX_USERS, Popularity, hashes_of
from seqtab.data.encode.vectors import Projection, fit_projection
from seqtab.data.model_folder import POPULARITY, PROJECTIONS, SavedEncoding
from seqtab.data.scans import read, scan
from seqtab.data.tables import aliases
from seqtab.schemas.features import RESERVED, TABLE, Features, Numeric, Symbolic, TableLayout

LARGEST_VOCABULARY, BUCKETS = 50_000, 2**14


@dataclass(frozen=True)
class TableEncoder:
    """All that was learned about a table's columns, and is needed to encode new rows alike."""

    layout: TableLayout
    vocabularies: list[list[str]]  # as `layout.symbolic`
    aliases: dict[str, str]  # the table's column of each feature
    popularity: list[Popularity]  # as `layout.symbolic`
    projections: dict[str, Projection]  # by feature, in the order of their components

    @cached_property
    def code_of(self) -> list[dict[str, int]]:
        """For each symbolic column, the code of each value."""
        return [dict(zip(own, count(RESERVED), strict=False)) for own in self.vocabularies]


class ColumnSummary(NamedTuple):
    """The summary of one column in one shard. Only a number has a mean and a variance."""

    rows: int
    present: int
    mean: float = 0
    variance: float = 0


def min_users(users: int) -> int:
    """Return how many users a value needs to get a code. Rarer ones train the unknown code."""
    return min(5, max(1, users // 200))


def fit(
    table: Path | None,
    summaries: Sequence[list[ColumnSummary]],
    features: Features,
    users: int,
    text_model: str | None,
    work: Path,
    memory: int,
) -> TableEncoder:
    """Fit a table from what `summarise` returned for each shard, and wrote to `work`."""
    symbolic, numeric, vocabularies, popularity = [], [], [], []
    columns, projections = _columns(features), {}
    with sql.database(work, memory=memory) as db:
        for index, (name, kind) in enumerate(features.items()):
            alias, own = columns[name], [each[index] for each in summaries]
            missing = sum(t.rows - t.present for t in own) / sum(t.rows for t in own)
            if table and (kind == "vector" or (kind == "text" and text_model)):
                model = text_model if kind == "text" else None
                projections[name] = fit_projection(scan(table), pl.col(alias), model)
                numeric += [
                    Numeric(
                        name=f"{name}[{i}]", mean=0, scale=1, missing_share=missing, of_vector=True
                    )
                    for i in range(projections[name].axes.shape[1])
                ]
            if kind in ("numeric", "datetime"):
                numeric.append(_scaler(name, own, missing))
            if kind != "categorical" and kind != "text":
                continue
            counts = sql.parquet(*sorted(work.glob(f"{alias}.counts.*")))
            kept = _commonest(db, counts, min_users(users), LARGEST_VOCABULARY + 1)
            buckets, kept = BUCKETS * (len(kept) > LARGEST_VOCABULARY), kept[:LARGEST_VOCABULARY]
            (total,) = sql.one_row(db, f"SELECT coalesce(sum(rows), 0) FROM {counts}")
            vocabularies.append(kept["value"].to_list())
            symbolic.append(
                Symbolic(
                    name=name,
                    kind=kind,
                    size=RESERVED + len(kept) + buckets,
                    unknown_share=(total - int(kept["rows"].sum())) / max(1, total),
                    missing_share=missing,
                    buckets=buckets,
                    tables=tuple(vocabularies[-1]) if name == TABLE else (),
                    table_shares=tuple(n / total for n in kept["rows"]) if name == TABLE else (),
                )
            )
            popularity.append(_popularity(db, sorted(work.glob(f"{alias}.firsts.*"))))
    layout = TableLayout(symbolic=tuple(symbolic), numeric=tuple(numeric))
    return TableEncoder(layout, vocabularies, columns, popularity, projections)


def summarise(
    shard: Factored, features: Features, moments: np.ndarray | int, work: Path, number: int
) -> list[ColumnSummary]:
    """Summarise each column of a shard, with dates as their ages at `moments`.

    The counts of each value are written to `work`. No user is in two shards, so they add up.
    """
    logs = shard.logs | {name: log_ages(dates, moments) for name, dates in shard.dates.items()}
    summaries, rows = [], len(shard.users)
    for name, alias in _columns(features).items():
        if name in logs:
            known = logs[name][~np.isnan(logs[name])]
            summaries.append(
                ColumnSummary(
                    rows, len(known), *((known.mean(), known.var()) if len(known) else ())
                )
            )
        elif name in shard.vectors:
            summaries.append(ColumnSummary(rows, shard.vectors[name].count()))
        else:
            counts = counts_of(shard, name)
            pq.write_table(counts, work / f"{alias}.counts.{number}", use_dictionary=False)
            values, which = shard.symbols[name].factor
            summaries.append(ColumnSummary(rows, int((which < len(values)).sum())))
    return summaries


def write_first_uses(shard: Factored, features: Features, work: Path, number: int) -> None:
    """Write what the popularity of a shard's values is counted from."""
    for name, alias in _columns(features).items():
        if name in shard.symbols:
            pq.write_table(first_uses(shard, name), work / f"{alias}.firsts.{number}")


def _popularity(db: sql.Database, files: Sequence[Path]) -> Popularity:
    """Count a column's first uses. Attributes have no such files, and no popularity."""
    if not files:
        return Popularity.load({}, 0)
    kept = db.sql(f"""
        SELECT value FROM {sql.parquet(*files)} GROUP BY value
        QUALIFY sum(least(count(*), {MAX_USERS})) OVER (ORDER BY count(*) DESC, value)
            <= {MAX_ENTRIES}""").pl()
    kept = kept.with_columns(hash=hashes_of(kept["value"])).sort("hash").with_row_index()
    uses = (read(file).join(kept, "value") for file in files)
    shards = ((each["index"].cast(pl.Int64).to_numpy(), each["time"].to_numpy()) for each in uses)
    return Popularity.fit(kept["hash"].to_numpy(), shards)


def _commonest(db: sql.Database, counts: str, fewest: int, most: int) -> pl.DataFrame:
    return db.sql(f"""
        FROM (SELECT value, sum(rows)::BIGINT AS rows, sum(users)::BIGINT AS users
            FROM {counts} GROUP BY value)
        WHERE users >= {fewest} ORDER BY users DESC, value LIMIT {most}""").pl()


def restore(features: Features, saved: SavedEncoding, name: TableName) -> TableEncoder:
    """Load what `fit` learned from the files that a model was trained on."""
    layout, columns = getattr(saved.layout, name), _columns(features)
    counts = saved.tensors(POPULARITY) if name == "events" else {}
    popularity = [Popularity.load(counts, index) for index in range(len(layout.symbolic))]
    tensors, text_model = saved.tensors(PROJECTIONS), saved.inputs.text_model
    projections = {
        feature: Projection(
            tensors[f"{name}.{alias}.mean"],
            tensors[f"{name}.{alias}.axes"],
            text_model if features[feature] == "text" else None,
        )
        for feature, alias in columns.items()
        if f"{name}.{alias}.mean" in tensors
    }
    return TableEncoder(layout, getattr(saved.vocabularies, name), columns, popularity, projections)


def save_projections(tables: Mapping[TableName, TableEncoder], folder: Path) -> None:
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


def _scaler(name: str, summaries: Sequence[ColumnSummary], missing: float) -> Numeric:
    _, present, means, variances = np.array(summaries).T
    shares = present / max(1, present.sum())
    mean = shares @ means
    spread = np.sqrt(shares @ (variances + (means - mean) ** 2))
    # Threads add in any order, so the last digits would change the arrays from run to run.
    mean, scale = (round(float(moment), 7) for moment in (mean, spread))
    return Numeric(name=name, mean=mean, scale=scale or 1.0, missing_share=missing)
