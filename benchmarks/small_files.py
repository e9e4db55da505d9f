"""Times the reading of 2,000 small files against that of the same rows in one file.

It times the header check and the ingest stage, which are the steps that depend on the number of
files. The layouts take turns, and the medians are shown. It takes about a minute.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from seqtab.data.prepare.ingest import check_headers
from seqtab.data.prepare.sources import sources_of
from seqtab.data.read.files import file_warnings
from seqtab.data.tables import info_of
from seqtab.pipeline.ads_stages import ingest
from seqtab.pipeline.runner import Runner
from seqtab.schemas.project.ads import AdsProject

FEATURES = {"page": "categorical", "price": "numeric", "shard": "categorical"}


def events_of(files: int, rows: int) -> pl.DataFrame:
    rng, count = np.random.default_rng(0), files * rows
    start = datetime(2024, 3, 1)
    return pl.DataFrame(
        {
            "user_id": rng.integers(count // 20, size=count),
            "time": [start + timedelta(seconds=20 * n) for n in range(count)],
            "page": rng.choice(["home", "search", "detail", "basket"], count),
            "price": rng.gamma(2, 20, count).round(2),
            "shard": np.arange(count) // rows,
        }
    )


def write_layouts(events: pl.DataFrame, folder: Path, parquet: bool) -> dict[str, Path]:
    names = ["one CSV file", "CSV files", "CSV files in Hive partitions"]
    names += ["one Parquet file", "Parquet files"] * parquet
    places = {name: folder / name for name in names}
    for place in places.values():
        place.mkdir()
    events.write_csv(places["one CSV file"] / "all.csv")
    if parquet:
        events.write_parquet(places["one Parquet file"] / "all.parquet")
    for (shard,), rows in events.group_by("shard"):
        rows.write_csv(places["CSV files"] / f"{shard:05}.csv")
        (partition := places["CSV files in Hive partitions"] / f"shard={shard}").mkdir()
        rows.drop("shard").write_csv(partition / "part-0.csv")
        if parquet:
            rows.write_parquet(places["Parquet files"] / f"{shard:05}.parquet")
    return places


def read(location: Path, rows: int) -> None:
    settings = {"flow": "ads", "events": {"path": location, "features": FEATURES}}
    sources = sources_of(AdsProject.model_validate(settings))
    with tempfile.TemporaryDirectory() as folder:
        check_headers(sources.values())
        table = ingest(Runner(Path(folder)), "events", sources["events"]).folder
        assert info_of(table).rows == rows and not file_warnings({"events": location})


def seconds(work: Callable[..., None], *arguments: object) -> tuple[float, float]:
    """Return the seconds on the clock, and those of the CPU."""
    wall, cpu = time.perf_counter(), time.process_time()
    work(*arguments)
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=50, help="in each file")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--parquet", action="store_true", help="time Parquet files too")
    options = parser.parse_args()
    events = events_of(options.files, options.rows)
    with tempfile.TemporaryDirectory() as folder:
        places = write_layouts(events, Path(folder), options.parquet)
        read(places["one CSV file"], len(events))  # imports what is needed
        rounds = [
            {name: seconds(read, place, len(events)) for name, place in places.items()}
            for _ in range(options.rounds)
        ]
    print(f"{len(events):,} rows, {options.files:,} files\n")
    print("| Layout | Seconds | CPU seconds | Times one file | Of CPU |\n|---|---|---|---|---|")
    for name in places:
        wall, cpu = (median(each[name][i] for each in rounds) for i in (0, 1))
        if name.startswith("one"):
            base = wall, cpu
        print(f"| {name} | {wall:.2f} | {cpu:.2f} | {wall / base[0]:.1f} | {cpu / base[1]:.1f} |")


if __name__ == "__main__":
    main()
