"""A real Prefect server on loopback. Prefect's ephemeral one is slower, and loses task runs."""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from seqtab.errors import ServerError
from seqtab.tasks.launch.processes import child, tail

HOST = "127.0.0.1"
_STARTUP_SECONDS = 180


@contextmanager
def local_server(
    log: Path,
    port: int = 0,
    home: Path | None = None,
    ui: bool = False,
    meanwhile: Callable[[str], object] = lambda _: None,
) -> Iterator[str]:
    """Yield the API's URL. Port 0 is any free one, and `home` holds a database of its own.

    `meanwhile` is called with the URL while the server starts.
    """
    port = free_port(port)
    url = f"http://{HOST}:{port}/api"
    environment = {**os.environ, "PREFECT_API_URL": url}
    if home:
        home.mkdir(parents=True, exist_ok=True)
        environment["PREFECT_HOME"] = str(home)
    command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "server", "start"]
    command += ["--host", HOST, "--port", str(port), "--ui" if ui else "--no-ui"]
    with child(command, environment, log) as process:
        meanwhile(url)
        deadline = time.monotonic() + _STARTUP_SECONDS
        while not _answers(url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise ServerError(f"the Prefect server did not start:\n{tail(log)}")
            time.sleep(0.1)
        yield url


def free_port(port: int = 0) -> int:
    try:
        with socket.create_server((HOST, port)) as trial:
            return trial.getsockname()[1]
    except OSError:
        raise ServerError(f"port {port} is in use. Stop what has it, or give --port.") from None


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        # Loading certificates would cost more than the request.
        return httpx.get(f"{url}/health", trust_env=False, verify=False).is_success
    return False
