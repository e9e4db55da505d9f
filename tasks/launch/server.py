"""Starts a real Prefect server on loopback, as the ephemeral one is slower and loses task runs."""

import os
import re
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from seqtab.errors import ServerError
from seqtab.tasks.launch.processes import blame_full_disk, child_process, tail

HOST = "127.0.0.1"
_STARTUP_SECONDS = 180
_ANSWER_SECONDS = 10
# A server that only records one run does without these, which slow its start and then poll.
_SERVICES = "CANCELLATION_CLEANUP CLEANUP_RECONCILER FOREMAN LATE_RUNS PAUSE_EXPIRATIONS"
_SERVICES += " REPOSSESSOR SCHEDULER TRIGGERS"
ONLY_RECORDING = {f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in _SERVICES.split()}
ONLY_RECORDING["PREFECT_SERVER_REGISTER_BLOCKS_ON_START"] = "false"


@contextmanager
def local_server(
    log: Path,
    port: int = 0,
    home: Path | None = None,
    ui: bool = False,
    while_starting: Callable[[str], object] = lambda _: None,
) -> Iterator[str]:
    """Run a server for the length of the block, and yield the URL of its API.

    Port 0 is any free port. With `home`, the server keeps a database of its own in that folder,
    and schedules nothing. `while_starting` is called with the URL, to make use of the wait.
    """
    port = free_port(port)
    url = f"http://{HOST}:{port}/api"
    environment = {**os.environ, "PREFECT_API_URL": url}
    if home:
        home.mkdir(parents=True, exist_ok=True)
        environment |= ONLY_RECORDING | {"PREFECT_HOME": str(home)}
        environment.pop("PREFECT_PROFILE", None)  # that folder has no profiles
    command = [sys.executable, "-P", "-m", "seqtab.tasks.launch.prefect_command", "--no-prompt"]
    command += ["server", "start", "--host", HOST, f"--port={port}", "--ui" if ui else "--no-ui"]
    with child_process(command, environment, log) as process:
        while_starting(url)
        deadline = time.monotonic() + _STARTUP_SECONDS
        while not answers(url):
            if process.poll() is not None or time.monotonic() > deadline:
                blame_full_disk(log)
                raise ServerError(f"The Prefect server did not start. Its log ends:\n{tail(log)}")
            time.sleep(0.1)
        yield url


def free_port(port: int = 0) -> int:
    """Return `port` if it is free, or any free port if it is 0."""
    try:
        with socket.create_server((HOST, port)) as trial:
            return trial.getsockname()[1]
    except OSError:
        raise ServerError(f"Port {port} is in use. Free it, or give another --port.") from None


def answers(url: str) -> bool:
    """Tell whether a server is at the URL of an API. A gateway with none behind it says 5xx."""
    with suppress(httpx.TransportError):
        # Nothing is sent or read, and loading certificates would cost more than the request.
        return httpx.get(f"{url}/health", verify=False, timeout=_ANSWER_SECONDS).status_code < 500
    return False


def without_login(url: str) -> str:
    """Return a URL without the user's name and password, and without a last slash."""
    return re.sub("//[^/]*@", "//", url).rstrip("/")
