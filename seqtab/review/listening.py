"""Opens a port and serves an application on it, for `seqtab review` and `seqtab api`."""

import socket
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from seqtab.errors import ServerError


def listen(host: str, port: int) -> socket.socket:
    """Take the port, or any free one if it is 0. Callers do this before their slow work."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError):
        raise ServerError(
            f"Port {port} cannot be used on {host}. Free it, or give another --port."
        ) from None
    # Otherwise the body of a short answer waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def run_server(app: FastAPI, listener: socket.socket) -> None:
    """Answer requests until interrupted."""
    with suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
