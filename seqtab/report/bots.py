"""What the report says about bots."""

from collections.abc import Iterator, Mapping

from seqtab.evaluate.table import ModelRun
from seqtab.report.tables import INTERVALS, shown
from seqtab.schemas.results.ads import AdsMetrics, BotMetrics, MethodMetrics
from seqtab.schemas.results.report import ReportTable

_METHODS = {"combined": "the user's embedding and clusters", "clusters": "the user's cluster"}
_MAX_CLUSTERS = 30


def methods(metrics: AdsMetrics) -> dict[str, MethodMetrics]:
    """Return the results of each model's own method, and of the rate limit as their baseline."""
    by_model = _by_model(metrics)
    rows = {name: bots.methods[bots.method] for name, bots in by_model.items()}
    if by_model:
        rows["rate limit"] = next(iter(by_model.values())).methods["rate limit"]
    return rows


def findings(metrics: AdsMetrics) -> Iterator[str]:
    """Yield the summary's paragraph on the users that the first model flags."""
    name = next(iter(metrics.models))
    bots = metrics.models[name].bots
    if bots and not bots.flagged_users:
        yield f"{name} flags no user as a bot. The warnings say why."
    elif bots:
        share, recall = bots.flagged_users / metrics.data.users, bots.methods[bots.method].recall
        text = f"{name} flags {share:.1%} of users ({bots.flagged_users:,}) as bots"
        if recall:
            text += f", and catches {recall.absolute.value:.0%} of {_of('known bots', bots)}"
        yield (
            f"{text}. If you expect far fewer bots, your known humans are not typical of your "
            "users, and the false-positive rate is higher than shown."
        )


def flags_table(metrics: AdsMetrics, mark: str) -> ReportTable:
    by_model, rows, note = _by_model(metrics), [], ""
    for name, flags in methods(metrics).items():
        basis, count = "the number of events alone", flags.flagged_users
        if bots := by_model.get(name):
            basis, count = _METHODS[bots.method], bots.flagged_users
            note = (
                f"Recall is the share of {_of('known bots', bots)} that are flagged, and the "
                f"false-positive rate is the share of {_of('known humans', bots)} that are. The "
                f"threshold keeps that rate at or below {100 * bots.asked_fpr:g}%, with 90% "
                "confidence, for people like your known humans. Both figures are measured on "
                "users who helped neither to train the score nor to calibrate the threshold. The "
                f"rate limit is a baseline that flags the busiest users. {INTERVALS}"
            )
        recall = shown(flags.recall.absolute if flags.recall else None, ".1%")
        flagged = f"{count:,} ({count / metrics.data.users:.1%})"
        rows.append([name, basis, recall, shown(flags.fpr, ".2%"), flagged])
    return ReportTable(
        title=f"How well are bots detected?{mark}",
        note=note,
        columns=["Model", "Score based on", "Recall", "False-positive rate", "Flagged users"],
        rows=rows,
    )


def clusters_table(runs: Mapping[str, ModelRun]) -> ReportTable:
    found = {name: run.bots.flagged_clusters for name, run in runs.items() if run.bots}
    more = sum(max(0, len(clusters) - _MAX_CLUSTERS) for clusters in found.values())
    counts = ["Cluster", "Users", "Flagged", "Known humans"]
    return ReportTable(
        title="What do the flagged users look like?",
        note="Users with similar embeddings form a cluster. In each of these clusters at least "
        "half of the users are flagged, and the highest bot scores come first. The descriptions "
        "give the values of a typical user."
        + (f" metrics.json lists {more:,} more." if more else ""),
        columns=["Model", *counts, "What sets its users apart", "Example users"],
        rows=[
            [
                name,
                *(f"{count:,}" for count in (c.cluster, c.users, c.flagged, c.known_humans)),
                c.description,
                ", ".join(runs[name].examples[str(c.cluster)]),
            ]
            for name, clusters in found.items()
            for c in clusters[:_MAX_CLUSTERS]
        ],
        private_columns=1,
    )


def _by_model(metrics: AdsMetrics) -> dict[str, BotMetrics]:
    return {name: model.bots for name, model in metrics.models.items() if model.bots}


def _of(group: str, bots: BotMetrics) -> str:
    return f"{group}' events" if bots.unit == "events" else group
