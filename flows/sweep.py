"""The flow behind `seqtab sweep`: a mapped task for each trial, and then one report on all."""

import json
from pathlib import Path
from typing import Any

from prefect import flow, task, unmapped
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed
from prefect.task_runners import ThreadPoolTaskRunner

from seqtab.errors import DivergedError
from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.choice import pipeline_for
from seqtab.pipeline.runner import Entry
from seqtab.project.trials import PlannedTrial, plan_trials
from seqtab.schemas.project.ads import Project
from seqtab.schemas.results.sweep import Scores, SweepMetrics, Trial
from seqtab.tasks.cache.locations import default_sweep_out, store_in
from seqtab.tasks.cache.publish import Publication
from seqtab.tasks.stages import sweep as scoring
from seqtab.tasks.stages.reporting import REPORT_FILES, announce
from seqtab.tasks.stages.runner import PrefectRunner
from seqtab.tasks.tracking.console import say
from seqtab.tasks.tracking.outages import call_flow
from seqtab.tasks.tracking.records import warn_of_other_results


def run_sweep(jobs: int, **parameters: Any) -> None:
    """Start the flow with a thread for each of the `jobs` trials that may run at once."""
    runner: Any = ThreadPoolTaskRunner(max_workers=jobs)
    call_flow(sweep.with_options(task_runner=runner), jobs=jobs, **parameters)


@flow(name="seqtab-sweep")
def sweep(project: str, vary: list[str], out: str | None, overrides: list[str], jobs: int) -> None:
    """Train a project with every combination of the settings in `vary`, and compare them."""
    path = Path(project).absolute()
    planned = plan_trials(path, vary, overrides)
    run = PrefectRunner.of(planned[0].project, store_in(path.parent), jobs)
    results = Publication(run.store, Path(out).absolute() if out else default_sweep_out(path))
    warn_of_other_results(results.out, planned[0].project, path)
    # The early stages run first, so that bad input is found before any training starts.
    pipelines = [pipeline_for(run, each.project) for each in planned]
    for pipeline in pipelines:
        pipeline.run_to("views")
    names = [f"{number}/{len(planned)}" for number in range(1, len(planned) + 1)]
    outcomes = trial.map(unmapped(run), names, planned).result()
    profile = json.loads((pipelines[0].validate().folder / "profile.json").read_bytes())
    report = scoring.report(run, SweepMetrics(simulated=profile["simulated"], trials=outcomes))
    results.add(report, *REPORT_FILES)
    results.commit()
    announce(run, [report], results)


@task(task_run_name="trial {name}", cache_policy=NO_CACHE, persist_result=False)
def trial(run: PrefectRunner, name: str, planned: PlannedTrial) -> Any:
    """Train and score one trial. One that diverges has no scores, and the sweep goes on."""
    model = planned.project.models[0]
    title = " ".join([model, *planned.settings])
    say(f"Trial {name}: {title}")
    try:
        entry = _score(run.for_trial(planned.project, title), model, planned.project)
    except DivergedError as error:
        say(f"Trial {name} diverged: {error}")
        return Trial(model=model, settings=planned.settings, scores=None)
    scores = Scores.read(entry.folder / "scores.json")
    outcome = Trial(model=model, settings=planned.settings, scores=scores)
    return Completed(name="Cached", data=outcome) if entry.cached else outcome


def _score(run: PrefectRunner, model: str, project: Project) -> Entry:
    """Pretrain the model, and measure it on whatever its project has to test it with."""
    pipeline = pipeline_for(run, project)
    trained = pipeline.pretrain(model)
    if not isinstance(pipeline, AdsPipeline):
        corpus, cases = pipeline.ingest()["sequences"], pipeline.project.cases.test
        return scoring.score_sequences(run, model, trained, corpus, pipeline.encode(), cases)
    if pipeline.project.labels or pipeline.project.bots:
        pipeline.bundle(model)
    entries = pipeline.entries_by_model()[model]
    return scoring.score_users(run, model, trained, entries.get("probe"), entries.get("bots"))
