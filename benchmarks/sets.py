"""What the benchmarks on real event logs share.

DATA has a folder for each set, with events.parquet, labels.parquet, meta.json and maybe
users.parquet. Every training is a plain `seqtab` command, so a second call resumes from the cache.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from seqtab.data.tables import Tables
from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.ads_stages import folders_of
from seqtab.pipeline.runner import Runner
from seqtab.project.loading import load_project

FPR = 0.05


def parser_for(doc: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc.splitlines()[0], epilog=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", help="default: every folder that suits")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmark"))
    return parser


def chosen_sets(options: argparse.Namespace, task: str | None = None) -> list[Path]:
    options.work.mkdir(parents=True, exist_ok=True)
    data = options.data.absolute()
    names = options.sets or sorted(file.parent.name for file in data.glob("*/events.parquet"))
    return [data / name for name in names if task in (None, meta_of(data / name)["task"])]


def meta_of(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "meta.json").read_text())


def project_for(folder: Path) -> dict[str, Any]:
    meta = meta_of(folder)
    features = {name: kind.replace("id", "categorical") for name, kind in meta["kinds"].items()}
    labels = [n for n in pq.read_schema(folder / "labels.parquet").names if n.startswith("label")]
    project: dict[str, Any] = {
        "flow": "ads",
        "events": {"path": str(folder / "events.parquet"), "features": features},
        "as_of": meta["cutoff"],
        "labels": {"path": str(folder / "labels.parquet"), "columns": labels, "fold": "fold"},
    }
    if (users := folder / "users.parquet").exists():
        kinds = {
            field.name: "numeric" if pa.types.is_floating(field.type) else "categorical"
            for field in pq.read_schema(users)
            if field.name != "user_id"
        }
        project["users"] = {"path": str(users), "features": kinds}
    if meta["task"] == "bot":
        project["bots"] = {
            "humans": {"label": "label", "value": 0},
            "known_bots": {"label": "label", "value": 1},
            "fpr": FPR,
            "unit": "users",
            "representative": True,
        }
    return project


def saved(project: dict[str, Any], file: Path) -> Path:
    file.write_text(yaml.safe_dump(project, sort_keys=False))
    return file


def seqtab(command: str, project: Path, out: Path, *arguments: str) -> Path:
    line = [Path(sys.executable).parent / "seqtab", command, project, "--out", out, *arguments]
    began = time.monotonic()
    subprocess.run(line, check=True, stdout=sys.stderr)
    print(f"{out.name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    return out


def metrics_in(out: Path) -> dict[str, Any]:
    return json.loads((out / "metrics.json").read_text())


@contextmanager
def pipeline_of(project: Path, *overrides: str) -> Iterator[AdsPipeline]:
    """The project's stages, to be run in this process and kept in a temporary folder."""
    with tempfile.TemporaryDirectory() as name:
        yield AdsPipeline(Runner(Path(name)), load_project(project, overrides))


@contextmanager
def encoded(project: Path, *overrides: str) -> Iterator[tuple[Path, Tables]]:
    """The arrays' folder and the tables, as a run would make them."""
    with pipeline_of(project, *overrides) as pipeline:
        yield pipeline.encode().folder, folders_of(pipeline.ingest())


def row(*cells: object) -> None:
    shown = (f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(shown), "|", flush=True)
