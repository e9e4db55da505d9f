"""Runs the trainer's processes on one machine, and finds the real cause when they fail."""

import json
import re
import signal
import subprocess
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from os import environ
from pathlib import Path
from typing import NamedTuple

from seqtab.errors import DivergedError, InputError, RunError
from seqtab.machine import threads
from seqtab.nn.devices import find_gpus
from seqtab.schemas.training import MEETING_PLACE
from seqtab.tasks.launch.processes import blame_full_disk, child_process, tail
from seqtab.train import lifeline

_LOG = "output.log"


class TrainerError(RunError):
    """torchrun or a training process failed."""


class Node(NamedTuple):
    """How many nodes train together, and how the others reach this one."""

    nodes: int = 1
    address: str = "127.0.0.1"
    interface: str = "lo" if sys.platform == "linux" else "lo0"


SINGLE_NODE = Node()


def process_count(asked: int | None) -> int:
    """Return how many ranks to start: `train.processes` if it is set, or one for each GPU."""
    gpus = find_gpus().usable
    if asked and 0 < gpus < asked:
        raise InputError(f"`train.processes` is {asked}, but there are {gpus} GPUs. Lower it.")
    return asked or max(1, gpus)


def torchrun(
    program: list[str],
    processes: int | None,
    rendezvous: Path,
    poll: Callable[[], None] = lambda: None,
    jobs: int = 1,
    node: Node = SINGLE_NODE,
) -> None:
    """Run `program` under torchrun, and call `poll` a few times a second until it ends.

    `rendezvous` is a new folder that all nodes share. `jobs` trainings share this machine's cores.
    """
    count = process_count(processes)
    logs = _new_log_folder(rendezvous)
    # `--standalone` would listen on every network interface, so the ranks meet through files.
    command = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={node.nodes}"]
    command += [f"--nproc-per-node={count}", f"--local-addr={node.address}"]
    command += ["--rdzv-id=seqtab", "--rdzv-backend=c10d", "--rdzv-conf=store_type=file"]
    command += [f"--rdzv-endpoint={rendezvous / 'agents'}", f"--log-dir={logs}", *program]
    defaults = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), node.interface)
    fixed = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", MEETING_PLACE: str(rendezvous / "ranks")}
    _run("torchrun", command, defaults | dict(environ) | fixed, count * jobs, logs, poll)


def run_alone(program: list[str], folder: Path, poll: Callable[[], None], jobs: int = 1) -> None:
    """Run `program` as one plain process, which saves the seconds that torchrun takes to start."""
    logs = _new_log_folder(folder)
    environment = {**environ, "TORCHELASTIC_ERROR_FILE": str(logs / "error.json")}
    _run("The training process", [sys.executable, *program], environment, jobs, logs, poll)


def _new_log_folder(parent: Path) -> Path:
    (logs := parent / f"node-{uuid.uuid4().hex[:8]}").mkdir(parents=True)
    return logs


def _run(
    who: str,
    command: list[str],
    environment: dict[str, str],
    sharing: int,
    logs: Path,
    poll: Callable[[], None],
) -> None:
    """Run a command to its end. `sharing` processes in all divide this machine's cores."""
    fixed = {
        "OMP_NUM_THREADS": str(max(1, threads() // sharing)),
        "PYTHONSAFEPATH": "1",  # or a user's random.py in the working folder would shadow Python's
    }
    with (
        lifeline.held(logs / "lifeline") as lock,
        child_process(command, environment | fixed | lock, logs / _LOG) as process,
    ):
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
            poll()
    if process.returncode < 0:
        raise TrainerError(_kill_message(who, -process.returncode))
    if process.returncode:
        blame_full_disk(logs / _LOG)
        raise _root_cause(logs.parent, logs)


def _root_cause(rendezvous: Path, logs: Path) -> RunError:
    """Find the first failure on any node. The other ranks only say that a connection closed."""
    for log in rendezvous.glob(f"node-*/{_LOG}"):
        if message := _killed_rank(log.read_text(errors="replace")):
            return TrainerError(message)
    for file in sorted(rendezvous.rglob("error.json"), key=lambda file: file.stat().st_mtime_ns):
        with suppress(ValueError, KeyError, TypeError):
            error = json.loads(file.read_text())["message"]
            kind, _, message = error["message"].partition("\n")[0].partition(": ")
            if kind == "DivergedError":
                return DivergedError(message)
            if kind == "OutOfMemoryError":
                cure = "Lower `train.batch` or `recipe.max_events`, or use more GPUs."
                return TrainerError(f"A GPU ran out of memory. {cure} ({message})")
            return TrainerError(f"{error['message']}\n{error['extraInfo']['py_callstack']}")
    return TrainerError(tail(logs / _LOG))


def _killed_rank(log: str) -> str | None:
    """Say which rank a signal ended, if that was the cause of the failure in torchrun's log.

    torchrun stops the other ranks with SIGTERM, and may list one of them as the first to fail.
    """
    first = re.search(r"failed \(exitcode: -\d+\) local_rank: (\d+)", log)
    ended = r"local_rank: (\d+)\)\s+exitcode\s*: -(\d+).*\s+error_file: (.*)"
    for rank, number, error_file in re.findall(ended, log):
        unprompted = first and first[1] == rank and error_file == "<N/A>"
        if int(number) != signal.SIGTERM or unprompted:
            return _kill_message(f"Rank {rank}", int(number))
    return None


def _kill_message(who: str, number: int) -> str:
    hint = " The system does that when memory runs out." if number == signal.SIGKILL else ""
    return f"{who} was killed by signal {number} ({signal.strsignal(number)}).{hint}"
