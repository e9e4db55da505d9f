"""Questions about the future, answered from the log before each set's cutoff.

`forward` tests them on the set's labels. `spend` asks for each user's spend four weeks earlier, so
that the log has the answer, beside LightGBM with a Tweedie loss. `cost` times a run with three
questions and one back-test against a run with none.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import polars as pl
import psutil
import sets
from scipy.stats import spearmanr
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score

from seqtab.data import sql
from seqtab.data.ids import original_ids
from seqtab.predict.context import EncodedLog
from seqtab.predict.fitting import split_by_user
from seqtab.predict.questions.training_sets import TrainingSet, training_sets

# What the sets' own descriptions say: the horizons of `label` and of the other labels, and the
# column with an event's value.
HORIZONS = {"tafeng": ("28d", "28d"), "completejourney": ("7d", "31d")}
VALUES = {"tafeng": "sales_price", "completejourney": "sales_value"}
# Globo's log is too short to back-test its label, whose horizon is a week.
GLOBO = {
    "returns": {"ask": "any", "within": "2d"},
    "sessions": {"ask": "count", "where": "session_first = 1", "within": "2d"},
    "leaves": {"ask": "none", "within": "1d", "among": {"within": "3d"}},
}
SHAPES = ({"num_leaves": 15}, {"num_leaves": 4}, {"num_leaves": 31, "extra_trees": True})


def unlabelled(folder: Path) -> dict[str, Any]:
    return {key: value for key, value in sets.project_for(folder).items() if key != "labels"}


def labels_as_questions(folder: Path) -> dict[str, Any]:
    general, others = HORIZONS[folder.name]
    return {"label": {"ask": "any", "within": general}} | {
        name: {"ask": "any", "where": f"{sql.name(column)} = {sql.text(value)}", "within": others}
        for name, (column, value) in sets.meta_of(folder)["targets"].items()
    }


def forward(folder: Path, work: Path) -> None:
    settings = unlabelled(folder) | {"questions": labels_as_questions(folder)}
    stem = work / f"{folder.name}-forward"
    out = sets.seqtab("run", sets.saved(settings, stem.with_suffix(".yaml")), stem)
    predicted = pl.read_parquet(out / "seqtab/predictions.parquet")
    table = pl.read_parquet(folder / "labels.parquet").join(predicted, "user_id")
    sets.row("Set, label", "Forward AUC", "Predicted", "Came true", "Back-test", "Trees", "Rule")
    for name, result in sets.metrics_in(out)["questions"].items():
        y, ours, (test,) = table[name], table[f"predicted_{name}"], result["backtests"]
        aucs = (test[who]["score"]["value"] for who in ("blend", "trees", "rule"))
        sets.row(f"{folder.name}, {name}", roc_auc_score(y, ours), ours.mean(), y.mean(), *aucs)


def tweedie_trees(data: TrainingSet) -> tuple[lightgbm.Booster, float]:
    """Choose the trees' shape and number on held-out users, and fit them again on all rows."""
    scale, held_out = data.y.mean(), split_by_user(data.rows.users, 5) == 0
    settings = {"objective": "tweedie", "learning_rate": 0.05, "feature_fraction": 0.3}
    settings |= {"bagging_fraction": 0.8, "bagging_freq": 1, "lambda_l2": 5, "max_bin": 63}
    settings |= {"min_data_in_leaf": max(20, len(data.y) // 500), "seed": 0, "verbosity": -1}
    table = lightgbm.Dataset(data.examples.table, data.y / scale, params=settings)
    training, validation = (table.subset(np.flatnonzero(part)) for part in (~held_out, held_out))
    tried = []
    for shape in SHAPES:
        stopping = [lightgbm.early_stopping(40, verbose=False)]
        trees = lightgbm.train(settings | shape, training, 2000, [validation], callbacks=stopping)
        tried.append((trees.best_score["valid_0"]["tweedie"], trees.best_iteration, shape))
    _, rounds, shape = min(tried, key=lambda each: each[0])
    return lightgbm.train(settings | shape, table, rounds), scale


def spend(folder: Path, work: Path, weeks: int) -> None:
    settings, column = unlabelled(folder), VALUES[folder.name]
    then = datetime.fromisoformat(settings["as_of"]) - timedelta(weeks=weeks)
    settings |= {
        "as_of": str(then),
        "questions": {"spend": {"ask": "sum", "of": column, "within": "28d"}},
    }
    with sets.pipeline_of(sets.saved(settings, work / f"{folder.name}-spend.yaml")) as pipeline:
        table = pl.read_parquet(pipeline.predict("seqtab").folder / "predictions.parquet")
        folders = [
            each.folder
            for each in (pipeline.encode(), pipeline.pretrain("seqtab"), pipeline.questions())
        ]
        ((_, data),), log = training_sets(*folders), EncodedLog.open(*folders)
        trees, scale = tweedie_trees(data)
        assert table["user_id"].to_list() == original_ids(folders[0]).to_pylist()
        theirs = [
            scale * trees.predict(data.reader.read(described, np.arange(len(some)), None)[0].table)
            for some, described in log.in_chunks(log.arrays.final_rows(np.arange(len(table))))
        ]
    events = pl.read_parquet(folder / "events.parquet")
    later = events.filter(pl.col("time").is_between(then, then + timedelta(28), "left"))
    table = table.with_columns(trees=np.concatenate(theirs)).drop_nulls("predicted_spend")
    table = table.join(later.group_by("user_id").agg(pl.sum(column)), "user_id", "left")
    y = table[column].fill_null(0).to_numpy()
    sets.row("Set, date", "Model", "Deviance", "Rank correlation", "Predicted", "Came true")
    for who, key in (("seqtab", "predicted_spend"), ("LightGBM", "trees")):
        figures = mean_tweedie_deviance(y, table[key], power=1.5), spearmanr(table[key], y)[0]
        sets.row(f"{folder.name}, {then:%F}", who, *figures, table[key].mean(), y.mean())


def measured(project: Path) -> tuple[float, float]:
    """Run with an empty store. Return the seconds, and the peak GB of all its processes."""
    began, peak = time.monotonic(), 0
    with tempfile.TemporaryDirectory() as work:
        line = [Path(sys.executable).parent / "seqtab", "run", project, f"--out={work}/out"]
        run = psutil.Popen(line, stdout=sys.stderr, env=os.environ | {"SEQTAB_STORE": work})
        while run.poll() is None:
            with suppress(psutil.Error):
                every = (run, *run.children(recursive=True))
                peak = max(peak, sum(each.memory_info().rss for each in every))
            time.sleep(0.2)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, line)
    return time.monotonic() - began, peak / 1e9


def cost(folder: Path, work: Path) -> None:
    asked = GLOBO if folder.name == "globo" else dict(list(labels_as_questions(folder).items())[:3])
    (alone, _), (seconds, peak) = (
        measured(sets.saved(unlabelled(folder) | {"questions": each}, work / "cost.yaml"))
        for each in ({}, asked)
    )
    sets.row("Set", "Seconds without", "With three questions", "Ratio", "Peak GB")
    sets.row(folder.name, round(alone), round(seconds), f"{seconds / alone:.2f}", f"{peak:.1f}")


def main() -> None:
    parser = sets.parser_for(__doc__)
    parser.add_argument("--parts", nargs="+", default=["forward", "spend", "cost"])
    parser.add_argument("--weeks", type=int, default=4, help="how much earlier `spend` asks")
    options = parser.parse_args()
    for folder in sets.chosen_sets(options):
        work, shop = options.work.absolute(), folder.name in HORIZONS
        if shop and "forward" in options.parts:
            forward(folder, work)
        if shop and "spend" in options.parts:
            spend(folder, work, options.weeks)
        if (shop or folder.name == "globo") and "cost" in options.parts:
            cost(folder, work)


if __name__ == "__main__":
    main()
