"""The stages that run under torchrun, for any flow."""

import json
import shutil
from pathlib import Path
from typing import Any

from prefect.artifacts import create_progress_artifact, update_progress_artifact

from seqtab.schemas.training import Flow, Job, Progress
from seqtab.tasks.console import progress_bar
from seqtab.tasks.launcher import launch, launch_brief, trainer_modules
from seqtab.tasks.stage import Run, stage
from seqtab.tasks.store import Entry, scratch_of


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
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.data.ids import original_ids
        from seqtab.data.outputs import write_embeddings

        job = Job(
            flow=flow,
            action="export",
            arrays=arrays.folder,
            recipe=trained.folder / "recipe.json",
            weights=trained.folder / "weights.safetensors",
            scratch=out / "parts",
        )
        launch_brief(job, run.processes, run.jobs)
        parts = sorted(job.scratch.glob("part-*.npy"))
        write_embeddings(id_column, original_ids(arrays.folder), parts, out / "embeddings.parquet")
        shutil.rmtree(job.scratch)

    reads = [
        arrays.only(*inputs, "ids.parquet"),
        trained.only("recipe.json", "weights.*"),
        id_column,
    ]
    return run.store.obtain("export", build, reads, trainer_modules(flow))


def _watch(run: Run, name: str, job: Job) -> None:
    """Train, showing the losses on the terminal, in W&B and in Prefect as they come."""
    recipe = json.loads(job.recipe.read_bytes())
    steps = recipe["optimisation"]["steps"]
    if steps == 0:  # the untrained encoder has nothing to show
        return launch_brief(job, run.processes, run.jobs)
    artifact: Any = create_progress_artifact(0, description=f"Pretraining {name}")
    with run.tracker.training(name, recipe) as log, progress_bar(name, steps) as show:

        def tell(point: Progress) -> None:
            show(point)
            log(point)
            if point.split == "validation":
                update_progress_artifact(artifact, 100 * point.step / steps)

        launch(job, run.processes, tell, run.jobs)
