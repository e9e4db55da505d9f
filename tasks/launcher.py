"""Running a job under torchrun, on this machine."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from seqtab.errors import DivergedError, InputError
from seqtab.schemas.training import MEETING_PLACE, Job, Progress
from seqtab.tasks.processes import child, tail


class TrainerError(RuntimeError):
    """torchrun or one of its ranks failed."""


def trainer_modules(flow: str) -> list[str]:
    """What torchrun runs, for the cache's key."""
    return ["seqtab.train.__main__", f"seqtab.{flow}.work"]


def gpu_in_sight() -> bool:
    """Without importing torch, for which a cached run should not wait."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return (
        not hidden and Path("/dev/nvidiactl").exists() and "+cpu" not in metadata.version("torch")
    )


def launch(
    job: Job,
    processes: int | None,
    tell: Callable[[Progress], None] = lambda _: None,
    jobs: int = 1,
) -> None:
    """Run `job`, handing each line of its progress to `tell`. `jobs` share the machine's cores."""
    job.scratch.mkdir(exist_ok=True)
    job.progress.write_text("")
    job.write(job.scratch / "job.json")
    with job.progress.open("rb") as progress:
        unread = b""

        def forward() -> None:
            nonlocal unread
            *lines, unread = (unread + progress.read()).split(b"\n")
            for line in lines:
                tell(Progress.model_validate_json(line))

        program = ["-m", "seqtab.train", str(job.scratch / "job.json")]
        torchrun(program, _process_count(processes), job.scratch / "torchrun.log", forward, jobs)


def launch_brief(job: Job, processes: int | None, jobs: int = 1) -> None:
    """For a job that trains nothing. Starting torchrun for one CPU rank would be most of it."""
    if jobs > 1 or _process_count(processes) > 1 or gpu_in_sight():
        return launch(job, processes, jobs=jobs)
    from seqtab.train.jobs import do
    from seqtab.train.ranks import Ranks

    job.scratch.mkdir(exist_ok=True)
    do(job, Ranks())


def torchrun(
    program: list[str],
    count: int,
    log: Path,
    meanwhile: Callable[[], None] = lambda: None,
    jobs: int = 1,
) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        meeting = Path(temporary)
        # `--standalone` would open a store on every network interface, so all meet through files.
        command = [
            *(sys.executable, "-m", "torch.distributed.run", "--nnodes=1"),
            *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"),
            *(f"--rdzv-endpoint={meeting / 'agent'}", f"--log-dir={meeting / 'logs'}"),
            *(f"--nproc-per-node={count}", *program),
        ]
        with child(command, _environment(count * jobs, meeting), log) as process:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
                meanwhile()
        if process.returncode:
            error = _first_error(meeting) or tail(log)
            kind, _, message = error.partition("\n")[0].partition(": ")
            raise DivergedError(message) if kind == "DivergedError" else TrainerError(error)


def _process_count(asked: int | None) -> int:
    import torch

    gpus = torch.cuda.device_count()
    if asked and 0 < gpus < asked:
        raise InputError(f"`train.processes` is {asked}, but there are {gpus} GPUs. Lower it.")
    return asked or max(1, gpus)


def _environment(count: int, meeting: Path) -> dict[str, str]:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    loopback = "lo" if sys.platform == "linux" else "lo0"
    defaults = {
        "OMP_NUM_THREADS": str(max(1, cores // count)),  # torchrun would give each rank one
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
    }
    fixed = {
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        MEETING_PLACE: (meeting / "ranks").as_uri(),
        "PYTHONSAFEPATH": "1",  # a user's random.py in the working folder is not Python's
    }
    return defaults | dict(os.environ) | fixed


def _first_error(logs: Path) -> str | None:
    """The earliest error of any rank. The others only say that their connection closed."""
    files = sorted(logs.rglob("error.json"), key=lambda file: file.stat().st_mtime_ns)
    for file in files:
        with suppress(ValueError, KeyError, TypeError):
            error = json.loads(file.read_text())["message"]
            return f"{error['message']}\n{error['extraInfo']['py_callstack']}"
    return None
