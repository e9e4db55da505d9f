"""A report as one self-contained page."""

import base64
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from seqtab.schemas.report import Report


def write_report(report: Report, folder: Path) -> None:
    """Write report.html, and report.json for other renderings. The figures are in `folder`."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    images = [base64.b64encode((folder / f.file).read_bytes()).decode() for f in report.figures]
    page = environment.from_string(template).render(report=report, images=images)
    (folder / "report.html").write_text(page, encoding="utf-8")
    report.write(folder / "report.json")
