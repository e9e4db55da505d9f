"""One machine's torchrun, and the real cause when it fails."""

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
from seqtab.tasks.launch.processes import child, tail
from seqtab.train import lifeline


class TrainerError(RunError):
    """torchrun or one of its ranks failed."""


class Node(NamedTuple):
    """How the others reach this machine."""

    of: int = 1
    address: str = "127.0.0.1"
    interface: str = "lo" if sys.platform == "linux" else "lo0"


HERE = Node()


def process_count(asked: int | None) -> int:
    import torch

    gpus = torch.cuda.device_count()
    if asked and 0 < gpus < asked:
        raise InputError(f"`train.processes` is {asked}, but there are {gpus} GPUs. Lower it.")
    return asked or max(1, gpus)


def torchrun(
    program: list[str],
    processes: int | None,
    meeting: Path,
    meanwhile: Callable[[], None] = lambda: None,
    jobs: int = 1,
    node: Node = HERE,
) -> None:
    """`meeting` is a new folder that all nodes share. `jobs` share this machine's cores."""
    count, own = process_count(processes), meeting / f"node-{uuid.uuid4().hex[:8]}"
    own.mkdir(parents=True)
    # `--standalone` would open a store on every network interface, so all meet through files.
    command = [
        *(sys.executable, "-m", "torch.distributed.run", f"--nnodes={node.of}", "--rdzv-id=seqtab"),
        *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--local-addr={node.address}"),
        *(f"--rdzv-endpoint={meeting / 'agents'}", f"--log-dir={own}"),
        *(f"--nproc-per-node={count}", *program),
    ]
    defaults = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), node.interface)
    fixed = {
        "OMP_NUM_THREADS": str(max(1, threads() // (count * jobs))),
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        MEETING_PLACE: str(meeting / "ranks"),
        "PYTHONSAFEPATH": "1",  # a user's random.py in the working folder is not Python's
    }
    with (
        lifeline.held(own / "lifeline") as line,
        child(command, defaults | dict(environ) | fixed | line, own / "torchrun.log") as process,
    ):
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
            meanwhile()
    if process.returncode < 0:
        raise TrainerError(_killed("torchrun", -process.returncode))
    if process.returncode:
        raise _cause(meeting, own)


def _cause(meeting: Path, own: Path) -> RunError:
    """The other ranks, on any node, only say that their connection closed."""
    for log in meeting.glob("node-*/torchrun.log"):
        text = log.read_text(errors="replace")
        if found := re.search(r"failed \(exitcode: -(\d+)\) local_rank: (\d+)", text):
            return TrainerError(_killed(f"Rank {found[2]}", int(found[1])))
    for file in sorted(meeting.rglob("error.json"), key=lambda file: file.stat().st_mtime_ns):
        with suppress(ValueError, KeyError, TypeError):
            error = json.loads(file.read_text())["message"]
            kind, _, message = error["message"].partition("\n")[0].partition(": ")
            if kind == "DivergedError":
                return DivergedError(message)
            if kind == "OutOfMemoryError":
                cure = "Lower `train.batch` or `recipe.max_events`, or use more GPUs."
                return TrainerError(f"A GPU ran out of memory. {cure} ({message})")
            return TrainerError(f"{error['message']}\n{error['extraInfo']['py_callstack']}")
    return TrainerError(tail(own / "torchrun.log"))


def _killed(who: str, number: int) -> str:
    hint = " The system does that when memory runs out." * (number == signal.SIGKILL)
    return f"{who} was killed by signal {number} ({signal.strsignal(number)}).{hint}"
