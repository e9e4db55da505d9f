"""The report of a sweep: a row and a point for each trial."""

from functools import partial
from pathlib import Path

from seqtab.report.page import write_report
from seqtab.report.plots import Gallery, plot_estimates
from seqtab.schemas.results.estimates import Estimate
from seqtab.schemas.results.report import Report, ReportTable
from seqtab.schemas.results.sweep import Scores, SweepMetrics


def report(metrics: SweepMetrics, out: Path) -> None:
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
        title="Trials",
        note="Brackets are 95% intervals over cases; the seed is not varied. Losses compare only "
        "between trials with the same targets.",
        columns=["Trial", "Settings", "Parameters", "Validation loss", *panels],
        rows=rows,
    )
    for name, trial in trials.items():
        if trial.scores:
            loss = trial.scores.last_validation_loss["total"]
            panels.setdefault("validation loss", {})[name] = Estimate(
                value=loss, low=loss, high=loss
            )
    gallery = Gallery(out)
    if panels:
        gallery.add("Trials side by side", "trials.png", partial(plot_estimates, panels))
    failed = [name for name, trial in trials.items() if not trial.scores]
    content = Report(
        title="seqtab: a sweep" + (" (simulated data)" if metrics.simulated else ""),
        summary=f"{len(trials)} trials.",
        headline=[table],
        warnings=[f"The loss of {name} was not finite." for name in failed],
        figures=gallery.figures,
        details=[],
        failures=tuple(gallery.failures),
    )
    write_report(content, out)


def _cells(scores: Scores | None, titles: list[str]) -> list[str]:
    if scores is None:
        return ["-", "diverged", *("-" for _ in titles)]
    first, last = scores.first_validation_loss["total"], scores.last_validation_loss["total"]
    figures = (
        scores.figures[title].shown() if title in scores.figures else "-" for title in titles
    )
    return [f"{scores.parameters:,}", f"{first:.4g} → {last:.4g}", *figures]
