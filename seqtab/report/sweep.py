"""The report of a sweep, which sets its trials side by side."""

from pathlib import Path

from seqtab.report.page import write_report
from seqtab.report.plots import Gallery, plot_estimates
from seqtab.report.tables import INTERVALS, shown
from seqtab.schemas.results.estimates import Estimate
from seqtab.schemas.results.report import Report, ReportTable
from seqtab.schemas.results.sweep import Scores, SweepMetrics


def report(metrics: SweepMetrics, out: Path) -> None:
    """Write the report and metrics.json to `out`."""
    metrics.write(out / "metrics.json")
    trials = {f"trial {number}": trial for number, trial in enumerate(metrics.trials, 1)}
    panels: dict[str, dict[str, Estimate]] = {}
    for name, trial in trials.items():
        for title, figure in (trial.scores.figures if trial.scores else {}).items():
            panels.setdefault(title, {})[name] = figure
    rows = [
        [name, " ".join([trial.model, *trial.settings]), *_cells(trial.scores, list(panels))]
        for name, trial in trials.items()
    ]
    table = ReportTable(
        title="How did each trial do?",
        note="The validation loss is shown before and after training. It can only be compared "
        f"between trials that are trained on the same tasks. {INTERVALS}",
        columns=["Trial", "Settings", "Parameters", "Validation loss", *panels],
        rows=rows,
    )
    for name, trial in trials.items():
        if trial.scores:
            loss = trial.scores.last_validation_loss["total"]
            point = Estimate(value=loss, low=loss, high=loss)
            panels.setdefault("validation loss", {})[name] = point
    gallery = Gallery(out)
    if panels:
        title = "Each dot is a trial's result, and its line is the 95% interval."
        gallery.add(title, "trials.png", plot_estimates, panels)
    failed = [name for name, trial in trials.items() if not trial.scores]
    content = Report(
        title="seqtab: a sweep" + (" (simulated data)" if metrics.simulated else ""),
        summary=f"This sweep compares {len(trials)} trials, each a model with its own settings.",
        headline=[table],
        warnings=[f"Training diverged in {name}: its loss was not finite." for name in failed],
        figures=gallery.figures,
        failures=tuple(gallery.failures),
    )
    write_report(content, out)


def _cells(scores: Scores | None, titles: list[str]) -> list[str]:
    if scores is None:
        return ["-", "diverged", *("-" for _ in titles)]
    first, last = scores.first_validation_loss["total"], scores.last_validation_loss["total"]
    figures = (shown(scores.figures.get(title)) for title in titles)
    return [f"{scores.parameters:,}", f"{first:.4g} → {last:.4g}", *figures]
