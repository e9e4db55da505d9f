"""The flow that prunes the cache, so that pruning can be scheduled."""

from pathlib import Path

from prefect import flow, get_run_logger

from seqtab.project.validation import validate_settings
from seqtab.schemas.project.settings import Pruning
from seqtab.tasks.cache.locations import store_in
from seqtab.tasks.cache.pruning import prune_store


@flow(name="seqtab")
def prune(project: str, older_than: str | None = None, max_size: str | None = None) -> None:
    """Remove old entries from the cache of `project`, as `seqtab cache prune` does."""
    rule = validate_settings(
        Pruning, {"older_than": older_than, "max_size": max_size}, "the parameters"
    )
    get_run_logger().info("%s", prune_store(store_in(Path(project).parent), rule))
