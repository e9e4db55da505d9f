"""The report's tables on bots."""

from collections.abc import Mapping

from seqtab.evaluate.table import ModelRun
from seqtab.report.tables import shown
from seqtab.schemas.results.ads import AdsMetrics, MethodMetrics
from seqtab.schemas.results.report import ReportTable

_METHODS = {"combined": "clusters and each user's evidence", "clusters": "whole clusters"}
_MOST_CLUSTERS = 30


def methods(metrics: AdsMetrics) -> dict[str, MethodMetrics]:
    """Each model's own method, and the rate limit, which reads no embedding."""
    found = {name: model.bots for name, model in metrics.models.items() if model.bots}
    rows = {name: bots.methods[bots.method] for name, bots in found.items()}
    if found:
        rows["rate limit"] = next(iter(found.values())).methods["rate limit"]
    return rows


def flags_table(metrics: AdsMetrics, mark: str) -> ReportTable:
    rate, rows = "", []
    for name, flags in methods(metrics).items():
        how, count = "the number of events", flags.flagged_users
        if name in metrics.models and (bots := metrics.models[name].bots):
            how, count = _METHODS[bots.method], bots.flagged_users
            rate = f" at a false-positive rate of at most {bots.asked_fpr:g}, counting {bots.unit}"
        rows.append(
            [
                name,
                how,
                shown(flags.recall.absolute if flags.recall else None),
                shown(flags.fpr),
                f"{count:,} ({count / metrics.data.users:.1%})",
            ]
        )
    return ReportTable(
        title=f"Bots{rate}{mark}",
        note="Recall and the false-positive rate are measured on users who neither made the scores "
        "nor set the cut. The cut keeps the rate with 90% confidence, for people like the known "
        "humans: if far more users are flagged than can be bots, they are not.",
        columns=["Model", "Judges by", "Recall", "FPR on known humans", "Flagged users"],
        rows=rows,
    )


def clusters_table(runs: Mapping[str, ModelRun]) -> ReportTable:
    found = {name: run.bots.flagged_clusters for name, run in runs.items() if run.bots}
    more = sum(max(0, len(clusters) - _MOST_CLUSTERS) for clusters in found.values())
    return ReportTable(
        title="Flagged clusters",
        note="Clusters in which at least half of the users are flagged, worst first."
        + (f" metrics.json has {more:,} more." if more else ""),
        columns=[
            "Model",
            "Cluster",
            "Users",
            "Flagged",
            "Known humans",
            "What sets it apart",
            "Example users",
        ],
        rows=[
            [
                name,
                *(f"{count:,}" for count in (c.cluster, c.users, c.flagged, c.known_humans)),
                c.description,
                ", ".join(runs[name].examples[str(c.cluster)]),
            ]
            for name, clusters in found.items()
            for c in clusters[:_MOST_CLUSTERS]
        ],
        private_columns=1,
    )
