"""Carries out one rank's part of a job, for any model."""

import logging

import numpy as np
from safetensors.torch import load_file, save_file

from seqtab.nn.devices import find_gpus
from seqtab.registry import model_named
from seqtab.schemas.training import Job, Progress
from seqtab.train.export import export_share
from seqtab.train.loop import train
from seqtab.train.objective import Objective
from seqtab.train.ranks import Ranks

_log = logging.getLogger(__name__)


def do(job: Job, ranks: Ranks) -> None:
    """Pretrain, or embed this rank's share of the rows."""
    model = model_named(job.model)
    arrays, recipe = model.open_arrays(job.arrays), model.read_recipe(job.recipe)
    job.scratch.mkdir(exist_ok=True)
    if job.action == "pretrain":
        _pretrain(job, model.objective(arrays, recipe, ranks), ranks)
    else:
        embedder = model.trained_embedder(arrays, recipe, job.weights, ranks)
        export_share(embedder, ranks, job.scratch, np.load(job.rows) if job.rows else None)


def export_shard(job: Job, count: int, number: int) -> None:
    """Embed one of `count` shares of the rows, without contact with the other shares."""
    do(job, Ranks(number, count, Ranks.alone().device))


def _pretrain(job: Job, objective: Objective, ranks: Ranks) -> None:
    def log(point: Progress) -> None:
        if ranks.rank == 0:
            with job.progress.open("a", encoding="utf-8") as lines:
                lines.write(point.model_dump_json() + "\n")

    if objective.optimisation.steps and (problem := find_gpus().problem):
        _log.warning("Training runs on the CPU, because torch cannot use the GPU. %s", problem)
    if job.start:
        objective.model.load_state_dict(load_file(job.start))
    training = train(objective, ranks, job.scratch / "checkpoint.pt", log)
    if ranks.rank == 0:
        save_file(objective.model.state_dict(), job.weights)
        training.write(job.record)
