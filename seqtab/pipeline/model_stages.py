"""The stages that any model of either flow goes through: views, pretrain and export."""

import json
import shutil
import tempfile
from pathlib import Path

from seqtab.pipeline.runner import Entry, Runner, folder_of, scratch_of, stage
from seqtab.registry import MODELS
from seqtab.schemas.recipes import ModelSettings, Recipe
from seqtab.schemas.training import Job


@stage
def views(
    run: Runner,
    name: str,
    arrays: Entry,
    inputs: list[str],
    settings: ModelSettings,
    earlier: Recipe | None = None,
) -> Entry:
    """Fix a model's recipe, and describe what it will see of the data.

    `inputs` are patterns of the array files that it reads. An `earlier` recipe is continued.
    """

    def build(out: Path) -> None:
        from seqtab.registry import model_named

        model = model_named(name)
        data = model.open_arrays(arrays.folder)
        recipe = (
            model.continued(data, earlier, settings) if earlier else model.recipe(data, settings)
        )
        recipe.write(out / "recipe.json")
        model.describe(data, recipe).write(out / "views.json")

    reads = [arrays.only(*inputs), name, settings, earlier]
    return run.obtain("views", build, reads, [MODELS[name].module])


@stage
def pretrain(
    run: Runner,
    name: str,
    arrays: Entry,
    inputs: list[str],
    views: Entry,
    start: Path | None = None,
) -> Entry:
    """Train the recipe in `views`, from scratch or from the weights in the file `start`."""

    def build(out: Path) -> None:
        job = Job(
            model=_model_of(views),
            action="pretrain",
            arrays=arrays.folder,
            recipe=Path(shutil.copy(views.folder / "recipe.json", out)),
            weights=out / "weights.safetensors",
            scratch=scratch_of(out),
            start=start,
        )
        run.train(name, job)
        shutil.copy(job.record, out)

    reads = [arrays.only(*inputs), views.only("recipe.json")]
    return run.obtain("pretrain", build, reads, _trainer_code(views), [start] if start else [])


@stage
def export(
    run: Runner,
    name: str,
    arrays: Entry,
    inputs: list[str],
    trained: Entry,
    id_column: str,
    samples: Entry | None = None,
) -> Entry:
    """Embed every row or, given the validate stage as `samples`, the probe's sample."""

    def build(out: Path) -> None:
        import numpy as np
        import pyarrow as pa

        from seqtab.data.ids import count_ids, id_batches
        from seqtab.data.outputs import write_embeddings
        from seqtab.data.prepare.samples import sample_of

        job = Job(
            model=_model_of(trained),
            action="export",
            arrays=arrays.folder,
            recipe=trained.folder / "recipe.json",
            weights=trained.folder / "weights.safetensors",
            scratch=Path(tempfile.mkdtemp(dir=out)),
            rows=out / "rows.npy" if samples else None,
        )
        ids, count = id_batches(arrays.folder), count_ids(arrays.folder)
        if job.rows:
            np.save(job.rows, rows := sample_of(arrays.folder, folder_of(samples)).rows)
            ids, count = iter([pa.array(rows)]), len(rows)
        run.export(job, count)
        parts = sorted(job.scratch.glob("part-*.npy"))
        write_embeddings(id_column, ids, parts, out / "embeddings.parquet")
        shutil.rmtree(job.scratch)

    reads = [
        arrays.only(*inputs, "ids.*"),
        trained.only("recipe.json", "weights.*"),
        id_column,
        samples and samples.only("probed.parquet"),
    ]
    return run.obtain("export", build, reads, _trainer_code(trained))


def _model_of(entry: Entry) -> str:
    return json.loads((entry.folder / "recipe.json").read_bytes())["name"]


def _trainer_code(entry: Entry) -> list[str]:
    """Name the modules that a job runs, for the cache key."""
    return ["seqtab.train.__main__", MODELS[_model_of(entry)].module]
