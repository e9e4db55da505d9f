"""What `seqtab.run` returns, and how a notebook shows it."""

import html
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from seqtab.api import load
from seqtab.data.scans import read
from seqtab.schemas.results.questions import PREDICTIONS
from seqtab.schemas.results.record import RECORD, RunRecord
from seqtab.schemas.results.segments import ASSIGNMENTS

if TYPE_CHECKING:
    from seqtab.inference.events import EventModel
    from seqtab.inference.sequences import SequenceModel

    _Path = Path
else:
    _Path = type(Path())  # before Python 3.12, Path itself cannot be subclassed


class ReportPath(_Path):
    """The path of report.html. A notebook shows the page itself."""

    def _repr_html_(self) -> str | None:
        if self.suffix != ".html":  # such as its `parent`
            return None
        # In a frame of its own, the page's styles and the notebook's cannot change each other.
        page, style = html.escape(self.read_text("utf-8")), "width: 100%; height: 720px; border: 0"
        return f'<iframe title="seqtab report" sandbox srcdoc="{page}" style="{style}"></iframe>'


@dataclass(frozen=True, repr=False, eq=False)
class RunResult:
    """The results of a run's first model. A table that the project does not ask for is None."""

    model: "EventModel | SequenceModel"
    embeddings: pl.DataFrame
    predictions: pl.DataFrame | None
    bots: pl.DataFrame | None
    segments: pl.DataFrame | None
    metrics: dict[str, Any]
    report: ReportPath

    @classmethod
    def read(cls, out: Path) -> Self:
        """Read the results that a run has written to `out`."""
        record = RunRecord.read(out / RECORD)
        first = next(iter(record.models))
        metrics = out / "metrics.json"  # a run whose report has failed lacks it

        def table(name: str) -> pl.DataFrame | None:
            return read(out / first / name) if f"{first}/{name}" in record.outputs else None

        return cls(
            model=load(out / first / "model"),
            embeddings=read(out / first / "embeddings.parquet"),
            predictions=table(PREDICTIONS),
            bots=table("bots.parquet"),
            segments=table(ASSIGNMENTS),
            metrics=json.loads(metrics.read_bytes()) if metrics.name in record.outputs else {},
            report=ReportPath(out / "report.html"),
        )

    def __repr__(self) -> str:
        return f"<The results in {self.report.parent}, with {len(self.embeddings):,} embeddings>"

    def _repr_html_(self) -> str | None:
        return self.report._repr_html_()
