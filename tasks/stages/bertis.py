"""The report stage of the bertis flow. It logs to W&B and Prefect, so only a flow run has it."""

from pathlib import Path

from seqtab.pipeline.runner import Entry, folder_of, stage
from seqtab.tasks.stages.reporting import obtain_report, track
from seqtab.tasks.stages.runner import PrefectRunner


@stage
def report(
    run: PrefectRunner, valid: Entry, baselines: Entry | None, models: dict[str, dict[str, Entry]]
) -> Entry:
    """Write the page and the metrics. `models` has each model's entries by stage."""

    def build(out: Path) -> None:
        from seqtab.report.bertis import headline_figures, report

        folders = {
            name: (e["views"].folder, e["pretrain"].folder, folder_of(e.get("evaluate")))
            for name, e in models.items()
        }
        metrics = report(valid.folder, folder_of(baselines), folders, out)
        track(run, out, headline_figures(metrics), {n: e["bundle"] for n, e in models.items()})

    return obtain_report(run, "bertis", build, [valid, baselines, models])
