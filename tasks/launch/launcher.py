"""Runs a job of the trainer in other processes, here or on a cluster."""

import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from seqtab.nn.devices import find_gpus
from seqtab.schemas.training import Job, Progress
from seqtab.tasks.launch.cluster import RayCluster
from seqtab.tasks.launch.torchrun import process_count, run_alone, torchrun
from seqtab.tasks.tracking.console import warn


def is_one_cpu_process(processes: int | None) -> bool:
    return process_count(processes) == 1 and not find_gpus().usable


def launch(
    job: Job,
    processes: int | None,
    tell: Callable[[Progress], None] = lambda _: None,
    jobs: int = 1,
    cluster: RayCluster | None = None,
) -> None:
    """Run `job`, handing each line of its progress to `tell`. `jobs` share the machine's cores."""
    job.scratch.mkdir(exist_ok=True)
    job.write(job.scratch / "job.json")
    progress, notices = _Followed(job.progress), _Followed(job.notices)

    def forward() -> None:
        for line in notices.new_lines():
            warn(line)
        for line in progress.new_lines():
            tell(Progress.model_validate_json(line))

    program = ["-m", "seqtab.train", str(job.scratch / "job.json")]
    attempt = job.scratch / f"attempt-{uuid.uuid4().hex[:8]}"
    if cluster:
        cluster.on_nodes(partial(torchrun, program, processes, attempt), forward)
    elif is_one_cpu_process(processes):
        run_alone(program, attempt, forward, jobs)
    else:
        torchrun(program, processes, attempt, forward, jobs)


class _Followed:
    def __init__(self, file: Path) -> None:
        self.file, self.read = file, 0
        file.write_bytes(b"")

    def new_lines(self) -> Iterator[str]:
        # Opened each time, or a network file system might not show what another node added.
        with self.file.open("rb") as content:
            content.seek(self.read)
            *lines, _ = content.read().split(b"\n")
        for line in lines:
            self.read += len(line) + 1
            yield line.decode()
