"""What the report says about bots."""

from collections.abc import Iterator, Mapping

from seqtab.bots.calibration import humans_needed
from seqtab.evaluate.table import ModelRun
from seqtab.report.tables import INTERVALS, shown
from seqtab.schemas.results.ads import AdsMetrics, BotMetrics, MethodMetrics, ReviewSummary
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


def findings(metrics: AdsMetrics, runs: Mapping[str, ModelRun]) -> Iterator[str]:
    """Yield the summary's paragraphs on the first model's flags, its promise and the verdicts."""
    name = next(iter(metrics.models))
    bots, result = metrics.models[name].bots, runs[name].bots
    if not (bots and result):
        return
    if result.cut is None and not bots.known_humans:
        yield (
            "There are no known humans, so users are only ranked by how automated they look. No "
            "false-positive rate is promised, and no score flags anyone. Judge some of them with "
            "`seqtab review`: the ranking learns from your verdicts, and once "
            f"{humans_needed(bots.asked_fpr):,} or more users who were drawn at random are judged "
            "human, a threshold can be set. A higher `bots.fpr` needs fewer."
        )
    elif result.cut is None or not bots.flagged_users:
        yield f"{name} flags no user as a bot by its score. The warnings say why."
    else:
        share = bots.flagged_users / metrics.data.users
        text = f"{name} flags {share:.1%} of users ({bots.flagged_users:,}) as bots"
        if bots.methods and (recall := bots.methods[bots.method].recall):
            text += f", and catches {recall.absolute.value:.0%} of {_of('known bots', bots)}"
        yield f"{text}. {_promise(bots, result.hidden)}"
    if bots.verdicts.bots or bots.verdicts.humans:
        yield _verdicts(bots.verdicts)


def _promise(bots: BotMetrics, hidden: str | None) -> str:
    """Say what is promised, for whom, and what would break it."""
    share = f"{100 * bots.asked_fpr:g}% of {_of('humans', bots)}"
    rate = f"With 90% confidence, at most {share} are flagged"
    if not bots.known_humans:
        return f"{rate}. That rests on your verdicts about users who were drawn at random."
    known = f"your {bots.known_humans:,} known humans"
    if bots.weighted:
        text = (
            f"{rate}. That holds for all humans, as long as {known} differ from the others only in "
            "how active they are. It breaks if they also differ in what they do, as when they all "
            "use one app or pass through one checkout page."
        )
    else:
        text = (
            f"{rate}. That holds for people who are like {known}. It breaks if those are not a "
            "random sample of all humans: purchasers, for example, are more active than the rest."
        )
    return f"{text} The score does not read the events where {hidden}." if hidden else text


def _verdicts(review: ReviewSummary) -> str:
    text = (
        f"You have judged {review.bots:,} users to be bots and {review.humans:,} to be human, and "
        f"their flags follow your verdicts. {review.random:,} of them were drawn at random."
    )
    if not review.precision:
        return f"{text} None of those is above the threshold, so the precision is not measured yet."
    return (
        f"{text} Of those, {review.random_flagged:,} are above the threshold, and "
        f"{review.precision.shown('.0%')} of these are bots. That is the precision of the flags."
    )


def highest_table(runs: Mapping[str, ModelRun]) -> ReportTable:
    examples = next(iter(runs.values())).examples
    return ReportTable(
        title="Who looks most like a bot, and why?",
        note="bots.parquet has every user, and the reasons for each who is flagged.",
        columns=["User", "Score", "Reasons"],
        rows=[
            [user.id, f"{user.predicted:.1f}", "\n".join(user.reasons)]
            for user in (examples.highest if examples else ())
        ],
        private_columns=3,
    )


def flags_table(metrics: AdsMetrics, mark: str) -> ReportTable:
    by_model, rows, note = _by_model(metrics), [], ""
    for name, flags in methods(metrics).items():
        basis, count = "the number of events alone", flags.flagged_users
        if bots := by_model.get(name):
            basis, count = _METHODS[bots.method], bots.flagged_users
            note = (
                f"Recall is the share of {_of('known bots', bots)} that are flagged, and the "
                f"false-positive rate is the share of {_of('known humans', bots)} that are. Except "
                "with whole clusters or `bots.representative`, the known humans are weighted by "
                "their activity for that. Both figures are measured on "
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
    examples = {name: run.examples.by_cluster for name, run in runs.items() if run.examples}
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
                ", ".join(examples[name][c.cluster]),
            ]
            for name, clusters in found.items()
            for c in clusters[:_MAX_CLUSTERS]
        ],
        private_columns=1,
    )


def _by_model(metrics: AdsMetrics) -> dict[str, BotMetrics]:
    """Return the results that were measured, which takes known humans."""
    return {name: m.bots for name, m in metrics.models.items() if m.bots and m.bots.methods}


def _of(group: str, bots: BotMetrics) -> str:
    return f"{group}' events" if bots.unit == "events" else group
