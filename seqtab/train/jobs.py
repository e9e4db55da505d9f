"""One rank's part of a job."""

import importlib

import numpy as np
from safetensors.torch import load_file, save_file

from seqtab.schemas.training import Job, Progress
from seqtab.train.export import export_share
from seqtab.train.loop import train
from seqtab.train.objective import Objective
from seqtab.train.ranks import Ranks


def do(job: Job, ranks: Ranks) -> None:
    work = importlib.import_module(f"seqtab.{job.flow}.work")
    if job.action == "pretrain":
        _pretrain(job, work.objective(job, ranks), ranks)
    else:
        rows = np.load(job.rows) if job.rows else None
        export_share(work.embedder(job, ranks), ranks, job.scratch, rows)


def export_shard(job: Job, count: int, number: int) -> None:
    """As one of `count` ranks that never meet."""
    do(job, Ranks(number, count, Ranks.alone().device))


def _pretrain(job: Job, objective: Objective, ranks: Ranks) -> None:
    def tell(point: Progress) -> None:
        if ranks.rank == 0:
            with job.progress.open("a", encoding="utf-8") as lines:
                lines.write(point.model_dump_json() + "\n")

    if job.start:
        objective.model.load_state_dict(load_file(job.start))
    training = train(objective, ranks, job.scratch / "checkpoint.pt", tell)
    if ranks.rank == 0:
        save_file(objective.model.state_dict(), job.weights)
        training.write(job.record)
