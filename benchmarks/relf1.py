"""RelBench's task driver-dnf, from three event tables and a lookup, beside LightGBM.

The published figures see a database that is frozen on 2010-01-01, and are scored on the labels of
the following years. So the project has that `as_of`, and the test rows are scored with the events
before it alone. `--split val` freezes it on 2005-01-01 instead, and leaves the test labels alone.
"""

import argparse
import warnings
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import sets

import seqtab
from seqtab.data.prepare.labels import read_labels
from seqtab.data.prepare.samples import sample_of
from seqtab.evaluate.baselines.inputs import model_inputs
from seqtab.evaluate.baselines.trees import fit_trees
from seqtab.evaluate.folds import auc_of
from seqtab.evaluate.intervals import estimate

FROZEN = {"val": datetime(2005, 1, 1), "test": datetime(2010, 1, 1)}
MORE = "qualifying", "standings"


def project_for(data: Path, as_of: datetime, seed: int) -> dict[str, Any]:
    def table(name: str, categorical: str, numeric: str = "") -> dict[str, Any]:
        features = dict.fromkeys(categorical.split(), "categorical")
        features |= dict.fromkeys(numeric.split(), "numeric")
        return {"path": str(data / f"{name}.parquet"), "features": features}

    lookups = {"lookups": [table("constructors", "nationality") | {"key": "constructorId"}]}
    numbers = "round grid positionOrder points laps milliseconds rank"
    results = table("results", "constructorId circuitId status", numbers)
    drivers = table("drivers", "nationality")
    drivers["features"]["born"] = "datetime"
    return {
        "flow": "ads",
        "events": results | lookups | {"user": "driverId"},
        "more_events": {
            "qualifying": table("qualifying", "constructorId circuitId", "position") | lookups,
            "standings": table("standings", "", "round points position wins"),
        },
        "users": drivers,
        "labels": {"path": str(data / "labels.parquet"), "time": "date"},
        "as_of": as_of.isoformat(),
        "train": {"seed": seed},
    }


def measure(data: Path, work: Path, split: str, seed: int) -> None:
    frozen, name = FROZEN[split], f"relf1-{split}-{seed}"
    project = sets.saved(project_for(data, frozen, seed), work / f"{name}.yaml")
    model = seqtab.load(sets.seqtab("run", project, work / name) / "seqtab" / "model")
    with sets.pipeline_of(project) as pipeline:
        arrays, tables, _ = pipeline._labelled()
        ids, order, _ = sample_of(arrays.folder)
        (label,) = read_labels(ids, tables["labels"].folder, None).values()
        x = model_inputs(arrays.folder, order).joined()
        trees = fit_trees(x[label.rows], label.targets[:, 0])
    rows = pl.read_parquet(data / "labels.parquet").filter(split=split)
    for title, end, moment in (
        ("frozen, and scored on that day", frozen, pl.lit(frozen)),
        ("frozen, and scored on each row's date", frozen, pl.col("date")),
        ("up to each row's date", datetime.max, pl.col("date")),
    ):
        events = {
            name: pl.read_parquet(data / f"{name}.parquet").filter(pl.col("time") < end)
            for name in ("results", *MORE)
        }
        at = rows.select("driverId", as_of=moment)
        given = events.pop("results"), data / "drivers.parquet", None, at
        with model._applied(*given, more=events) as applied:
            scores = applied.score_columns()
            rival = trees(model_inputs(applied.folder, np.arange(len(at))).joined())
        found = scores["predicted_label"], scores["probe_label"], rival
        aucs = (estimate(auc_of(np.asarray(each), rows["label"].to_numpy())) for each in found)
        sets.row(split, title, seed, *(auc.shown(".4f") for auc in aucs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with results.parquet")
    parser.add_argument("--split", choices=FROZEN, default="test")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--work", type=Path, default=Path("runs/benchmark"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", seqtab.InputWarning)  # of the frozen log, which is meant
    sets.row("Split", "Events", "Seed", "Prediction, AUC", "Probe", "LightGBM")
    for seed in options.seeds:
        measure(options.data.absolute(), options.work, options.split, seed)


if __name__ == "__main__":
    main()
