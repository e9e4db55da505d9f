"""Writes the projects on simulated data that `seqtab demo` runs."""

from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl

from seqtab.ads import simulated as clicks
from seqtab.data.replacing import replace_text, replacing
from seqtab.data.tables import SIMULATED
from seqtab.predict import simulated as shop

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
    tables = clicks.generate(users, seed)._asdict()
    return _write(folder, clicks.PROJECT, {name: pl.DataFrame(t) for name, t in tables.items()})


def write_shop_project(folder: Path, users: int = 1000, seed: int = 0) -> Path:
    return _write(folder, shop.PROJECT, shop.shop(users, seed))


def write_bertis_project(folder: Path) -> Path:
    return _write(folder, _SEQUENCES, {})


def _write(folder: Path, settings: str, tables: Mapping[str, pl.DataFrame]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        with replacing(folder / f"{name}.parquet") as draft:
            table.write_parquet(draft, metadata={SIMULATED: "true"})
    replace_text(project := folder / "project.yaml", settings)
    return project


PROJECTS: dict[str, Callable[[Path], Path]] = {
    "shop": write_shop_project,
    "ads": write_ads_project,
    "bertis": write_bertis_project,
}
