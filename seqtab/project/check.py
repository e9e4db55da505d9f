"""The command `seqtab check`: runs the stages before training, and times a few training steps."""

import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seqtab.ads.features.aggregates import duration
from seqtab.data.capacity import Capacity
from seqtab.data.outputs import count_rows
from seqtab.data.tables import info_of, shard_path
from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.choice import pipeline_for
from seqtab.pipeline.runner import Runner
from seqtab.project.questions import question_lines
from seqtab.registry import model_named
from seqtab.schemas.project.ads import AdsProject, Project
from seqtab.schemas.results.bertis import SequenceProfile
from seqtab.schemas.results.questions import BACKTEST_PLAN, BacktestPlan
from seqtab.schemas.tables import Profile

_TIMED_STEPS = 3
_TRAINER_START, _PREFECT_START = 10, 20  # seconds
_PREFECT_MEMORY = 1.0  # GB: its server, the flow's process and torchrun's agent


def check(project: Project) -> Iterator[str]:
    """Yield the lines to print, as they become known."""
    with tempfile.TemporaryDirectory(prefix="seqtab-") as folder:
        began = time.monotonic()
        pipeline = pipeline_for(Runner(Path(folder), Capacity(project.scale.memory)), project)
        profile = pipeline.validate().folder / "profile.json"
        if isinstance(project, AdsProject):
            yield from profile_lines(Profile.read(profile))
        else:
            yield from _sequence_lines(SequenceProfile.read(profile))
        if isinstance(pipeline, AdsPipeline) and pipeline.project.questions:
            yield from question_lines(pipeline.questions().folder)
        arrays = pipeline.encode().folder
        if isinstance(pipeline, AdsPipeline):
            pipeline.check_verdicts()
        seconds = _PREFECT_START + time.monotonic() - began
        for name in project.models:
            model = model_named(name)
            recipe = model.read_recipe(pipeline.views(name).folder / "recipe.json")
            training = _training_seconds(model, model.open_arrays(arrays), recipe)
            yield from _recipe_lines(recipe, training)
            seconds += _TRAINER_START + training
            if isinstance(pipeline, AdsPipeline):
                per_user = training / recipe.optimisation.steps / recipe.optimisation.batch
                seconds += _seconds_after_training(pipeline, Profile.read(profile).users, per_user)
                if name == project.models[0] and pipeline.project.questions:
                    seconds += _seconds_for_questions(pipeline, seconds - _PREFECT_START)
        what = "A run" if isinstance(project, AdsProject) else "Without its rules and tests, a run"
        yield _estimate(what, seconds)


def profile_lines(profile: Profile) -> Iterator[str]:
    """Yield the counts, a table of the columns, and the warnings."""
    yield f"There are {profile.users:,} users and {profile.events:,} events."
    if profile.outside_window:
        yield f"Another {profile.outside_window:,} events lie outside `as_of` and `lookback`."
    rows = [["Table", "Column", "Kind", "Missing", "Distinct", "Range"]]
    for c in profile.columns:
        span = "" if c.lowest is None else f"{c.lowest:g} to {c.highest:g}"
        name = repr(c.name)[1:-1]  # with control characters escaped
        rows.append([c.table, name, c.kind, f"{c.missing:.1%}", f"{c.distinct:,}", span])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if profile.columns else ():
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
    yield from (f"Warning: {warning}" for warning in profile.warnings)


def _sequence_lines(profile: SequenceProfile) -> Iterator[str]:
    counts = ", ".join(f"{count:,} {split}" for split, count in profile.sequences.items())
    yield f"The sequences are split into {counts}."
    yield f"They have {profile.shortest:,} to {profile.longest:,} terms."
    yield f"The longest term has {profile.most_digits:,} digits."
    yield from (f"Warning: {warning}" for warning in profile.warnings)


def _training_seconds(model: Any, arrays: object, recipe: Any) -> float:
    """Estimate the whole training from a few steps."""
    from seqtab.train.optimisers import optimiser_for
    from seqtab.train.ranks import Ranks
    from seqtab.train.steps import steps_from

    ranks = Ranks.alone()
    work, steps, times = model.objective(arrays, recipe, ranks), recipe.optimisation.steps, []
    optimiser = optimiser_for(work.model.to(ranks.device), recipe.optimisation)
    # The last steps, as so few are not compiled. The first of them warms up.
    for _, terms in steps_from(max(0, steps - 1 - _TIMED_STEPS), work, optimiser, ranks):
        terms[0].total.item()  # waits for a GPU
        times.append(time.monotonic())
    return (times[-1] - times[0]) / max(1, len(times) - 1) * steps


def _seconds_after_training(pipeline: AdsPipeline, users: int, per_user: float) -> float:
    """Estimate a model's export and evaluation. `per_user` is the time to train on one user."""
    tables = pipeline.ingest()
    labels = sum(
        len(info_of(tables[n].folder).features) for n in ("labels", "outcomes") if n in tables
    )
    sampled = min(users, pipeline.run.capacity.sampled_users)
    embedded = users + sampled if labels else users  # the untrained model embeds the sample too
    # Embedding a user costs about a third of training on it. The other figures were measured on
    # the benchmarks' data sets, with two cores.
    seconds = per_user * embedded / 3 + labels * (20 + sampled / 330)
    return seconds + 3 + sampled / 1000 if pipeline.project.bots else seconds


def _seconds_for_questions(pipeline: AdsPipeline, so_far: float) -> float:
    """Estimate the blends and the back-tests. `so_far` is the time from files to embeddings."""
    plan = pipeline.questions().folder
    backtests = len(BacktestPlan.read(plan / BACKTEST_PLAN).dates)
    rows = count_rows(shard_path(plan, 0))
    fits = len(pipeline.project.questions) * (1 + rows / 6000) + rows / 6000
    return fits + backtests * (fits + 0.7 * so_far)


def _recipe_lines(recipe: Any, seconds: float) -> Iterator[str]:
    plan, encoder = recipe.optimisation, recipe.encoder
    yield f"\n{recipe.name}: training takes about {duration(seconds)} on this machine."
    yield (
        f"  It takes {plan.steps:,} steps with batches of {plan.batch:,}, "
        f"using {plan.optimiser} at a learning rate of {plan.learning_rate:g}."
    )
    shape = f"depth {encoder.blocks}, width {encoder.width} and {encoder.heads} attention heads"
    yield f"  Its transformer has {shape}."


def _estimate(what: str, seconds: float) -> str:
    unit = 1 if sys.platform == "darwin" else 1024
    memory = _PREFECT_MEMORY + resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return f"\n{what} takes roughly {duration(seconds)} and {memory:.1f} GB of memory."
