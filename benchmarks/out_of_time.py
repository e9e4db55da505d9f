"""Pretrain and fit four weeks before each set's cutoff, then score at the cutoff, all frozen."""

import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import sets

import seqtab
from seqtab.ads.features.horizons import horizons_of
from seqtab.data import sql
from seqtab.data.encode.arrays import Arrays
from seqtab.data.encode.stage import encode
from seqtab.data.model_folder import SavedModel
from seqtab.data.prepare.labels import read_labels
from seqtab.data.prepare.samples import sample_of
from seqtab.data.prepare.sources import sources_of
from seqtab.evaluate.baselines.inputs import model_inputs
from seqtab.evaluate.baselines.trees import fit_trees
from seqtab.evaluate.folds import auc_of
from seqtab.evaluate.intervals import difference
from seqtab.pipeline.ads_stages import folders_of, ingest_all
from seqtab.pipeline.runner import Runner
from seqtab.project.loading import load_project

EARLIER = 28  # days


def earlier_labels(folder: Path, then: datetime) -> dict[str, Any]:
    """The set's labels as conditions on the log, each with the horizon that matches its rate."""
    events, given = (pl.read_parquet(folder / f"{name}.parquet") for name in ("events", "labels"))
    days = (pl.col("time").cast(pl.Datetime) - then).dt.total_days(fractional=True)
    known, derived = events.filter(days < 0)["user_id"].unique().implode(), {}
    for name, target in {"label": None, **sets.meta_of(folder)["targets"]}.items():
        chosen = events.filter(pl.col("user_id").is_in(known), days >= 0)
        chosen = chosen.filter(pl.col(target[0]) == target[1]) if target else chosen
        rates = {n: chosen.filter(days < n)["user_id"].n_unique() / len(known[0]) for n in (7, 28)}
        within = min(rates, key=lambda n: abs(rates[n] - given[name].mean()))
        where = f"{sql.name(target[0])} = {sql.text(target[1])}" if target else "true"
        derived[name] = {"where": where, "within": f"{within}d"}
    return {"derived": derived}


def compare(folder: Path, work: Path) -> None:
    settings, stem = sets.project_for(folder), work.absolute() / folder.name
    then = datetime.fromisoformat(settings["as_of"]) - timedelta(days=EARLIER)
    labels = earlier_labels(folder, then)
    earlier = sets.saved(
        settings | {"as_of": str(then), "labels": labels}, Path(f"{stem}-then.yaml")
    )
    model = sets.seqtab("run", earlier, Path(f"{stem}-then"), "--stage=bundle") / "seqtab/model"
    tables = [settings[name]["path"] for name in ("events", "users") if name in settings]
    scores = seqtab.load(model).score(*tables, as_of=settings["as_of"])

    with sets.encoded(earlier) as (arrays, old), tempfile.TemporaryDirectory() as name:
        now, project = Path(name), load_project(sets.saved(settings, Path(f"{stem}.yaml")))
        new = folders_of(ingest_all(Runner(now), sources_of(project)))
        encode(new.events, new.users, now, saved=SavedModel.open(model))
        horizons = horizons_of(Arrays.open(arrays))
        before, after = (
            model_inputs(each, sample_of(each).rows, horizons).joined() for each in (arrays, now)
        )
        tests = read_labels(sample_of(now).ids, new.labels, None)
        for label, own in read_labels(sample_of(arrays).ids, None, old.outcomes).items():
            rows, y = tests[label].rows, tests[label].targets[:, 0]
            trees = auc_of(fit_trees(before[own.rows], own.targets[:, 0])(after[rows]), y)
            ours = auc_of(np.array(scores[f"probe_{label}"])[rows], y)
            title = f"{folder.name}, {label} ({labels['derived'][label]['within']})"
            sets.row(title, ours.value, trees.value, difference(ours, trees).shown())


def main() -> None:
    options = sets.parser_for(__doc__).parse_args()
    sets.row("Set, label", "seqtab", "LightGBM", "Difference")
    for folder in sets.chosen_sets(options, "purchase"):
        compare(folder, options.work)


if __name__ == "__main__":
    main()
