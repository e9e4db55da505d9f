"""The stages that run under torchrun, for any flow."""

import json
import shutil
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from prefect.artifacts import create_progress_artifact, update_progress_artifact

from seqtab.schemas.training import Flow, Job, Progress
from seqtab.tasks.cache.store import Entry, scratch_of
from seqtab.tasks.launch.launcher import gpu_in_sight, launch, trainer_modules
from seqtab.tasks.launch.torchrun import process_count
from seqtab.tasks.stages.runner import Run, stage
from seqtab.tasks.stages.shards import map_shards
from seqtab.tasks.tracking.console import progress_bar


@stage
def pretrain(
    run: Run,
    name: str,
    flow: Flow,
    arrays: Entry,
    inputs: list[str],
    views: Entry,
    start: Path | None = None,
) -> Entry:
    """`inputs` are patterns of the array files that this model reads. `start` is weights."""

    def build(out: Path) -> None:
        job = Job(
            flow=flow,
            action="pretrain",
            arrays=arrays.folder,
            recipe=Path(shutil.copy(views.folder / "recipe.json", out)),
            weights=out / "weights.safetensors",
            scratch=scratch_of(out),
            start=start,
        )
        _watch(run, name, job)
        shutil.copy(job.record, out)

    reads = [arrays.only(*inputs), views.only("recipe.json")]
    return run.store.obtain(
        "pretrain", build, reads, trainer_modules(flow), [start] if start else []
    )


@stage
def export(
    run: Run,
    name: str,
    flow: Flow,
    arrays: Entry,
    inputs: list[str],
    trained: Entry,
    id_column: str,
    samples: Path | None = None,
) -> Entry:
    """With `samples`, only the users that the probe reads."""

    def build(out: Path) -> None:
        import numpy as np
        import pyarrow as pa

        from seqtab.data.ids import count_ids, id_batches
        from seqtab.data.outputs import write_embeddings
        from seqtab.data.prepare.samples import sample_of

        job = Job(
            flow=flow,
            action="export",
            arrays=arrays.folder,
            recipe=trained.folder / "recipe.json",
            weights=trained.folder / "weights.safetensors",
            scratch=Path(tempfile.mkdtemp(dir=out)),
            rows=out / "rows.npy" if samples else None,
        )
        ids, count = id_batches(arrays.folder), count_ids(arrays.folder)
        if job.rows:
            np.save(job.rows, rows := sample_of(arrays.folder, samples).rows)
            ids, count = iter([pa.array(rows)]), len(rows)
        _export(run, job, count)
        parts = sorted(job.scratch.glob("part-*.npy"))
        write_embeddings(id_column, ids, parts, out / "embeddings.parquet")
        shutil.rmtree(job.scratch)

    reads = [
        arrays.only(*inputs, "ids.parquet"),
        trained.only("recipe.json", "weights.*"),
        id_column,
        samples and run.store.digest(samples / "probed.parquet"),
    ]
    return run.store.obtain("export", build, reads, trainer_modules(flow))


def _export(run: Run, job: Job, rows: int) -> None:
    """Starting torchrun for one CPU rank would be most of the work."""
    if not run.cluster and (run.jobs > 1 or process_count(run.processes) > 1 or gpu_in_sight()):
        return launch(job, run.processes, jobs=run.jobs)
    from seqtab.train.jobs import export_shard

    count = -(-rows // run.capacity.exported_users)
    map_shards(run.cluster, partial(export_shard, job, count), range(count), gpu=True)


def _initialise(run: Run, job: Job) -> None:
    """The weights of no steps at all."""
    if run.jobs > 1:  # threads would share torch's seed
        return launch(job, 1, jobs=run.jobs)
    from seqtab.train.jobs import do
    from seqtab.train.ranks import Ranks

    job.scratch.mkdir(exist_ok=True)
    do(job, Ranks())


def _watch(run: Run, name: str, job: Job) -> None:
    """Train, showing the losses on the terminal, in W&B and in Prefect as they come."""
    recipe = json.loads(job.recipe.read_bytes())
    steps = recipe["optimisation"]["steps"]
    if steps == 0:  # the untrained encoder has nothing to show
        return _initialise(run, job)
    artifact: Any = None
    with suppress(Exception):  # Prefect's progress bar is not worth a training
        artifact = create_progress_artifact(0, description=f"Pretraining {name}")
    with run.tracker.training(name, recipe) as log, progress_bar(name, steps) as show:

        def tell(point: Progress) -> None:
            show(point)
            log(point)
            if artifact and point.split == "validation":
                with suppress(Exception):
                    update_progress_artifact(artifact, 100 * point.step / steps)

        launch(job, run.processes, tell, run.jobs, run.cluster)
