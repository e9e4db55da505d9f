"""Hands a report to W&B, to Prefect and to the terminal."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from prefect.artifacts import create_markdown_artifact

from seqtab.errors import IncompleteError
from seqtab.pipeline.runner import Entry, stage
from seqtab.report.page import CONTENT, add_failures
from seqtab.report.text import markdown, print_report
from seqtab.schemas.results.report import Report
from seqtab.tasks.cache.publish import Publication
from seqtab.tasks.cache.store import INCOMPLETE
from seqtab.tasks.stages.runner import PrefectRunner
from seqtab.tasks.tracking.console import say
from seqtab.tasks.tracking.outages import SERVER

REPORT_FILES = ("report.html", "metrics.json")
_SYNC = "wandb-sync.txt"


def track(
    run: PrefectRunner, out: Path, figures: Mapping[str, float], bundles: Mapping[str, Entry]
) -> None:
    """Log the report in `out` to W&B, and make it name all that has failed, W&B included."""
    add_failures(out, run.failures)
    run.tracker.report(out, figures, {name: b.folder / "model" for name, b in bundles.items()})
    # A cached report logs nothing new, and repeats this command instead.
    (out / _SYNC).write_text(run.tracker.sync_command() or "", encoding="utf-8")
    if failures := add_failures(out, run.failures):
        # Only now, so that no error's text is uploaded: it may quote a user's values.
        metrics = json.loads((out / "metrics.json").read_bytes())
        metrics["failures"] = [failure.model_dump() for failure in failures]
        (out / "metrics.json").write_text(json.dumps(metrics, indent=1) + "\n", encoding="utf-8")
        (out / INCOMPLETE).touch()


def obtain_report(
    run: PrefectRunner, flow: str, build: Callable[[Path], None], reads: object
) -> Entry:
    """Return the entry of a report stage, and post its tables to Prefect."""

    def obtain() -> Entry:
        return run.obtain("report", build, [reads, run.tracker.settings, run.failures])

    entry = obtain()
    if not SERVER.wait():  # the user has been told
        return entry
    content = Report.read(entry.folder / "public" / CONTENT)
    posted = run.attempt(
        "The upload to Prefect",
        lambda: create_markdown_artifact(markdown(content), f"seqtab-{flow}", content.title),
    )
    return entry if posted else obtain()  # again, to say so


@stage
def report_failures(run: PrefectRunner) -> Entry:
    """Write a bare page that says why there is no report."""

    def build(out: Path) -> None:
        from seqtab.report.page import write_failures_alone

        write_failures_alone(run.failures, out)

    return run.obtain("report", build, run.failures)


def announce(run: PrefectRunner, last: list[Entry], results: Publication) -> None:
    """Say where the results are, and raise if some part is missing from them.

    `last` are the entries of the stage that was asked for.
    """
    command, folder, failures = run.tracker.sync_command(), last[0].folder, run.failures
    if CONTENT in last[0].files:
        print_report(report := Report.read(folder / CONTENT))
        if not command and _SYNC in last[0].files:
            command = (folder / _SYNC).read_text(encoding="utf-8")
        places, failures = [f"Report: {results.out / 'report.html'}"], list(report.failures)
    else:
        places = [f"Stage output: {entry.folder}" for entry in last]
        if results.files:
            places.append(f"Results: {results.out}")
    say("")
    if command and run.tracker.settings.model_fields_set:  # others may never have heard of W&B
        say(f"W&B was logged offline. To upload it: {command}")
    say("\n".join(places))
    if failures:
        causes = "\n".join(f"  {failure}" for failure in dict.fromkeys(failures))
        raise IncompleteError(f"the run is incomplete. All else was written, but:\n{causes}")
