"""Runs torchrun on one machine, and finds the real cause when it fails."""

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
from seqtab.schemas.training import MEETING_PLACE
from seqtab.tasks.launch.processes import child_process, tail
from seqtab.train import lifeline


class TrainerError(RunError):
    """torchrun or one of its ranks failed."""


class Node(NamedTuple):
    """How many nodes train together, and how the others reach this one."""

    nodes: int = 1
    address: str = "127.0.0.1"
    interface: str = "lo" if sys.platform == "linux" else "lo0"


SINGLE_NODE = Node()


def process_count(asked: int | None) -> int:
    """Return how many ranks to start: `train.processes` if it is set, or one for each GPU."""
    import torch

    gpus = torch.cuda.device_count()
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
    logs = rendezvous / f"node-{uuid.uuid4().hex[:8]}"
    logs.mkdir(parents=True)
    # `--standalone` would listen on every network interface, so the ranks meet through files.
    command = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={node.nodes}"]
    command += [f"--nproc-per-node={count}", f"--local-addr={node.address}"]
    command += ["--rdzv-id=seqtab", "--rdzv-backend=c10d", "--rdzv-conf=store_type=file"]
    command += [f"--rdzv-endpoint={rendezvous / 'agents'}", f"--log-dir={logs}", *program]
    defaults = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), node.interface)
    fixed = {
        "OMP_NUM_THREADS": str(max(1, threads() // (count * jobs))),
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        MEETING_PLACE: str(rendezvous / "ranks"),
        "PYTHONSAFEPATH": "1",  # or a user's random.py in the working folder would shadow Python's
    }
    with (
        lifeline.held(logs / "lifeline") as lock,
        child_process(
            command, defaults | dict(environ) | fixed | lock, logs / "torchrun.log"
        ) as process,
    ):
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
            poll()
    if process.returncode < 0:
        raise TrainerError(_kill_message("torchrun", -process.returncode))
    if process.returncode:
        raise _root_cause(rendezvous, logs)


def _root_cause(rendezvous: Path, logs: Path) -> RunError:
    """Find the first failure on any node. The other ranks only say that a connection closed."""
    for log in rendezvous.glob("node-*/torchrun.log"):
        text = log.read_text(errors="replace")
        if found := re.search(r"failed \(exitcode: -(\d+)\) local_rank: (\d+)", text):
            return TrainerError(_kill_message(f"Rank {found[2]}", int(found[1])))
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
    return TrainerError(tail(logs / "torchrun.log"))


def _kill_message(who: str, number: int) -> str:
    hint = " The system does that when memory runs out." if number == signal.SIGKILL else ""
    return f"{who} was killed by signal {number} ({signal.strsignal(number)}).{hint}"
