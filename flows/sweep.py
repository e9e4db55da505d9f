"""One project under many settings: a mapped task for each trial, then one report."""

import json
from pathlib import Path
from typing import Any

from prefect import flow, task, unmapped
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed
from prefect.task_runners import ThreadPoolTaskRunner

from seqtab.errors import DivergedError
from seqtab.flows import ads, bertis
from seqtab.project.loading import Planned, plan_trials
from seqtab.schemas.project.ads import AdsProject, Project
from seqtab.schemas.results.sweep import SweepMetrics, Trial
from seqtab.schemas.stages import Stage
from seqtab.tasks.cache.locations import default_sweep_out, store_in
from seqtab.tasks.cache.publish import Publication
from seqtab.tasks.cache.store import Entry
from seqtab.tasks.stages import sweep as scoring
from seqtab.tasks.stages.reporting import REPORT_FILES, announce
from seqtab.tasks.stages.runner import Built, Run
from seqtab.tasks.tracking.console import say


def run_sweep(jobs: int, **parameters: Any) -> None:
    runner: Any = ThreadPoolTaskRunner(max_workers=jobs)
    sweep.with_options(task_runner=runner)(jobs=jobs, **parameters)


@flow(name="seqtab-sweep")
def sweep(project: str, vary: list[str], out: str | None, overrides: list[str], jobs: int) -> None:
    path = Path(project).absolute()
    planned = plan_trials(path, vary, overrides)
    run = Run.of(planned[0].project, store_in(path.parent), jobs)
    results = Publication(run.store, Path(out).absolute() if out else default_sweep_out(path))
    # Bad input shows before any training, and trials find what they share already built.
    prepared = [_build(run, each.project, "views") for each in planned]
    names = [f"{number}/{len(planned)}" for number in range(1, len(planned) + 1)]
    outcomes = trial.map(unmapped(run), names, planned).result()
    profile = json.loads((prepared[0]["validate"][0].folder / "profile.json").read_bytes())
    report = scoring.report(run, SweepMetrics(simulated=profile["simulated"], trials=outcomes))
    results.add(report, *REPORT_FILES)
    results.commit()
    announce(run, [report], results)


@task(task_run_name="trial {name}", cache_policy=NO_CACHE, persist_result=False)
def trial(run: Run, name: str, planned: Planned) -> Any:
    model = planned.project.models[0]
    title = " ".join([model, *planned.settings])
    say(f"Trial {name}: {title}")
    try:
        entry = _score(run.for_trial(planned.project, title), model, planned.project)
    except DivergedError as error:
        say(f"Trial {name} diverged: {error}")
        return Trial(model=model, settings=planned.settings, scores=None)
    outcome = Trial(model=model, settings=planned.settings, scores=scoring.scores_of(entry))
    return Completed(name="Cached", data=outcome) if entry.cached else outcome


def _score(run: Run, model: str, project: Project) -> Entry:
    if isinstance(project, AdsProject):
        built = _build(run, project, "bundle" if project.labels or project.bots else "pretrain")
        probe, bots = (built[stage][0] if stage in built else None for stage in ("probe", "bots"))
        return scoring.score_users(run, model, built["pretrain"][0], probe, bots)
    built = _build(run, project, "pretrain")
    (trained,), (arrays,) = built["pretrain"], built["encode"]
    return scoring.score_sequences(
        run, model, trained, built["ingest"][0], arrays, project.cases.test
    )


def _build(run: Run, project: Project, stage: Stage) -> Built:
    unpublished = Publication(run.store, Path())
    if isinstance(project, AdsProject):
        return ads.build(run, project, stage, unpublished)
    return bertis.build(run, project, stage, unpublished)
