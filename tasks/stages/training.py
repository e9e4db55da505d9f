"""Decides where a job of the trainer runs, and shows its progress."""

import json
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from prefect.artifacts import create_progress_artifact, update_progress_artifact

from seqtab.nn.devices import find_gpus
from seqtab.schemas.training import Job, Progress
from seqtab.tasks.launch.cluster import RayCluster
from seqtab.tasks.launch.launcher import is_one_cpu_process, launch
from seqtab.tasks.stages.shards import map_shards
from seqtab.tasks.tracking.console import ProgressBar
from seqtab.tasks.tracking.outages import SERVER
from seqtab.tasks.tracking.weights_and_biases import Tracker


class Trainer(NamedTuple):
    processes: int | None  # on each node
    jobs: int  # how many trainings share this machine
    cluster: RayCluster | None

    def has_gpu(self) -> bool:
        return self.cluster.has_gpus if self.cluster else find_gpus().usable > 0

    def train(self, title: str, job: Job, tracker: Tracker) -> None:
        """Train in other processes, showing the losses on the terminal, in W&B and in Prefect."""
        recipe = json.loads(job.recipe.read_bytes())
        steps = recipe["optimisation"]["steps"]
        if steps == 0:
            return self._initialise(job)
        artifact: Any = None
        with suppress(Exception):  # Prefect's progress bar is not worth a training
            if SERVER.is_up():
                artifact = create_progress_artifact(0, description=f"Pretraining {title}")
        with tracker.training(title, recipe) as log, ProgressBar(f"pretrain {title}") as bar:

            def on_progress(point: Progress) -> None:
                if point.split == "train":
                    bar.show("steps", point.step, steps, f", loss {point.losses['total']:.3f}")
                log(point)
                if artifact and point.split == "validation" and SERVER.is_up():
                    with suppress(Exception):
                        update_progress_artifact(artifact, 100 * point.step / steps)

            launch(job, self.processes, on_progress, self.jobs, self.cluster)

    def export(self, job: Job, shards: int) -> None:
        """Embed the rows. For a single CPU process, starting another would be most of the work."""
        if not self.cluster and (self.jobs > 1 or not is_one_cpu_process(self.processes)):
            return launch(job, self.processes, jobs=self.jobs)
        from seqtab.train.jobs import export_shard

        map_shards(self.cluster, partial(export_shard, job, shards), range(shards), gpu=True)

    def _initialise(self, job: Job) -> None:
        """Write the weights of step 0, which have no progress to show."""
        if self.jobs > 1:  # threads would share torch's seed
            return launch(job, 1, jobs=self.jobs)
        from seqtab.train.jobs import do
        from seqtab.train.ranks import Ranks

        do(job, Ranks())
