"""Writes a report as one self-contained HTML page."""

import base64
import re
from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from seqtab.schemas.results.report import Failure, Report

CONTENT = "report.json"


def write_report(report: Report, folder: Path) -> None:
    """Write report.html and its content to `folder`, which already holds the plots.

    A copy that names no user goes to public/, for uploading.
    """
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["split_at_code"] = re.compile("`([^`]+)`").split
    page = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    files = (figure.file for figure in report.all_figures)
    images = {file: base64.b64encode((folder / file).read_bytes()).decode() for file in files}
    for content, place in ((report, folder), (report.public(), folder / "public")):
        place.mkdir(exist_ok=True)
        (place / "report.html").write_text(page.render(report=content, images=images), "utf-8")
        content.write(place / CONTENT)


def add_failures(folder: Path, failures: Iterable[Failure]) -> tuple[Failure, ...]:
    """Add `failures` to a written report, and return all the failures that it now lists."""
    report = Report.read(folder / CONTENT)
    if (every := tuple(dict.fromkeys([*report.failures, *failures]))) != report.failures:
        write_report(report.model_copy(update={"failures": every}), folder)
    return every


def write_failures_alone(failures: Iterable[Failure], folder: Path) -> None:
    """Write a page that only lists the failures, for a run whose report could not be made."""
    summary = "The embeddings and the model folder were written, but the results are missing."
    write_report(Report(title="seqtab", summary=summary, failures=tuple(failures)), folder)
