"""A report as one self-contained page."""

import base64
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from seqtab.schemas.report import Report


def write_report(report: Report, folder: Path) -> None:
    """Write report.html; and public/report.html and report.json, which name no user.

    The figures are in `folder`.
    """
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    images = [base64.b64encode((folder / f.file).read_bytes()).decode() for f in report.figures]
    public = report.model_copy(update={"details": [table.public() for table in report.details]})
    for content, place in ((report, folder), (public, folder / "public")):
        place.mkdir(exist_ok=True)
        (place / "report.html").write_text(page.render(report=content, images=images), "utf-8")
    public.write(folder / "report.json")
