"""The report stage of the ads flow. It logs to W&B and Prefect, so only a flow run has it."""

import json
from pathlib import Path

from seqtab.pipeline.ads import Comparisons, QuestionEntries
from seqtab.pipeline.ads_stages import LEAKS, folders_of
from seqtab.pipeline.runner import Entry, folder_of, stage
from seqtab.tasks.stages.reporting import obtain_report, track
from seqtab.tasks.stages.runner import PrefectRunner


@stage
def report(
    run: PrefectRunner,
    valid: Entry,
    arrays: Entry,
    tables: dict[str, Entry],
    models: dict[str, dict[str, Entry]],
    comparisons: Comparisons | None,
    questions: QuestionEntries | None,
) -> Entry:
    """Write the page and the metrics. `models` has each model's entries by stage."""

    def build(out: Path) -> None:
        from seqtab.data.encode.arrays import layout_of
        from seqtab.data.prepare.labels import read_labels
        from seqtab.data.prepare.samples import sample_of
        from seqtab.evaluate.table import BaselineRuns, ModelRun, headline_figures
        from seqtab.predict.results import PredictionRuns
        from seqtab.report.ads import report
        from seqtab.schemas.tables import Profile
        from seqtab.segments.results import SegmentRun

        runs = {
            name: ModelRun.read(
                entries["views"].folder,
                entries["pretrain"].folder,
                entries["export"].folder,
                folder_of(entries.get("probe")),
                folder_of(entries.get("bots")),
            )
            for name, entries in models.items()
        }
        folders, baselines = folders_of(tables), None
        if comparisons:
            labelled, fitted, untrained, leaks, blend = comparisons
            ids = sample_of(labelled.folder, valid.folder).ids
            baselines = BaselineRuns(
                read_labels(ids, folders.labels, folders.outcomes),
                {name: entry.folder for name, entry in fitted.items()},
                folder_of(untrained),
                json.loads((leaks.folder / LEAKS).read_bytes()) if leaks else [],
                folder_of(blend),
            )
        profile = Profile.read(valid.folder / "profile.json")
        first = next(iter(models.values()))
        predicted, segments = folder_of(first.get("predict")), folder_of(first.get("segments"))
        segmented = SegmentRun.read(segments, predicted) if segments else None
        answers = PredictionRuns.read(predicted, *map(folder_of, questions or ()))
        layout = layout_of(arrays.folder)
        metrics = report(profile, layout, runs, baselines, answers, out, segmented)
        track(run, out, headline_figures(metrics), {n: e["bundle"] for n, e in models.items()})

    return obtain_report(run, "ads", build, [valid, arrays, tables, models, comparisons, questions])
