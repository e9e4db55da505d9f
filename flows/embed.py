"""The flow that embeds new files with a trained model, so that this can be scheduled."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger, task

from seqtab.tasks.stages.retries import RETRIED


@flow(name="seqtab")
def embed(
    model: str,
    events: str,
    out: str,
    users: str | None = None,
    as_of: str | None = None,
    scores: str | None = None,
    overrides: list[str] | None = None,
    at: str | None = None,
) -> None:
    """Do what `seqtab embed` does. In a path, `{date}` stands for the day of the run, in UTC."""
    today = datetime.now(UTC).date().isoformat()
    paths = {
        "model": model,
        "events": events,
        "users": users,
        "at": at,
        "out": out,
        "scores": scores,
    }
    dated = {name: Path(p.replace("{date}", today)) if p else None for name, p in paths.items()}
    _embed(as_of=as_of, overrides=overrides or [], **dated)


@task(name="embed", **RETRIED)
def _embed(**arguments: Any) -> None:
    from seqtab.inference.files import embed_files

    warnings, summary = embed_files(**arguments)
    for warning in warnings:
        get_run_logger().warning("%s", warning)
    get_run_logger().info("%s", summary)
