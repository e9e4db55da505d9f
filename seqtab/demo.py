"""Writes the projects on simulated data that `seqtab demo` runs."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from seqtab.ads import simulated
from seqtab.data.tables import SIMULATED

_SEQUENCES = """\
# These sequences are constant, periodic or arithmetic. Results on them say nothing about real ones.
flow: bertis
synthetic: {count: 3000, periodic_fraction: 0.3}
models: [bertis]
cases: {test: 150, ranking: 150}
train: {size: tiny, steps: 50}
"""


def write_ads_project(folder: Path, users: int = 2400, seed: int = 0) -> Path:
    """Write the tables and a project file that reads them, and return the project's path."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in simulated.generate(users, seed)._asdict().items():
        table = pl.DataFrame(columns)
        table.write_parquet(folder / f"{name}.parquet", metadata={SIMULATED: "true"})
    project = folder / "project.yaml"
    project.write_text(simulated.PROJECT, encoding="utf-8")
    return project


def write_bertis_project(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    project = folder / "project.yaml"
    project.write_text(_SEQUENCES, encoding="utf-8")
    return project


PROJECTS: dict[str, Callable[[Path], Path]] = {
    "ads": write_ads_project,
    "bertis": write_bertis_project,
}
