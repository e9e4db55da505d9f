"""The default recipe against boosted trees and the untrained encoder, on real event logs.

    python benchmarks/embeddings.py DATA [--sets tafeng vews] [--seeds 3] [--work DIR]

DATA has a folder for each set, with events.parquet, labels.parquet, meta.json and maybe
users.parquet. Every run is a plain `seqtab run`, so a second call resumes from the cache.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean
from typing import Any

import pyarrow.parquet as pq
import yaml

ROWS = ["trees on aggregates", "seqtab, untrained", "seqtab"]


def project_for(folder: Path) -> dict[str, Any]:
    meta = json.loads((folder / "meta.json").read_text())
    features = {name: kind.replace("id", "categorical") for name, kind in meta["kinds"].items()}
    labels = [n for n in pq.read_schema(folder / "labels.parquet").names if n.startswith("label")]
    project: dict[str, Any] = {
        "flow": "ads",
        "events": {"path": str(folder / "events.parquet"), "features": features},
        "as_of": meta["cutoff"],
        "labels": {"path": str(folder / "labels.parquet"), "columns": labels, "fold": "fold"},
    }
    if (users := folder / "users.parquet").exists():
        names = [name for name in pq.read_schema(users).names if name != "user_id"]
        project["users"] = {"path": str(users), "features": dict.fromkeys(names, "categorical")}
    if meta["task"] == "bot":
        project["bots"] = {
            "humans": {"label": "label", "value": 0},
            "known_bots": {"label": "label", "value": 1},
            "fpr": 0.05,
            "unit": "users",
        }
    return project


def run(folder: Path, seed: int, work: Path) -> dict[str, Any]:
    project, out = work / f"{folder.name}.yaml", work / f"{folder.name}-{seed}"
    project.write_text(yaml.safe_dump(project_for(folder), sort_keys=False))
    command = [Path(sys.executable).parent / "seqtab", "run", project, "--out", out]
    began = time.monotonic()
    subprocess.run([*command, f"--set=train.seed={seed}"], check=True, stdout=sys.stderr)
    print(f"{folder.name}, seed {seed}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    return json.loads((out / "metrics.json").read_text())


def print_tables(results: dict[str, list[dict[str, Any]]]) -> None:
    def row(*cells: object) -> None:
        print("|", " | ".join(f"{c:.4f}" if isinstance(c, float) else str(c) for c in cells), "|")

    row("Set, label", *ROWS, "200 labels: trees", "200 labels: seqtab")
    gains = []
    for name, runs in results.items():
        for label in runs[0]["labels"]:
            own = [[run["labels"][label]["rows"][who] for run in runs] for who in ROWS]
            scores = [mean(each["score"]["value"] for each in seeds) for seeds in own]
            few = [mean(each["few_labels"]["200"]["value"] for each in seeds) for seeds in own[::2]]
            gains.append(scores[-1] - scores[0])
            row(f"{name}, {label}", *scores, *few)
    print(f"\nMean of seqtab minus the trees: {mean(gains):+.4f}\n")
    row("Set", "Method", "Recall", "Measured FPR")
    for name, runs in results.items():
        bots = [run["models"]["seqtab"]["bots"] for run in runs]
        for method in bots[0]["methods"] if bots[0] else ():
            flags = [each["methods"][method] for each in bots]
            recall = mean(each["recall"]["absolute"]["value"] for each in flags)
            row(name, method, recall, mean(each["fpr"]["value"] for each in flags))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", help="default: every folder with events")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--work", type=Path, default=Path("runs/benchmark"))
    options = parser.parse_args()
    data = options.data.absolute()
    sets = options.sets or sorted(file.parent.name for file in data.glob("*/events.parquet"))
    options.work.mkdir(parents=True, exist_ok=True)
    seeds = range(options.seeds)
    print_tables({name: [run(data / name, seed, options.work) for seed in seeds] for name in sets})


if __name__ == "__main__":
    main()
