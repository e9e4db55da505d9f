"""The report stage of the ads flow: `metrics.json` and what the page says."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from seqtab.evaluate.paper import BASELINE
from seqtab.evaluate.table import ModelRun, Rivals, compare
from seqtab.report import bots, plots
from seqtab.report.page import write_report
from seqtab.report.tables import losses_table, shown
from seqtab.schemas.features import Layout
from seqtab.schemas.results.ads import TREES, AdsMetrics
from seqtab.schemas.results.report import Report, ReportTable
from seqtab.schemas.tables import Profile

_INTERVALS = (
    "Brackets are 95% intervals over users, paired for comparisons; the seed is not varied."
)


def report(
    profile: Profile, layout: Layout, runs: Mapping[str, ModelRun], rivals: Rivals | None, out: Path
) -> AdsMetrics:
    metrics = compare(profile, layout, runs, rivals)
    metrics.write(out / "metrics.json")
    summary = f"{_verdict(metrics)}{profile.users:,} users and {profile.events:,} events."
    if profile.outside_window:
        summary += f" {profile.outside_window:,} more events lie outside the window that is read."
    if profile.simulated:
        summary += " The data is simulated: these figures say nothing about real traffic."
    # A table may be copied out of the page, so each one carries the mark.
    mark = " (simulated data)" if profile.simulated else ""
    headline = [
        _probe(metrics, mark),
        _gains(metrics, mark),
        bots.flags_table(metrics, mark),
        _table_1(metrics, mark),
    ]
    details = [
        bots.clusters_table(runs),
        _few_labels(metrics),
        _paper(metrics),
        losses_table({name: run.training for name, run in runs.items()}),
        _views(runs),
        _columns(profile, layout),
    ]
    gallery = _figures(metrics, runs, out)
    content = Report(
        title=f"seqtab: user embeddings{mark}",
        summary=summary,
        headline=[table for table in headline if table.rows],
        warnings=metrics.warnings,
        figures=gallery.figures,
        details=[table for table in details if table.rows],
        failures=tuple(gallery.failures),
    )
    write_report(content, out)
    return metrics


def _verdict(metrics: AdsMetrics) -> str:
    """How the first model's probe compares with the trees, in a sentence for each outcome."""
    name, groups = next(iter(metrics.models)), dict[str, list[str]]()
    for label, result in metrics.labels.items():
        if name in result.rows and (gain := result.rows[name].minus_trees):
            better = "better than" if gain.low > 0 else "worse than" if gain.high < 0 else None
            groups.setdefault(better or "not clearly better or worse than", []).append(label)
    return "".join(
        f"For {', '.join(labels)}, the embeddings of {name} are {outcome} LightGBM on aggregates. "
        for outcome, labels in groups.items()
    )


def _figures(metrics: AdsMetrics, runs: Mapping[str, ModelRun], out: Path) -> plots.Gallery:
    gallery = plots.Gallery(out)
    curves = {
        f"{result.metric}: {label}": {
            who: [
                *((n, e.value) for n, e in row.few_labels.items()),
                (0.8 * result.users, row.score.value),
            ]
            for who, row in result.rows.items()
            if row.few_labels
        }
        for label, result in metrics.labels.items()
        if any(row.few_labels for row in result.rows.values())
    }
    if curves:
        plot = partial(plots.plot_curves, curves, "labelled users")
        gallery.add("With few labels", "few-labels.png", plot)
    trainings = {name: run.training for name, run in runs.items()}
    gallery.add("Losses", "losses.png", partial(plots.plot_losses, trainings))
    maps = {name: (run.geometry.points, run.geometry.flagged) for name, run in runs.items()}
    title = "A map of users: the first two principal components"
    gallery.add(title, "map.png", partial(plots.plot_maps, maps))
    recalls = {name: flags.curve for name, flags in bots.methods(metrics).items() if flags.curve}
    if recalls:
        across = "measured false-positive rate"
        plot = partial(plots.plot_curves, {"recall": recalls}, across, log=False)
        gallery.add("Recall against the false-positive rate", "recall.png", plot)
    return gallery


def _probe(metrics: AdsMetrics, mark: str) -> ReportTable:
    return ReportTable(
        title=f"Are the embeddings better than aggregates?{mark}",
        note="Each score is a mean over held-out folds, and embeddings are read by a linear probe. "
        "The trees (LightGBM) and the linear regression get the default model's own inputs: "
        "aggregates, value counts, attributes and the latest events. The untrained row is the "
        'model before its first step. The row with a "+" averages the predictions of the probe '
        f"and of the trees. {_INTERVALS}",
        columns=["Label", "Features", "Score", f"Minus {TREES}"],
        rows=[
            [
                f"{label} ({result.metric})",
                who,
                shown(row.score),
                row.minus_trees.shown("+.4f") if row.minus_trees and who != TREES else "-",
            ]
            for label, result in metrics.labels.items()
            for who, row in result.rows.items()
        ],
    )


def _gains(metrics: AdsMetrics, mark: str) -> ReportTable:
    name, rows = next(iter(metrics.models)), []
    for label, result in metrics.labels.items():
        if row := result.rows.get(name):
            gains = (row.minus_regression, row.minus_untrained)
            rows.append([label, *(gain.shown("+.4f") if gain else "-" for gain in gains)])
    return ReportTable(
        title=f"What do the network and its training add?{mark}",
        note=f"Each figure is the score of {name} minus that of another row above. Where its "
        "interval includes 0, the data shows no difference.",
        columns=["Label", "Over the regression", "Over the untrained model"],
        rows=rows,
    )


def _table_1(metrics: AdsMetrics, mark: str) -> ReportTable:
    rows = []
    for name, model in metrics.models.items() if BASELINE in metrics.models else ():
        figures = {
            f"{metrics.labels[label].metric}: {label}": c for label, c in model.probe.items()
        }
        if model.bots and (recall := model.bots.methods["clusters"].recall):
            figures["Bot recall, whole clusters"] = recall
        for title, figure in figures.items():
            papers = f"{figure.paper_relative:.2f}" if figure.paper_relative else "-"
            rows.append([title, name, shown(figure.absolute), shown(figure.relative), papers])
    return ReportTable(
        title=f"The paper's Table 1{mark}",
        note=_INTERVALS,
        columns=["Figure", "Model", "Absolute", f"Relative to {BASELINE}", "Paper"],
        rows=sorted(rows, key=lambda row: row[0]),
    )


def _few_labels(metrics: AdsMetrics) -> ReportTable:
    rows = (row for result in metrics.labels.values() for row in result.rows.values())
    counts = sorted({count for row in rows for count in row.few_labels})
    return ReportTable(
        title="Scores with few labels",
        note="One draw of labelled users for each fold, the same for every row.",
        columns=["Label", "Features", *(f"{count:,} labels" for count in counts)],
        rows=[
            [label, who, *(shown(row.few_labels.get(count)) for count in counts)]
            for label, result in metrics.labels.items()
            for who, row in result.rows.items()
            if row.few_labels
        ],
    )


def _paper(metrics: AdsMetrics) -> ReportTable:
    return ReportTable(
        title="How this run differs from the paper's setting",
        note="The paper's ratios come from a month of an advertising service's private traffic.",
        columns=["Model", "Differences"],
        rows=[
            [name, "; ".join(m.differs_from_paper)]
            for name, m in metrics.models.items()
            if m.differs_from_paper
        ],
    )


def _views(runs: Mapping[str, ModelRun]) -> ReportTable:
    def row(run: ModelRun) -> list[str]:
        views = run.views
        counts = (run.training.parameters, run.recipe.optimisation.steps)
        shares = (
            views.truncated_users,
            views.events_seen,
            views.masked_events,
            views.masked_static,
        )
        return [run.recipe.name, *(f"{n:,}" for n in counts), *(f"{s:.1%}" for s in shares)]

    return ReportTable(
        title="What the models saw",
        columns=[
            "Model",
            "Parameters",
            "Steps",
            "Histories cut",
            "Events read one by one",
            "Events masked",
            "Attributes masked",
        ],
        rows=[row(run) for run in runs.values()],
    )


def _columns(profile: Profile, layout: Layout) -> ReportTable:
    unknown = {
        (table, column.name): f"{column.unknown_share:.1%}"
        for table, part in (("events", layout.events), ("users", layout.static))
        for column in part.symbolic
    }
    return ReportTable(
        title="Columns",
        note="Values that too few users have share one unknown entry. For text, words are counted.",
        columns=["Table", "Column", "Kind", "Missing", "Distinct", "Range", "Unknown"],
        rows=[
            [
                *(c.table, c.name, c.kind, f"{c.missing:.1%}", f"{c.distinct:,}"),
                "-" if c.lowest is None else f"{c.lowest:g} to {c.highest:g}",
                unknown.get((c.table, c.name), "-"),
            ]
            for c in profile.columns
        ],
    )
