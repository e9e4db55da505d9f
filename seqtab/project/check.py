"""What `seqtab check` does: all that a run does before training, and a few timed steps."""

import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seqtab.data.capacity import Capacity
from seqtab.data.read.files import file_warnings, find_files
from seqtab.data.tables import info_of
from seqtab.project.rehearsal import encoded, planned, valid
from seqtab.schemas.project.ads import AdsProject, Project
from seqtab.schemas.project.bertis import BertisProject
from seqtab.schemas.tables import Profile

_TIMED_STEPS = 3
_TRAINER_START, _PREFECT_START = 10, 20  # seconds
_PREFECT_MEMORY = 1.0  # GB: its server, the flow's process and torchrun's agent


def check(project: Project) -> Iterator[str]:
    """The lines to print, as they become known."""
    with tempfile.TemporaryDirectory(prefix="seqtab-") as name:
        if isinstance(project, AdsProject):
            yield from _check_events(project, Path(name))
        else:
            yield from _check_sequences(project, Path(name))


def profile_lines(profile: Profile) -> Iterator[str]:
    outside = f", and {profile.outside_window:,} outside the window" * bool(profile.outside_window)
    yield f"{profile.users:,} users and {profile.events:,} events{outside}."
    rows = [["Table", "Column", "Kind", "Missing", "Distinct", "Range"]]
    for c in profile.columns:
        span = "" if c.lowest is None else f"{c.lowest:g} to {c.highest:g}"
        rows.append(
            [c.table, repr(c.name)[1:-1], c.kind, f"{c.missing:.1%}", f"{c.distinct:,}", span]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if profile.columns else ():
        yield "  ".join(
            ["", *(cell.ljust(w) for cell, w in zip(row, widths, strict=True))]
        ).rstrip()
    yield from (f"Warning: {warning}" for warning in profile.warnings)


def _check_events(project: AdsProject, folder: Path) -> Iterator[str]:
    began, tables = time.monotonic(), valid(project, folder)
    yield from profile_lines(profile := Profile.read(folder / "profile.json"))
    encoded(project, tables, folder)
    seconds = _PREFECT_START + time.monotonic() - began

    from seqtab.ads.work import pretraining
    from seqtab.data.encode.arrays import Arrays

    labels = sum(
        len(info_of(table).features) for table in (tables.labels, tables.outcomes) if table
    )
    sampled = min(profile.users, Capacity(project.scale.memory).sampled_users)
    for name in project.models:
        recipe = planned(project, name, folder)
        training = _training_seconds(pretraining, Arrays.open(folder), recipe)
        yield from _recipe_lines(recipe, training)
        # Embedding a user costs about a third of training on it.
        plan = recipe.optimisation
        embedded = profile.users + sampled * bool(labels)  # the untrained encoder's
        seconds += _TRAINER_START + training + training / plan.steps / plan.batch * embedded / 3
        seconds += _evaluation_seconds(sampled, labels, project.bots is not None)
    yield _estimate("A run", seconds)


def _check_sequences(project: BertisProject, folder: Path) -> Iterator[str]:
    from seqtab.bertis.arrays import SequenceArrays, encode
    from seqtab.bertis.read.ingest import ingest
    from seqtab.bertis.read.validate import validate
    from seqtab.bertis.recipes import resolve, settings_for
    from seqtab.bertis.synthetic import corpus_of
    from seqtab.bertis.work import pretraining
    from seqtab.schemas.results.bertis import SequenceProfile

    began = time.monotonic()
    given = {"sequences": project.sequences, "sample": project.sample, "labels": project.labels}
    sources = {name: source for name, source in given.items() if source}
    tables = {name: folder / name for name in ("sequences", *sources)}
    for name, table in tables.items():
        table.mkdir()
        if name in sources:
            ingest(sources[name], find_files(sources[name].path), table)
        elif project.synthetic:
            corpus_of(project.synthetic).save(table)
    paths = {name: source.path for name, source in sources.items()}
    validate(
        tables, {name: str(path) for name, path in paths.items()}, folder, file_warnings(paths)
    )
    profile = SequenceProfile.read(folder / "profile.json")
    counts = ", ".join(f"{count:,} {split}" for split, count in profile.sequences.items())
    yield f"Sequences: {counts}, of {profile.shortest:,} to {profile.longest:,} terms."
    yield f"The longest term has {profile.most_digits:,} digits."
    yield from (f"Warning: {warning}" for warning in profile.warnings)
    encode(tables["sequences"], folder)
    arrays, seconds = SequenceArrays.open(folder), _PREFECT_START + time.monotonic() - began
    for name in project.models:
        settings = settings_for(name, project.train, project.thesis)
        recipe = resolve(name, len(arrays.rows("train")), **settings)
        training = _training_seconds(pretraining, arrays, recipe)
        yield from _recipe_lines(recipe, training)
        seconds += _TRAINER_START + training
    yield _estimate("Without its rules and tests, a run", seconds)


def _training_seconds(pretraining: Any, arrays: object, recipe: Any) -> float:
    from seqtab.train.optimisers import optimiser_for
    from seqtab.train.ranks import Ranks
    from seqtab.train.steps import steps_from

    ranks = Ranks.alone()
    work, steps, times = pretraining(arrays, recipe, ranks), recipe.optimisation.steps, []
    optimiser = optimiser_for(work.model.to(ranks.device), recipe.optimisation)
    # The last steps, as so few are not compiled. The first of them warms up.
    for _, terms in steps_from(max(0, steps - 1 - _TIMED_STEPS), work, optimiser, ranks):
        terms[0].total.item()  # waits for a GPU
        times.append(time.monotonic())
    return (times[-1] - times[0]) / max(1, len(times) - 1) * steps


def _evaluation_seconds(users: int, labels: int, bots: bool) -> float:
    """Probes, baselines and bot rules, as they took on the benchmark's sets with two cores."""
    return labels * (15 + users / 450) + bots * (3 + users / 1000)


def _recipe_lines(recipe: Any, seconds: float) -> Iterator[str]:
    yield f"\n{recipe.name}: training takes about {_duration(seconds)} here, with this recipe:"
    for key, value in recipe.model_dump(mode="json", exclude={"name"}, exclude_none=True).items():
        shown = (
            ", ".join(f"{k} {v}" for k, v in value.items()) if isinstance(value, dict) else value
        )
        yield f"  {key}: {shown}"


def _estimate(what: str, seconds: float) -> str:
    unit = 1 if sys.platform == "darwin" else 1024
    memory = _PREFECT_MEMORY + resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return f"\n{what} takes roughly {_duration(seconds)} and {memory:.1f} GB of memory."


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
