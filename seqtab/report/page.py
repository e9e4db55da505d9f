"""A report as one self-contained page."""

import base64
from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from seqtab.schemas.results.report import Failure, Report

CONTENT = "report.json"


def write_report(report: Report, folder: Path) -> None:
    """Write the page and its content, and both again in public/, where they name no user.

    The figures are in `folder`.
    """
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    images = [base64.b64encode((folder / f.file).read_bytes()).decode() for f in report.figures]
    for content, place in ((report, folder), (report.public(), folder / "public")):
        place.mkdir(exist_ok=True)
        (place / "report.html").write_text(page.render(report=content, images=images), "utf-8")
        content.write(place / CONTENT)


def add_failures(folder: Path, failures: Iterable[Failure]) -> tuple[Failure, ...]:
    """Make a written report name these failures too. Returns all that it names."""
    report = Report.read(folder / CONTENT)
    if (every := tuple(dict.fromkeys([*report.failures, *failures]))) != report.failures:
        write_report(report.model_copy(update={"failures": every}), folder)
    return every


def write_failures_alone(failures: Iterable[Failure], folder: Path) -> None:
    """The page of a run whose report itself has failed."""
    report = Report(
        title="seqtab",
        summary="The embeddings and the model folder were written, but not their figures.",
        headline=[],
        warnings=[],
        figures=[],
        details=[],
        failures=tuple(failures),
    )
    write_report(report, folder)
