"""What a data scientist would write without seqtab: Polars aggregates, and LightGBM on five folds.

It takes one data set's folder, and prints each label's AUC. `run_time.py` times it.
"""

import json
import sys
from datetime import datetime
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

TOP_VALUES, RECENT_DAYS = 50, (1, 7, 28)


def aggregates(folder: Path) -> pl.DataFrame:
    meta = json.loads((folder / "meta.json").read_text())
    events, time = pl.read_parquet(folder / "events.parquet").sort("time"), pl.col("time")
    now = pl.lit(datetime.fromisoformat(meta["cutoff"])) if meta["cutoff"] else time.max()
    age, gap = (now - time).dt.total_seconds() / 86_400, time.diff().dt.total_seconds()
    columns = [pl.len(), time.n_unique(), time.dt.date().n_unique(), age.min(), age.max()]
    columns += [gap.mean(), gap.median(), gap.std(), gap.min(), gap.max()]
    columns += [(age < days).sum() for days in RECENT_DAYS]
    for name, kind in meta["kinds"].items():
        column = pl.col(name)
        if kind == "numeric":
            known = column.cast(pl.Float64).drop_nulls()
            figures = "count", "sum", "mean", "std", "min", "max", "first", "last"
            columns += [getattr(known, figure)() for figure in figures]
        else:
            common = events[name].drop_nulls().value_counts(sort=True)[name][:TOP_VALUES]
            columns += [column.n_unique(), *((column == value).sum() for value in common)]
    table = events.group_by("user_id").agg(each.alias(f"x{i}") for i, each in enumerate(columns))
    if (file := folder / "users.parquet").exists():
        users = pl.read_parquet(file).with_columns(pl.exclude("user_id").rank("dense"))
        table = table.join(users, "user_id", "full", coalesce=True)
    return table


def main() -> None:
    folder = Path(sys.argv[1])
    labels = pl.read_parquet(folder / "labels.parquet")
    table = labels.select("user_id").join(
        aggregates(folder), "user_id", "left", maintain_order="left"
    )
    x, folds = table.drop("user_id").cast(pl.Float32).to_numpy(), labels["fold"].to_numpy()
    settings = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 15, "verbosity": -1}
    for name in labels.select("^label.*$").columns:
        y, scores = labels[name].to_numpy(), []
        for test in folds == np.unique(folds)[:, None]:
            model = lightgbm.train(settings, lightgbm.Dataset(x[~test], y[~test]), 150)
            scores.append(roc_auc_score(y[test], model.predict(x[test])))
        print(f"{folder.name}, {name}: {np.mean(scores):.4f}")


if __name__ == "__main__":
    main()
