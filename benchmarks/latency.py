"""What lies around training, each against the least that it could cost, taking turns."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median

import generated
import polars as pl
import sets
import torch

import seqtab
from seqtab.ads.batches import TokenBatcher
from seqtab.ads.views import whole_view
from seqtab.data import sql
from seqtab.demo import write_ads_project
from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.runner import Runner
from seqtab.project.loading import load_project
from seqtab.tasks.launch.server import local_server
from seqtab.train.ranks import Ranks


def ratio(
    title: str, ours: Callable[[], object], least: Callable[[], object], rounds: int
) -> float:
    def seconds(work: Callable[[], object]) -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    taken = [(seconds(ours), seconds(least)) for _ in range(rounds)]
    first, second = map(median, zip(*taken, strict=True))
    sets.row(title, first, second, round(first / second, 2))
    return round(first / second, 2)


def one_user(project: Path) -> float:
    """The paper's model, on frames of a user with 28 events."""
    paper = (
        "models=[sequence-tab-mlm]",
        "train={size: paper, steps: 1, batch: 8}",
        "labels=null",
        "bots=null",
    )
    out = sets.seqtab(
        "run", project, project.parent / "paper", "--stage=bundle", *(f"--set={s}" for s in paper)
    )
    model = seqtab.load(out / "sequence-tab-mlm/model")
    events, users = (
        pl.read_parquet(project.with_name(f"{n}.parquet")) for n in ("events", "users")
    )
    user = events.group_by("user_id").len().filter(len=28)["user_id"].min()
    frames = events.filter(user_id=user), users.filter(user_id=user)
    with (
        model._applied(*frames, None) as applied,
        torch.no_grad(),
        warnings.catch_warnings(action="ignore"),
    ):
        recipe = applied.loaded.saved.description.recipe
        view = whole_view(applied.arrays, recipe, applied.arrays.typical_users)
        inputs = TokenBatcher(applied.arrays, recipe, Ranks()).inputs(view)
        return ratio(
            "One user",
            lambda: model.embed(*frames),
            lambda: model._loaded.network.embed(inputs),
            300,
        )


def cached_run(project: Path) -> float:
    given = ("--set=models=[seqtab]", "--set=train.steps=4")
    commands = (
        [Path(sys.executable).parent / "seqtab", "run", project, *given],
        [sys.executable, "-c", "import prefect"],
    )
    run, least = (lambda c=c: subprocess.run(c, check=True, capture_output=True) for c in commands)
    run()
    return ratio("A cached run", run, least, 7)


def ingest_to_encode(project: Path, rounds: int) -> float:
    """The events alone, since DuckDB reads no more."""
    settings = load_project(project, ["users=null", "labels=null", "bots=null"])

    def ours() -> None:
        with tempfile.TemporaryDirectory(dir=project.parent) as name:
            AdsPipeline(Runner(Path(name)), settings).encode()

    def least() -> None:
        with tempfile.TemporaryDirectory(dir=project.parent) as name, sql.database() as db:
            query = f"FROM {sql.parquet(settings.events.path)} ORDER BY user_id, time"
            sql.write_parquet(db, query, Path(name, "sorted.parquet"))

    return ratio("Ingest to encode", ours, least, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, default=10, help="of events; 0 leaves them out")
    parser.add_argument("--rounds", type=int, default=3, help="of ingest to encode")
    parser.add_argument("--work", type=Path, default=Path("runs/scale"))
    options = parser.parse_args()
    sets.row("Work", "Seconds", "The least", "Ratio")
    with (
        tempfile.TemporaryDirectory() as name,
        local_server(Path(name, "log"), home=Path(name)) as url,
    ):
        os.environ["PREFECT_API_URL"] = url
        project = write_ads_project(Path(name, "demo"))
        result = {"cached_run": cached_run(project), "one_user": one_user(project)}
    if millions := options.millions:
        project = generated.write_project(options.work / f"{millions:g}", round(millions * 1e6))
        result["ingest_to_encode"] = ingest_to_encode(project, options.rounds)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
