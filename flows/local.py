"""Running and serving the flows from a terminal.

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
from seqtab.tasks.cache.resources import blaming_resources
from seqtab.tasks.launch.server import free_port, local_server
from seqtab.tasks.tracking.console import say


def run_flow(store: Path, sweep: bool = False, **parameters: Any) -> None:
    """Run against PREFECT_API_URL, or else a server that lasts as long as the run."""
    # Stages announce themselves, and the server still gets Prefect's whole log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with nullcontext() if os.environ.get("PREFECT_API_URL") else _own_server(store):
        from prefect import get_client

        from seqtab.flows.full import full
        from seqtab.flows.sweep import run_sweep

        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise ServerError(
                    f"no Prefect server answers at {client.api_url} ({error}). "
                    "Start one with `seqtab serve`, or unset PREFECT_API_URL."
                )
        try:
            (run_sweep if sweep else full)(**parameters)
        finally:
            _flush()


@contextmanager
def _own_server(store: Path) -> Iterator[None]:
    """Runs at the same time each get a database of their own."""
    say("Starting a Prefect server. To skip this wait, see `seqtab serve`.")
    with ExitStack() as stack:
        with blaming_resources(store):
            store.mkdir(parents=True, exist_ok=True)
            for home in (store / f"prefect{f'-{n}' * bool(n)}" for n in itertools.count()):
                with suppress(Timeout):
                    stack.enter_context(FileLock(home.with_suffix(".lock"), blocking=False))
                    break
            start = partial(local_server, home / "server.log", home=home, meanwhile=_load)
            had_database = (home / "prefect.db").exists()
            port = free_port()
            try:
                stack.enter_context(start(port))
            except ServerError:
                if not had_database:
                    raise
                # A kill while it is being set up can leave it unusable. It holds only past logs.
                shutil.rmtree(aside := home.with_suffix(".damaged"), ignore_errors=True)
                say(f"Its database is damaged, and is moved to {home.rename(aside)}.")
                stack.enter_context(start(port))
        yield


def serve(port: int) -> None:
    os.environ.setdefault("PREFECT_RUNNER_POLL_FREQUENCY", "1")
    with (
        tempfile.TemporaryDirectory() as logs,
        local_server(Path(logs) / "server.log", port, ui=True, meanwhile=_load) as url,
    ):
        from seqtab.flows.serving import serve_deployments

        serve_deployments(
            f"Prefect is at {url.removesuffix('/api')}. In another terminal, run:\n\n"
            f"  export PREFECT_API_URL={url}\n"
            "  prefect deployment run seqtab/full --watch -p project=/abs/project.yaml\n\n"
            "Without `-p project=...` it runs on simulated data. Ctrl-C stops the server."
        )


def _load(url: str) -> None:
    os.environ["PREFECT_API_URL"] = url
    importlib.import_module("seqtab.flows.full")


def _flush() -> None:
    """Task states and logs are sent in the background, and must arrive before the server stops."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all()
    APILogWorker.drain_all()
