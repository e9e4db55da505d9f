"""Handing a report to W&B, to Prefect and to the terminal."""

from collections.abc import Mapping
from pathlib import Path

from prefect.artifacts import create_markdown_artifact

from seqtab.report.text import markdown, print_report
from seqtab.schemas.project import Project
from seqtab.schemas.report import Report
from seqtab.schemas.stages import Stage
from seqtab.tasks.console import say
from seqtab.tasks.publish import Publication
from seqtab.tasks.records import add_record
from seqtab.tasks.stage import Built, Run
from seqtab.tasks.store import Entry

_SYNC = "wandb-sync.txt"


def track(run: Run, out: Path, figures: Mapping[str, float], bundles: Mapping[str, Entry]) -> None:
    run.tracker.report(out, figures, {name: b.folder / "model" for name, b in bundles.items()})
    # A cached report logs nothing new, and repeats this command instead.
    (out / _SYNC).write_text(run.tracker.sync_command() or "", encoding="utf-8")


def post_artifact(report: Entry, flow: str) -> None:
    content = Report.read(report.folder / "report.json")
    create_markdown_artifact(markdown(content), f"seqtab-{flow}", content.title)


def finish(run: Run, project: Project, stage: Stage, built: Built, results: Publication) -> None:
    if results.files:
        add_record(results, project, stage, built["pretrain"])
    results.commit()
    announce(run, built[stage], results)


def announce(run: Run, last: list[Entry], results: Publication) -> None:
    """Say where the results are. `last` are the entries of the stage that was asked for."""
    command, folder = run.tracker.sync_command(), last[0].folder
    if _SYNC in last[0].files:
        print_report(Report.read(folder / "report.json"))
        command = command or (folder / _SYNC).read_text(encoding="utf-8")
        places = [f"Report: {results.out / 'report.html'}"]
    else:
        places = [f"Stage output: {entry.folder}" for entry in last]
        if results.files:
            places.append(f"Results: {results.out}")
    say("")
    if command:
        say(f"W&B was logged offline. To upload it: {command}")
    say("\n".join(places))
