"""Gives the default locations of the cache's store and of a run's results."""

import os
from pathlib import Path

DEMO_FOLDER = "seqtab-demo"


def store_in(folder: Path) -> Path:
    return Path(os.environ.get("SEQTAB_STORE") or folder / ".seqtab").absolute()


def default_out(project: Path) -> Path:
    return project.parent / "runs" / project.stem


def default_sweep_out(project: Path) -> Path:
    return project.parent / "runs" / f"{project.stem}-sweep"
