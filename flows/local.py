"""Runs and serves the flows from a terminal.

Prefect is imported late here, so that a server can start meanwhile.
"""

import importlib
import itertools
import logging
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import proxy_bypass

import httpx
from filelock import FileLock, Timeout

from seqtab.errors import ServerError
from seqtab.tasks.cache.resources import reporting_exhaustion
from seqtab.tasks.launch.proxies import check_proxy_settings, has_proxy
from seqtab.tasks.launch.server import free_port, local_server, without_login
from seqtab.tasks.tracking.console import say

_HELLO_SECONDS = 10


def run_flow(store: Path, sweep: bool = False, **parameters: Any) -> None:
    """Run a flow on the user's Prefect server, or else on a temporary one."""
    # Stages print their own lines, so Prefect's log is hidden. The server still gets all of it.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # So are its complaints about each line that a lost server has missed.
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    logging.raiseExceptions = False
    check_proxy_settings()
    with nullcontext() if _has_server() else _own_server(store):
        from prefect.logging.configuration import setup_logging

        from seqtab.flows.full import full
        from seqtab.flows.sweep import run_sweep
        from seqtab.tasks.tracking.outages import call_flow, watching_server

        setup_logging()  # in case Prefect was imported before the levels were set
        with watching_server():
            if sweep:
                run_sweep(**parameters)
            else:
                call_flow(full, **parameters)


def _has_server() -> bool:
    """Tell whether PREFECT_API_URL or the user's saved settings name a server that can be used."""
    from prefect.settings import get_current_settings

    if not (given := get_current_settings().api.url):
        return False
    url, problem = without_login(given), _problem_with_server()
    if os.environ.get("PREFECT_API_URL"):
        if problem:
            raise ServerError(
                f"No Prefect server answers at {url} ({problem}). "
                "Start one with `seqtab serve`, or unset PREFECT_API_URL."
            )
    elif problem:  # profiles often name a server that is started only now and then
        say(f"Your Prefect profile names the server {url}, which does not answer ({problem}).")
    else:
        say(f"The run is recorded on {url}, the server of your Prefect profile.")
    return not problem


def _problem_with_server() -> str | None:
    from prefect import get_client
    from prefect.settings import temporary_settings

    with (
        temporary_settings({"client.max_retries": 0, "api.request_timeout": _HELLO_SECONDS}),
        get_client(sync_client=True) as client,
    ):
        try:
            client.hello()
        except httpx.HTTPStatusError as error:
            problem = f"status {error.response.status_code} {error.response.reason_phrase}"
        except httpx.HTTPError as error:
            problem = str(error) or type(error).__name__
        else:
            return None
        if has_proxy() and not proxy_bypass(client.api_url.host):
            return f"{problem}; if it must not be reached through your proxy, add it to NO_PROXY"
        return problem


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
    check_proxy_settings()
    # Prefect's own command would send its requests to the proxy.
    bypass = f" no_proxy={shlex.quote(os.environ['no_proxy'])}" if has_proxy() else ""
    with (
        tempfile.TemporaryDirectory() as logs,
        local_server(Path(logs) / "server.log", port, ui=True, while_starting=_import_flows) as url,
    ):
        from seqtab.flows.serving import serve_deployments

        serve_deployments(
            f"Prefect's web interface is at {url.removesuffix('/api')}.\n"
            "To start a run, use these commands in another terminal:\n\n"
            f"  export PREFECT_API_URL={url}{bypass}\n"
            "  prefect deployment run seqtab/full --watch -p project=/abs/project.yaml\n\n"
            "Without `-p project=...` the run uses simulated data. Press Ctrl-C to stop the server."
        )


def _import_flows(url: str) -> None:
    """Point Prefect at the server, and import the flows, which takes seconds."""
    os.environ["PREFECT_API_URL"] = url
    from prefect.context import refresh_global_settings_context

    refresh_global_settings_context()
    importlib.import_module("seqtab.flows.full")
