"""A stand-in for the `python` program, which has already imported the large libraries.

The tests start hundreds of processes, and each would spend up to ten seconds on those imports. So
one process makes them, and forks for each command. The stand-in hands it the arguments, folder,
environment and streams, passes signals on, and ends as the fork does. seqtab is not imported
beforehand. All forks share one hash seed, so a test that compares two runs starts one of them cold.
"""

import contextlib
import marshal
import os
import signal
import socket
import sys

# Not wandb, whose import makes a temporary folder that the first fork to end would remove.
LIBRARIES = (
    *("torch", "torch._dynamo", "torch.distributed.run", "safetensors.torch"),
    *("prefect.main", "prefect.flow_engine", "prefect.task_engine", "prefect.artifacts"),
    *("sklearn.linear_model", "sklearn.cluster", "lightgbm", "pandas", "pyarrow.parquet"),
    *("matplotlib.figure", "matplotlib.backends.backend_agg", "fastapi", "sqlalchemy.orm"),
)
STAND_IN = """#!/bin/sh
exec {python} -I -S {program} call {address} "$@"
"""


def call(address, *arguments):
    """Have a fork carry out `python *arguments`."""
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(address)
        socket.send_fds(line, [b"."], [0, 1, 2])
        folder, own_session = os.getcwd(), os.getsid(0) == os.getpid()  # noqa: PTH109
        request = marshal.dumps((arguments, folder, dict(os.environ), own_session))
        line.sendall(len(request).to_bytes(4) + request)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: line.send(bytes([number])))
        code = int(line.recv(8))
    if code < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)


def serve(address):
    import gc
    import importlib

    listener = socket.create_server(address, family=socket.AF_UNIX)
    gc.disable()
    for name in LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, lambda *_: _reap())
    while True:
        line, _ = listener.accept()
        if not os.fork():
            break
        line.close()
    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _, streams, *_ = socket.recv_fds(line, 1, 3)
    request = line.recv(int.from_bytes(line.recv(4, socket.MSG_WAITALL)), socket.MSG_WAITALL)
    if worker := os.fork():
        _supervise(worker, line, streams)
    line.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    _become(*marshal.loads(request))


def _reap():
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _supervise(worker, line, streams):
    """Pass the stand-in's signals to the worker, and the worker's exit code to the stand-in."""
    import threading

    def forward():
        with contextlib.suppress(OSError):
            while number := line.recv(1):
                os.kill(worker, number[0])
            os.kill(worker, signal.SIGKILL)  # as the stand-in was

    for stream in streams:
        os.close(stream)
    threading.Thread(target=forward, daemon=True).start()
    code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    with contextlib.suppress(OSError):
        line.send(str(code).encode())
    os._exit(0)


def _become(arguments, folder, environment, own_session):
    """Take on the state of a new process, and run its program."""
    import runpy
    import tempfile

    import numpy as np
    import torch
    from prefect.context import refresh_global_settings_context

    sys.executable, tempfile.tempdir = os.environ["STAND_IN"], None
    sys.stdout, sys.stderr = (
        os.fdopen(number, "w", buffering=1, errors="backslashreplace", closefd=False)
        for number in (1, 2)
    )
    if own_session:
        os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    np.random.seed()
    torch.default_generator.seed()
    refresh_global_settings_context()
    while arguments[0] in ("-P", "-u"):
        arguments = arguments[1:]
    sys.argv = list(arguments[arguments[0] in ("-c", "-m") :])
    if arguments[0] == "-c":
        exec(sys.argv[0], {"__name__": "__main__"})
    elif arguments[0] == "-m":
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    {"call": call, "serve": serve}[sys.argv[1]](*sys.argv[2:])
