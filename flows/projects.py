"""The flow that runs one project: its pipeline, its report, and the copying of its results."""

from functools import partial
from pathlib import Path

from prefect import flow

from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.bertis import BertisPipeline
from seqtab.pipeline.choice import pipeline_for
from seqtab.pipeline.runner import Entry
from seqtab.schemas.project.ads import Project
from seqtab.schemas.results.questions import BACKTESTS, PREDICTIONS
from seqtab.schemas.results.segments import ASSIGNMENTS
from seqtab.schemas.stages import Stage, reaches
from seqtab.tasks.cache.publish import Publication
from seqtab.tasks.stages.ads import report as ads_report
from seqtab.tasks.stages.bertis import report as bertis_report
from seqtab.tasks.stages.reporting import REPORT_FILES, announce, report_failures
from seqtab.tasks.stages.runner import PrefectRunner
from seqtab.tasks.tracking.records import add_record

# The files that a stage contributes to a model's results.
_PUBLISHED = {
    "export": "embeddings.parquet",
    "predict": PREDICTIONS,
    "segments": ASSIGNMENTS,
    "bots": "bots.parquet",
    "bundle": "model/*",
}


@flow(validate_parameters=False)
def run_project(project: Project, path: Path, store: Path, out: Path, stage: Stage) -> None:
    """Run a project's stages up to `stage`, and copy their results to `out`."""
    run = PrefectRunner.of(project, store)
    pipeline = pipeline_for(run, project)
    last = pipeline.run_to("bundle" if stage == "report" else stage)
    results = Publication(run.store, out)
    of_report = [*REPORT_FILES, *(f"{model}/{BACKTESTS}" for model in project.models)]
    # New results are copied before each further step, in case LightGBM ends the whole process.
    _collect(results, pipeline)
    if isinstance(pipeline, AdsPipeline) and pipeline.project.predicts and reaches(stage, "bundle"):
        if results.would_change(_PUBLISHED["export"]):
            results.commit(outdated=of_report)
        pipeline.add_predictions()
        _collect(results, pipeline)
        last = pipeline.run_to("bundle")
    if stage == "report":
        results.commit(outdated=of_report)
        last = [_report(run, pipeline, results) or report_failures(run)]
        results.add(last[0], *REPORT_FILES)
        results.withdraw(*of_report)
    if results.files:
        trained = [entries["pretrain"] for entries in pipeline.entries_by_model().values()]
        add_record(results, project, path, stage, trained)
    results.commit()
    announce(run, last, results)


def _collect(results: Publication, pipeline: AdsPipeline | BertisPipeline) -> None:
    """Add the files of every finished stage to the results."""
    for model, entries in pipeline.entries_by_model().items():
        for name, files in _PUBLISHED.items():
            if name in entries:
                results.add(entries[name], files, into=model)
        if "bundle" in entries:
            results.withdraw(*(f"{model}/{file}" for file in pipeline.optional_files))


def _report(
    run: PrefectRunner, pipeline: AdsPipeline | BertisPipeline, results: Publication
) -> Entry | None:
    """Run the back-tests and the baselines, and make the report. Return None if that fails."""
    valid, models = pipeline.validate(), pipeline.entries_by_model()
    if isinstance(pipeline, AdsPipeline):
        questions = pipeline.backtests() if pipeline.project.questions else None
        if questions and questions.backtest:
            results.add(questions.backtest, BACKTESTS, into=pipeline.project.models[0])
        comparisons = pipeline.comparisons() if pipeline.project.labels else None
        arrays, tables = pipeline.encode(), pipeline.ingest()
        report = partial(ads_report, run, valid, arrays, tables, models, comparisons, questions)
    else:
        report = partial(bertis_report, run, valid, pipeline.baselines(), models)
    return run.attempt("The report", report)
