"""Writes a run's record, run.json, and prepares `seqtab repeat` from one."""

import copy
import json
import os
import platform
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from seqtab.data.integrity import hash_file
from seqtab.data.read.places.copies import is_delta
from seqtab.data.replacing import replace_text
from seqtab.errors import bad_input
from seqtab.machine import threads
from seqtab.pipeline.runner import Entry
from seqtab.project.preflight import check_writable
from seqtab.schemas.project.ads import Project
from seqtab.schemas.project.locations import scheme_of
from seqtab.schemas.project.settings import Tracking
from seqtab.schemas.results.record import RECORD, RunRecord, Trained
from seqtab.schemas.stages import Stage
from seqtab.schemas.training import TrainingRecord
from seqtab.tasks.cache.code import source_digest
from seqtab.tasks.cache.publish import Publication
from seqtab.tasks.tracking.console import warn

_REPEAT_HEADER = "# Written by `seqtab repeat`.\n"


def add_record(
    results: Publication, project: Project, path: Path, stage: Stage, trained: list[Entry]
) -> None:
    """Add run.json to the results: what the run was made from, and the hashes of what it made."""
    store = results.store
    models = {}
    for name, entry in zip(project.models, trained, strict=True):
        how = TrainingRecord.read(entry.folder / "training.json")
        recipe = json.loads((entry.folder / "recipe.json").read_bytes())
        models[name] = Trained(
            recipe=recipe, device=how.device, ranks=how.ranks, threads=how.threads
        )
    versions = {"python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in ("seqtab", "prefect")}
    record = RunRecord(
        project=project.model_dump(mode="json"),
        project_file=os.path.relpath(path.resolve(), results.out.resolve()),
        stage=stage,
        inputs={
            store.origins.get(file, str(file)): digest for file, digest in store.inputs.items()
        },
        models=models,
        threads=threads(),
        code=source_digest(),
        versions=versions | dict(sorted(store.libraries.items())),
        outputs={
            str(f.relative_to(results.out)): digest for f, (_, digest) in results.files.items()
        },
    )

    def build(out: Path) -> None:
        record.write(out / RECORD)

    results.add(store.obtain("record", build, record), RECORD)


def warn_of_other_results(out: Path, project: Project, path: Path) -> None:
    """Warn if `out` holds the results of another project than that in the file `path`."""
    try:
        earlier = RunRecord.read(out / RECORD)
    except (OSError, ValidationError):
        return
    other = (out.resolve() / (earlier.project_file or "")).resolve()
    if other.is_file():
        whose = None if other.samefile(path) else str(other)
    else:  # it was renamed, or written for one run of a notebook, or not recorded
        ours, theirs = _main_table(project.model_dump(mode="json")), _main_table(earlier.project)
        whose = f"which read {theirs}" if Path(theirs).name != Path(ours).name else None
    if whose:
        warn(
            f"Warning: {out} holds the results of another project, {whose}. This run will replace "
            "them. To keep them, press Ctrl-C now and give another --out."
        )


def _main_table(settings: Mapping[str, Any]) -> str:
    source = settings.get("events") or settings.get("sequences")
    return source["path"] if source else "simulated data"


def read_record(file: Path) -> RunRecord:
    try:
        return RunRecord.read(file)
    except (OSError, ValidationError) as error:
        problem = error.strerror if isinstance(error, OSError) else "this is not a run's record"
        raise bad_input(file, str(problem), f"Give the {RECORD} of a run") from None


def prepare_repeat(record: RunRecord, out: Path) -> Path:
    """Check the run's inputs, restore its thread count, and write its project file to `out`."""
    for name, digest in record.inputs.items():
        if not (scheme_of(Path(name)) or is_delta(Path(name))):  # a copy is compared later
            if not Path(name).is_file():
                raise bad_input(name, "this input of the run no longer exists", "Restore it")
            if hash_file(Path(name)) != digest:
                raise bad_input(name, "this file has changed since the run", "Restore it")
    project = out / "project.yaml"
    check_writable(out)
    if out.exists() and any(out.iterdir()) and not _is_repeat(project):
        raise bad_input(out, "this folder already holds other files", "Give another --out")
    # Results are the same byte for byte only with the same ranks, and threads for each rank.
    settings: dict[str, Any] = copy.deepcopy(record.project)
    if settings["wandb"] == Tracking().model_dump(mode="json"):
        del settings["wandb"]  # only a project that mentions W&B is told how to upload to it
    first = next(iter(record.models.values()))
    ranks = settings["train"]["processes"] = max(1, first.ranks // settings["scale"]["nodes"])
    # Cached weights may come from an earlier run, which had another number of threads.
    same = max(1, record.threads // ranks) == first.threads
    os.environ["OMP_NUM_THREADS"] = str(record.threads if same else ranks * first.threads)
    out.mkdir(parents=True, exist_ok=True)
    replace_text(project, _REPEAT_HEADER + yaml.safe_dump(settings, sort_keys=False))
    return project


def _is_repeat(project: Path) -> bool:
    return project.is_file() and project.read_bytes().startswith(_REPEAT_HEADER.encode())


def differences(old: RunRecord, new: RunRecord) -> Iterator[str]:
    """Yield the differences between two runs that may explain why their outputs differ."""
    if old.code != new.code:
        yield "seqtab's code"
    for before, now in ((old.inputs, new.inputs), (old.versions, new.versions)):
        yield from sorted({name for name, _ in before.items() ^ now.items()})
    yield from (
        f"how {name} was trained" for name, how in old.models.items() if how != new.models[name]
    )
