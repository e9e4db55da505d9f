"""Runs and serves the flows from a terminal.

Prefect reads its settings when it is first imported, so it is imported late here.
"""

import importlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from seqtab.errors import ServerError
from seqtab.tasks.cache.resources import reporting_exhaustion
from seqtab.tasks.launch.server import free_port, local_server
from seqtab.tasks.tracking.console import say


def run_flow(store: Path, sweep: bool = False, **parameters: Any) -> None:
    """Run a flow on the server at PREFECT_API_URL, or else on a temporary one."""
    # Stages print their own lines, so Prefect's log is hidden. The server still gets all of it.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with nullcontext() if os.environ.get("PREFECT_API_URL") else _own_server(store):
        from prefect import get_client

        from seqtab.flows.full import full
        from seqtab.flows.sweep import run_sweep

        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise ServerError(
                    f"No Prefect server answers at {client.api_url} ({error}). "
                    "Start one with `seqtab serve`, or unset PREFECT_API_URL."
                )
        try:
            (run_sweep if sweep else full)(**parameters)
        finally:
            _flush()


@contextmanager
def _own_server(store: Path) -> Iterator[None]:
    """Run a server whose database is in the store. Concurrent runs each get their own database."""
    say("Starting a Prefect server. To skip this wait, keep one running with `seqtab serve`.")
    with ExitStack() as stack:
        with reporting_exhaustion(store):
            store.mkdir(parents=True, exist_ok=True)
            for number in itertools.count():  # take the first home that no other run has locked
                home = store / (f"prefect-{number}" if number else "prefect")
                with suppress(Timeout):
                    stack.enter_context(FileLock(home.with_suffix(".lock"), blocking=False))
                    break
            log, had_database = home / "server.log", (home / "prefect.db").exists()
            start = partial(local_server, log, free_port(), home, while_starting=_import_flows)
            try:
                stack.enter_context(start())
            except ServerError:
                if not had_database:
                    raise
                # A kill during its setup can leave the database unusable. It holds only old logs.
                damaged = home.with_suffix(".damaged")
                shutil.rmtree(damaged, ignore_errors=True)
                home.rename(damaged)
                say(f"Prefect's database is damaged. It was moved to {damaged}, to start afresh.")
                stack.enter_context(start())
        yield


def serve(port: int) -> None:
    """Run a Prefect server with its web interface, and serve the deployments until interrupted."""
    os.environ.setdefault("PREFECT_RUNNER_POLL_FREQUENCY", "1")
    with (
        tempfile.TemporaryDirectory() as logs,
        local_server(Path(logs) / "server.log", port, ui=True, while_starting=_import_flows) as url,
    ):
        from seqtab.flows.serving import serve_deployments

        serve_deployments(
            f"Prefect's web interface is at {url.removesuffix('/api')}.\n"
            "To start a run, use these commands in another terminal:\n\n"
            f"  export PREFECT_API_URL={url}\n"
            "  prefect deployment run seqtab/full --watch -p project=/abs/project.yaml\n\n"
            "Without `-p project=...` the run uses simulated data. Press Ctrl-C to stop the server."
        )


def _import_flows(url: str) -> None:
    """Point Prefect at the server, and import the flows, which takes seconds."""
    os.environ["PREFECT_API_URL"] = url
    importlib.import_module("seqtab.flows.full")


def _flush() -> None:
    """Wait until the task states and logs, which are sent in the background, have arrived."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all()
    APILogWorker.drain_all()
