"""Samples the users that probes and bot rules are fitted on, if all do not fit in memory."""

import json
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from seqtab.data import sql
from seqtab.data.ids import text_ids
from seqtab.data.ragged import Ints
from seqtab.data.scans import read
from seqtab.data.tables import Tables, aliases, info_of

# The samples are of labelled users, of known humans and all others, and of known bots.
Purpose = Literal["probed", "judged", "caught"]
_SHARES = "probed.json"
_USERS_PER_STRATUM, _MOST_STRATA = 50, 2000  # a stratum is one class in one fold


class Sample(NamedTuple):
    ids: pl.DataFrame
    rows: Ints  # in the arrays, sorted
    weights: np.ndarray  # how many users each stands for


def file_of(samples: Path | None, purpose: Purpose) -> Path | None:
    """Return the file of a sample, or None if none was drawn and so every user is taken."""
    return file if samples and (file := samples / f"{purpose}.parquet").exists() else None


def sample_of(arrays: Path, samples: Path | None = None, purpose: Purpose = "probed") -> Sample:
    """Return the users of a sample, or every user if none was drawn."""
    numbered = text_ids(arrays).with_row_index("row")
    drawn = pl.DataFrame()
    if file := file_of(samples, purpose):
        drawn = read(file)
        numbered = numbered.filter(pl.col("id").is_in(drawn["id"].implode()))
    found = numbered.collect(engine="streaming")
    weights = drawn["weight"].to_numpy() if "weight" in drawn else np.ones(len(found))
    return Sample(found.drop("row"), found["row"].to_numpy().astype(np.int64), weights)


def true_shares(samples: Path | None) -> dict[str, float]:
    """Return each class's share of all labelled users. A sample has more of the rare classes."""
    file = file_of(samples, "probed")
    return json.loads(file.with_name(_SHARES).read_bytes()) if file else {}


def draw_samples(db: sql.Database, tables: Tables, size: int, out: Path) -> None:
    """Write samples of about `size` users to `out`. `db` must have the tables of `define_users`."""
    if tables.outcomes or (tables.labels and not info_of(tables.labels).dated):
        _draw_labelled(db, tables, size, out)
    if tables.humans:
        humans = f"active SEMI JOIN {sql.table(tables.humans)} USING (id)"
        others = f"everyone ANTI JOIN (FROM {humans}) USING (id)"
        taken = min(sql.count(db, humans), max(size // 2, size - sql.count(db, others)))
        both = (_sampled(db, humans, taken), _sampled(db, others, size - taken))
        sql.write_parquet(db, f"{' UNION ALL '.join(both)} ORDER BY id", out / "judged.parquet")
    else:
        query = f"FROM {_sampled(db, 'everyone', size)} ORDER BY id"
        sql.write_parquet(db, query, out / "judged.parquet")
    if tables.known_bots:
        bots = f"active SEMI JOIN {sql.table(tables.known_bots)} USING (id)"
        query = f"FROM {_sampled(db, bots, size // 5)} ORDER BY id"
        sql.write_parquet(db, query, out / "caught.parquet")


def draw_dated(db: sql.Database, labels: Path, size: int, out: Path) -> None:
    """If dated labels have more than `size` rows, sample users who have about so many in all."""
    if info_of(labels).rows > size:
        query = f"""SELECT id FROM {sql.table(labels)} GROUP BY id
            QUALIFY sum(count(*)) OVER (ORDER BY hash(id), id) - count(*) < {size} ORDER BY id"""
        sql.write_parquet(db, query, out / "probed.parquet")
        (out / _SHARES).write_text("{}", encoding="utf-8")


def _sampled(db: sql.Database, rows: str, size: int) -> str:
    """Return SQL for a weighted sample. Ordering by hash makes it random but reproducible."""
    weight = max(1.0, sql.count(db, rows) / max(1, size))
    return f"(SELECT id, {weight}::DOUBLE AS weight FROM {rows} ORDER BY hash(id), id LIMIT {size})"


def _draw_labelled(db: sql.Database, tables: Tables, size: int, out: Path) -> None:
    """Draw one sample for all labels, with some users of each class in each fold."""
    labelled, stratified, shares = [], [], dict[str, float]()
    for table in filter(None, (tables.labels, tables.outcomes)):
        info = info_of(table)
        fold = "fold" if "fold" in db.sql(f"FROM {sql.table(table)}").columns else "0"
        for name, alias in zip(info.features, aliases(info.features), strict=True):
            rows = f"""(SELECT id, {alias} AS class, {fold} AS fold
                FROM everyone JOIN {sql.table(table)} USING (id) WHERE {alias} NOTNULL)"""
            labelled.append(rows)
            if (kind := info.label_kinds.get(name, "binary")) == "numeric":
                continue
            query = f"SELECT class, fold, count(*) FROM {rows} GROUP BY ALL ORDER BY ALL"
            strata = db.execute(f"{query} LIMIT {_MOST_STRATA}").fetchall()
            total = sum(count for *_, count in strata)
            n = 1 if len(strata) == _MOST_STRATA else _USERS_PER_STRATUM
            stratified.append(f"""(SELECT unnest(ids) FROM (SELECT min_by(id, hash(id), {n}) AS ids
                FROM {rows} GROUP BY class, fold ORDER BY class, fold LIMIT {_MOST_STRATA}))""")
            for class_, _, count in strata:
                if kind == "multiclass" or class_ == 1:
                    output = f"{name}={class_}" if kind == "multiclass" else name
                    shares[output] = shares.get(output, 0) + count / total
    # Labels share some of their users, so take the most of each that keeps the union within `size`.
    for each in np.geomspace(size, size // len(labelled), 4).astype(int):
        parts = " UNION ".join(f"(SELECT id FROM {_sampled(db, rows, each)})" for rows in labelled)
        db.execute(f"CREATE OR REPLACE TABLE probed AS {parts}")
        if sql.count(db, "probed") <= size:
            break
    query = " UNION ".join(["FROM probed", *stratified])
    sql.write_parquet(db, f"FROM ({query}) ORDER BY id", out / "probed.parquet")
    (out / _SHARES).write_text(json.dumps(shares), encoding="utf-8")
