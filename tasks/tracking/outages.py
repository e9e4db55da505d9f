"""Lets a run go on while its Prefect server does not answer.

The server only records the run. Left alone, Prefect would retry each request for a minute, and then
raise in place of the flow's own outcome.
"""

import asyncio
import copy
import functools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import Flow
from prefect._internal.concurrency.api import from_sync
from prefect.context import SyncClientContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings

from seqtab.errors import ServerError
from seqtab.tasks.launch.server import answers, without_login
from seqtab.tasks.tracking.console import say

PATIENCE_SECONDS = 15  # how long a server may take to restart
_FLUSH_SECONDS = 30


class LostServerError(ServerError):
    """A request to Prefect was not sent, because its server has stopped answering."""


class _ServerWatch:
    """Knows whether the server answers, and tells the user when that changes."""

    def __init__(self) -> None:
        self.silent_since: float | None = None
        self.asked_at = 0.0

    def is_up(self) -> bool:
        if self._is_lost() and time.monotonic() - self.asked_at < PATIENCE_SECONDS:
            return False  # asking again may take a whole timeout
        url, began = without_login(get_current_settings().api.url or ""), time.monotonic()
        if answers(url):
            if self.silent_since is not None:
                say("The Prefect server answers again.")
            self.silent_since = None
        elif self.silent_since is None:
            self.silent_since = began
            say(
                f"The Prefect server at {url} has stopped answering. "
                "The run goes on, but Prefect may not show the rest of it."
            )
        self.asked_at = time.monotonic()
        return self.silent_since is None

    def wait(self) -> bool:
        """Give a silent server the time to restart, and tell whether it answers."""
        while not self.is_up():
            if self._is_lost():
                return False
            time.sleep(1)
        return True

    def _is_lost(self) -> bool:
        since = self.silent_since
        return since is not None and self.asked_at - since > PATIENCE_SECONDS


SERVER = _ServerWatch()


@contextmanager
def watching_server() -> Iterator[None]:
    """Make the block's requests to a lost server fail at once, and then send what is queued."""

    def require_server(_request: object) -> None:
        if not SERVER.wait():
            raise LostServerError(
                "The Prefect server stopped answering before the run could start. "
                "Run the same command again."
            )

    with SyncClientContext() as context:
        context.client._client.event_hooks["request"].append(require_server)
        try:
            yield
        finally:
            _flush()


def call_flow(flow: Flow[..., None], *args: Any, **kwargs: Any) -> None:
    """Run a flow. Its own outcome counts, even if the server is not there to record it."""
    outcomes: list[BaseException | None] = []
    function, watched = flow.fn, copy.copy(flow)

    @functools.wraps(function)
    def noting_outcome(*args: Any, **kwargs: Any) -> None:
        try:
            outcomes.append(function(*args, **kwargs))
        except BaseException as error:
            outcomes.append(error)
            raise

    watched.fn = noting_outcome
    try:
        watched(*args, **kwargs)
    except LostServerError:
        if not outcomes:
            raise
        if outcomes[-1]:
            raise outcomes[-1] from None


def _flush() -> None:
    """Wait until the task states and logs, which are sent in the background, have arrived."""
    if SERVER.is_up():
        EventsWorker.drain_all(_FLUSH_SECONDS)
        APILogWorker.drain_all(_FLUSH_SECONDS)
    # Python would not exit before each that is left had used up its own retries.
    from_sync.call_soon_in_loop_thread(_cancel_senders).result()


def _cancel_senders() -> None:
    for task in asyncio.all_tasks():
        if getattr(task.get_coro(), "__qualname__", "") == "_QueueServiceBase._run":
            task.cancel()
