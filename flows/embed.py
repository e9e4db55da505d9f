"""The flow that embeds new files with a trained model, so that this can be scheduled."""

from datetime import UTC, datetime
from typing import Any

from prefect import flow, get_run_logger, task

from seqtab.schemas.project.locations import WithoutPassword, location_of
from seqtab.tasks.cache.resources import reporting_exhaustion
from seqtab.tasks.stages.retries import RETRIED


@flow(name="seqtab")
def embed(
    model: str,
    events: WithoutPassword,
    out: str,
    users: WithoutPassword | None = None,
    as_of: str | None = None,
    scores: str | None = None,
    overrides: list[WithoutPassword] | None = None,
    at: WithoutPassword | None = None,
    more: dict[str, WithoutPassword] | None = None,
) -> None:
    """Do what `seqtab embed` does. In a path, `{date}` stands for the day of the run, in UTC.

    `more` has the path of each further event table, by its name.
    """
    today = datetime.now(UTC).date().isoformat()
    paths = {
        "model": model,
        "events": events,
        "users": users,
        "at": at,
        "out": out,
        "scores": scores,
    }
    dated = {name: p and location_of(p.replace("{date}", today)) for name, p in paths.items()}
    further = [f"{name}={path.replace('{date}', today)}" for name, path in (more or {}).items()]
    _embed(as_of=as_of, overrides=overrides or [], more=further, **dated)


@task(name="embed", **RETRIED)
def _embed(**arguments: Any) -> None:
    from seqtab.inference.files import embed_files

    with reporting_exhaustion(*filter(None, (arguments["out"], arguments["scores"]))):
        warnings, summary = embed_files(**arguments)
    for warning in warnings:
        get_run_logger().warning("%s", warning)
    get_run_logger().info("%s", summary)
