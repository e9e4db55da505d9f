"""The flows that run one project: its pipeline, its report, and the copying of its results."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from prefect import flow

from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.bertis import BertisPipeline
from seqtab.pipeline.runner import Entry
from seqtab.pipeline.wiring import Pipeline
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.bertis import BertisProject
from seqtab.schemas.stages import Stage
from seqtab.tasks.cache.publish import Publication
from seqtab.tasks.stages.ads import report as ads_report
from seqtab.tasks.stages.bertis import report as bertis_report
from seqtab.tasks.stages.reporting import REPORT_FILES, announce, report_failures
from seqtab.tasks.stages.runner import PrefectRunner
from seqtab.tasks.tracking.records import add_record

# The files that a stage contributes to a model's results.
_PUBLISHED = {"export": "embeddings.parquet", "bots": "bots.parquet", "bundle": "model/*"}


@flow(name="seqtab-ads", validate_parameters=False)
def ads(project: AdsProject, store: Path, out: Path, stage: Stage = "report") -> None:
    """Run a project of event logs up to `stage`."""
    run = PrefectRunner.of(project, store)
    pipeline = AdsPipeline(run, project)

    def compare() -> Callable[[], Entry]:
        comparisons = pipeline.comparisons() if project.labels else None
        data = pipeline.validate(), pipeline.encode(), pipeline.ingest()
        return partial(ads_report, run, *data, pipeline.entries_by_model(), comparisons)

    _run(run, pipeline, stage, out, compare)


@flow(name="seqtab-bertis", validate_parameters=False)
def bertis(project: BertisProject, store: Path, out: Path, stage: Stage = "report") -> None:
    """Run a project of integer sequences up to `stage`."""
    run = PrefectRunner.of(project, store)
    pipeline = BertisPipeline(run, project)

    def compare() -> Callable[[], Entry]:
        valid, baselines = pipeline.validate(), pipeline.baselines()
        return partial(bertis_report, run, valid, baselines, pipeline.entries_by_model())

    _run(run, pipeline, stage, out, compare)


def _run(
    run: PrefectRunner,
    pipeline: Pipeline[Any],
    stage: Stage,
    out: Path,
    compare: Callable[[], Callable[[], Entry]],
) -> None:
    """Run the stages and publish their results. `compare` fits the baselines, and returns the
    function that makes the report."""
    last = pipeline.run_to("bundle" if stage == "report" else stage)
    results, models = Publication(run.store, out), pipeline.entries_by_model()
    for model, entries in models.items():
        for name, files in _PUBLISHED.items():
            if name in entries:
                results.add(entries[name], files, into=model)
        if "bundle" in entries:
            results.withdraw(*(f"{model}/{file}" for file in pipeline.optional_files))
    if stage == "report":
        results.commit(outdated=REPORT_FILES)  # now, in case a comparison ends the whole process
        last = [run.attempt("The report", compare()) or report_failures(run)]
        results.add(last[0], *REPORT_FILES)
        results.withdraw(*REPORT_FILES)
    if results.files:
        trained = [entries["pretrain"] for entries in models.values()]
        add_record(results, pipeline.project, stage, trained)
    results.commit()
    announce(run, last, results)
