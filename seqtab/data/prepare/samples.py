"""The users that probes and bot rules are fitted on, where all would not fit in memory."""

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

Purpose = Literal["probed", "judged", "caught"]
_SHARES = "probed.json"
_OF_EACH_CLASS, _MOST_GROUPS = 50, 2000  # in each fold; a group is a class in a fold


class Sample(NamedTuple):
    ids: pl.DataFrame
    rows: Ints  # in the arrays, sorted
    weights: np.ndarray  # how many users each stands for


def file_of(samples: Path | None, purpose: Purpose) -> Path | None:
    """None where every user is taken."""
    return file if samples and (file := samples / f"{purpose}.parquet").exists() else None


def sample_of(arrays: Path, samples: Path | None = None, purpose: Purpose = "probed") -> Sample:
    numbered = text_ids(arrays).with_row_index("row")
    drawn = read(file) if (file := file_of(samples, purpose)) else None
    if drawn is not None:
        numbered = numbered.filter(pl.col("id").is_in(drawn["id"].implode()))
    found = numbered.collect(engine="streaming")
    weighed = drawn is not None and "weight" in drawn
    weights = drawn["weight"].to_numpy() if drawn is not None and weighed else np.ones(len(found))
    return Sample(found.select("id"), found["row"].to_numpy().astype(np.int64), weights)


def true_shares(samples: Path | None) -> dict[str, float]:
    """Of each class among all who have its label. A sample holds more of the rare ones."""
    return (
        json.loads((samples / _SHARES).read_bytes())
        if samples and file_of(samples, "probed")
        else {}
    )


def draw_samples(db: sql.Database, tables: Tables, size: int, out: Path) -> None:
    """`db` has the tables of `define_users`. Hashes of ids stand in for chance."""
    if tables.labels or tables.outcomes:
        _draw_labelled(db, tables, size, out)
    if tables.humans:
        humans = f"active SEMI JOIN {sql.table(tables.humans)} USING (id)"
        others = f"everyone ANTI JOIN (FROM {humans}) USING (id)"
        taken = min(sql.count(db, humans), max(size // 2, size - sql.count(db, others)))
        both = (_some(db, humans, taken), _some(db, others, size - taken))
        sql.write_parquet(db, f"{' UNION ALL '.join(both)} ORDER BY id", out / "judged.parquet")
    if tables.known_bots:
        bots = f"active SEMI JOIN {sql.table(tables.known_bots)} USING (id)"
        sql.write_parquet(
            db, f"FROM {_some(db, bots, size // 5)} ORDER BY id", out / "caught.parquet"
        )


def _some(db: sql.Database, rows: str, size: int) -> str:
    weight = max(1.0, sql.count(db, rows) / max(1, size))
    return f"(SELECT id, {weight}::DOUBLE AS weight FROM {rows} ORDER BY hash(id), id LIMIT {size})"


def _draw_labelled(db: sql.Database, tables: Tables, size: int, out: Path) -> None:
    """The same users for every label where they have it, and some of each class in each fold."""
    labelled, rare, shares = [], [], dict[str, float]()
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
            groups = db.execute(f"{query} LIMIT {_MOST_GROUPS}").fetchall()
            total, some = (
                sum(count for *_, count in groups),
                1 if len(groups) == _MOST_GROUPS else _OF_EACH_CLASS,
            )
            rare.append(f"""(SELECT unnest(ids) FROM (SELECT min_by(id, hash(id), {some}) AS ids
                FROM {rows} GROUP BY class, fold ORDER BY class, fold LIMIT {_MOST_GROUPS}))""")
            for class_, _, count in groups:
                if kind == "multiclass" or class_ == 1:
                    output = f"{name}={class_}" if kind == "multiclass" else name
                    shares[output] = shares.get(output, 0) + count / total
    for each in np.geomspace(size, size // len(labelled), 4).astype(int):
        parts = " UNION ".join(f"(SELECT id FROM {_some(db, rows, each)})" for rows in labelled)
        db.execute(f"CREATE OR REPLACE TABLE probed AS {parts}")
        if sql.count(db, "probed") <= size:
            break
    query = " UNION ".join(["FROM probed", *rare])
    sql.write_parquet(db, f"FROM ({query}) ORDER BY id", out / "probed.parquet")
    (out / _SHARES).write_text(json.dumps(shares), encoding="utf-8")
