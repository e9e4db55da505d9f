"""Which failures are tried again, and how they are logged."""

import logging
from typing import Any

from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from seqtab.errors import DivergedError, InputError, RunError
from seqtab.tasks.cache.resources import DiskFullError


def _may_pass(_task: Any, _task_run: Any, state: State[Any]) -> bool:
    error = state.result(raise_on_failure=False)
    return not isinstance(error, InputError | DivergedError | DiskFullError)


RETRIED: dict[str, Any] = {
    "cache_policy": NO_CACHE,
    "persist_result": False,
    "retries": 2,
    "retry_delay_seconds": [1.0, 10.0],
    "retry_condition_fn": _may_pass,
}


def _without_traceback(record: logging.LogRecord) -> bool:
    """These errors name their cause, which a traceback would bury."""
    if record.exc_info and isinstance(record.exc_info[1], InputError | RunError):
        record.exc_info = None
    return True


for _logger in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_logger).addFilter(_without_traceback)
