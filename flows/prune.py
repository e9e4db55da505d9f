"""Pruning a store, for a schedule."""

from pathlib import Path

from prefect import flow, get_run_logger

from seqtab.project.loading import validated
from seqtab.schemas.project.settings import Pruning
from seqtab.tasks.cache import pruning as upkeep
from seqtab.tasks.cache.locations import store_in


@flow(name="seqtab")
def prune(project: str, older_than: str | None = None, max_size: str | None = None) -> None:
    """As `seqtab cache prune`, on the store of `project`."""
    rule = validated(Pruning, {"older_than": older_than, "max_size": max_size}, "the parameters")
    get_run_logger().info("%s", upkeep.prune(store_in(Path(project).parent), rule))
