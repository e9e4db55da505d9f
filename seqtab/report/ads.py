"""The report stage of the ads flow: `metrics.json` and what the page says."""

from collections.abc import Mapping
from pathlib import Path

from seqtab.evaluate.table import ModelRun, compare
from seqtab.report.page import write_report
from seqtab.report.plots import plot_estimates, plot_losses
from seqtab.report.tables import losses_table, shown
from seqtab.schemas.ads_metrics import AdsMetrics, Comparison
from seqtab.schemas.features import Layout
from seqtab.schemas.metrics import Estimate
from seqtab.schemas.report import Figure, Report, Table
from seqtab.schemas.tables import Profile

_INTERVALS = "Brackets are 95% intervals over users, paired for ratios; the seed is not varied."


def report(profile: Profile, layout: Layout, runs: Mapping[str, ModelRun], out: Path) -> AdsMetrics:
    metrics = compare(profile, layout, runs)
    metrics.write(out / "metrics.json")
    trainings = {name: run.training for name, run in runs.items()}
    plot_losses(trainings, out / "losses.png")
    figures = [Figure(title="Losses", file="losses.png")]
    if estimates := _estimates(metrics):
        plot_estimates(estimates, out / "metrics.png")
        figures.insert(0, Figure(title="Models side by side", file="metrics.png"))
    summary = f"{profile.users:,} users and {profile.events:,} events."
    if profile.outside_window:
        summary += f" {profile.outside_window:,} more events lie outside `as_of` and `lookback`."
    if profile.simulated:
        summary += " The data is simulated: these figures say nothing about real traffic."
    # A table may be copied out of the page, so each one carries the mark.
    mark = " (simulated data)" if profile.simulated else ""
    headline = [table for table in (_probe(metrics, mark), _bots(metrics, mark)) if table.rows]
    details = [_paper(metrics), _flagged(metrics), losses_table(trainings), _views(runs)]
    content = Report(
        title=f"seqtab: user embeddings{mark}",
        summary=summary,
        headline=headline,
        warnings=metrics.warnings,
        figures=figures,
        details=[table for table in (*details, _columns(profile, layout)) if table.rows],
    )
    write_report(content, out)
    return metrics


def _estimates(metrics: AdsMetrics) -> dict[str, dict[str, Estimate]]:
    panels: dict[str, dict[str, Estimate]] = {}
    for name, model in metrics.models.items():
        for label, auc in model.auc.items():
            panels.setdefault(f"AUC: {label}", {})[name] = auc.absolute
        if model.bots and model.bots.recall:
            panels.setdefault("Bot recall", {})[name] = model.bots.recall.absolute
    return panels


def _cells(comparison: Comparison | None) -> list[str]:
    if comparison is None:
        return ["-", "-", "-"]
    absolute, relative, paper = comparison.absolute, comparison.relative, comparison.paper_relative
    return [
        absolute.shown(),
        shown(relative),
        f"{paper:.2f}" if paper else "-",
    ]


def _probe(metrics: AdsMetrics, mark: str) -> Table:
    return Table(
        title=f"Linear probe{mark}",
        note=f"Mean ROC AUC over held-out folds. {_INTERVALS}",
        columns=["Label", "Model", "AUC", "Relative to sequence-mlm", "Paper"],
        rows=[
            [label, name, *_cells(model.auc[label])]
            for label in next(iter(metrics.models.values())).auc
            for name, model in metrics.models.items()
        ],
    )


def _bots(metrics: AdsMetrics, mark: str) -> Table:
    found = {name: model.bots for name, model in metrics.models.items() if model.bots}
    first = next(iter(found.values()), None)
    rate = (
        f" at a false-positive rate of {first.asked_fpr:g}, counting {first.unit}" if first else ""
    )
    return Table(
        title=f"Bots{rate}{mark}",
        note="Recall and the false-positive rate are measured on users who neither ranked the "
        f"clusters nor set the cut. {_INTERVALS}",
        columns=["Model", "Recall", "Relative to sequence-mlm", "Paper", "Measured FPR", "Flagged"],
        rows=[
            [name, *_cells(bots.recall), bots.fpr.shown(), f"{bots.flagged_users:,} users"]
            for name, bots in found.items()
        ],
    )


def _paper(metrics: AdsMetrics) -> Table:
    return Table(
        title="How this run differs from the paper's setting",
        note="The paper's ratios come from a month of an advertising service's private traffic.",
        columns=["Model", "Differences"],
        rows=[[name, "; ".join(m.differs_from_paper)] for name, m in metrics.models.items()],
    )


def _flagged(metrics: AdsMetrics) -> Table:
    return Table(
        title="Flagged clusters",
        note="A score of s says that known humans are e^s times rarer here than among all users.",
        columns=["Model", "Cluster", "Users", "Events", "Known humans", "Score"],
        rows=[
            [
                name,
                *(f"{n:,}" for n in (c.cluster, c.users, c.events, c.known_humans)),
                f"{c.score:.2f}",
            ]
            for name, model in metrics.models.items()
            for c in (model.bots.flagged_clusters if model.bots else ())
        ],
    )


def _views(runs: Mapping[str, ModelRun]) -> Table:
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

    return Table(
        title="What the models saw",
        columns=[
            "Model",
            "Parameters",
            "Steps",
            "Histories cut",
            "Events read",
            "Events masked",
            "Attributes masked",
        ],
        rows=[row(run) for run in runs.values()],
    )


def _columns(profile: Profile, layout: Layout) -> Table:
    unknown = {
        (table, column.name): f"{column.unknown_share:.1%}"
        for table, part in (("events", layout.events), ("users", layout.static))
        for column in part.symbolic
    }
    return Table(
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
