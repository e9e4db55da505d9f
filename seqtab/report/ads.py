"""The report stage of the ads flow: it writes metrics.json and decides what the page says."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from seqtab.evaluate.paper import BASELINE
from seqtab.evaluate.table import BaselineRuns, ModelRun, compare
from seqtab.predict.results import PredictionRuns
from seqtab.report import bots, plots, predictions, segments
from seqtab.report.page import write_report
from seqtab.report.tables import INTERVALS, LOSS_CAPTION, losses_table, shown
from seqtab.schemas.features import Layout
from seqtab.schemas.results.ads import BASELINES, BLEND, REGRESSION, TREES, AdsMetrics
from seqtab.schemas.results.report import Report, ReportTable
from seqtab.schemas.tables import Profile
from seqtab.segments.results import SegmentRun

_EQUAL_WITHIN = 0.05  # a wider interval around 0 is too uncertain to call two scores equal
_TASKS = {
    "future/whether": "Predict whether the user has any event in the period that follows.",
    "future/amount": "Predict how many events the user has in the period that follows.",
    "future/which": "Predict which values, such as products, come up in the period that follows.",
    "past/mixes": "Reconstruct the user's value counts from the embedding.",
    "past": "Reconstruct the user's {} from the embedding.",
    "masked": "Predict hidden events from the user's other events.",
    "events": "Predict this field of a hidden event, or of the next event.",
    "users": "Predict the user's {} while it is hidden.",
    "contrast": "Recognise two differently masked copies of a history as the same user.",
}


def report(
    profile: Profile,
    layout: Layout,
    runs: Mapping[str, ModelRun],
    baselines: BaselineRuns | None,
    answers: PredictionRuns,
    out: Path,
    segmented: SegmentRun | None = None,
) -> AdsMetrics:
    """Write the report and metrics.json to `out`, and return the metrics.

    `segmented` has the segments of the first model.
    """
    metrics = answers.added_to(compare(profile, layout, runs, baselines))
    if segmented:
        warnings = [*metrics.warnings, *segmented.warnings]
        metrics = metrics.model_copy(update={"segments": segmented.segments, "warnings": warnings})
    first = next(iter(runs.values()))
    alarms = first.bots.alarms if first.bots else []
    metrics = metrics.model_copy(update={"warnings": [*alarms, *metrics.warnings]})
    metrics.write(out / "metrics.json")
    # A table may be copied out of the page, so each one carries the mark.
    mark = " (simulated data)" if profile.simulated else ""
    headline = [
        _probe(metrics, mark),
        _gains(metrics, mark),
        bots.flags_table(metrics, mark),
        _table_1(metrics, mark),
    ]
    details = [
        bots.highest_table(runs),
        bots.clusters_table(runs),
        _few_labels(metrics),
        _paper(metrics),
        losses_table({name: run.training for name, run in runs.items()}, _TASKS),
        _views(runs),
        _columns(profile, layout),
    ]
    gallery = _figures(metrics, runs, out)
    sections = list(predictions.sections(metrics, answers, gallery, mark))
    findings = [*_findings(metrics), *bots.findings(metrics, runs)]
    if segmented:
        points = first.geometry.points
        sections.append(segments.section(segmented, points, metrics, answers, gallery, mark))
        findings += segments.findings(segmented)
    content = Report(
        title=f"seqtab: {'predictions' if metrics.questions else 'user embeddings'}{mark}",
        summary="\n".join([*predictions.findings(metrics, answers), _data(profile), *findings]),
        sections=sections,
        headline=[table for table in headline if table.rows],
        alarms=alarms,
        warnings=metrics.warnings[len(alarms) :],
        figures=gallery.figures,
        details=[table for table in details if table.rows],
        failures=tuple(gallery.failures),
    )
    write_report(content, out)
    return metrics


def _data(profile: Profile) -> str:
    text = f"This run read {profile.events:,} events of {profile.users:,} users."
    if profile.outside_window:
        text += f" It left out {profile.outside_window:,} more because of `as_of` or `lookback`."
    if profile.simulated:
        text += " The data is simulated, so the results say nothing about real traffic."
    return text


def _findings(metrics: AdsMetrics) -> Iterator[str]:
    """Say how well each label is predicted, and compare the first model with the trees."""
    name = next(iter(metrics.models))
    whose = f" of {name}" if len(metrics.models) > 1 else ""
    for label, result in metrics.labels.items():
        chance, blend = 0.5 if result.metric == "AUC" else 0, result.rows.get(BLEND)
        if all(row.score.low <= chance for row in result.rows.values()):
            yield f"For `{label}`, nothing predicts the label clearly better than guessing does."
            continue
        if blend:
            score = f"{result.metric} {blend.score.value:.3f}"
            yield f"The predictions of `{label}` reach {score} in cross-validation."
        if name not in result.rows or not (gain := result.rows[name].minus_trees):
            continue
        digits = 3 if (gain.low > 0 or gain.high < 0) and abs(gain.value) < 0.01 else 2
        ours = f"the embeddings{whose} ({result.metric} {result.rows[name].score.value:.{digits}f})"
        trees = f"boosted trees ({result.rows[TREES].score.value:.{digits}f})"
        if gain.low > 0:
            yield f"For `{label}`, {ours} are better than {trees}."
        elif gain.high < 0:
            yield f"For `{label}`, {ours} are worse than {trees}."
        elif max(-gain.low, gain.high) <= _EQUAL_WITHIN:
            yield f"For `{label}`, {ours} and {trees} are equally good."
        else:
            yield f"For `{label}`, it takes more labels to tell if {ours} or {trees} are better."


def _figures(metrics: AdsMetrics, runs: Mapping[str, ModelRun], out: Path) -> plots.Gallery:
    gallery = plots.Gallery(out)
    curves: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for label, result in metrics.labels.items():
        for name, row in result.rows.items():
            if row.few_labels:
                points = [(float(count), score.value) for count, score in row.few_labels.items()]
                points.append((0.8 * result.users, row.score.value))  # four folds of five
                curves.setdefault(f"{result.metric} for {label}", {})[name] = points
    if curves:
        title = "How do the scores grow with the number of labels?"
        x_label = "labelled users in training"
        gallery.add(title, "few-labels.png", plots.plot_curves, curves, x_label, "log")
    trainings = {name: run.training for name, run in runs.items()}
    gallery.add(LOSS_CAPTION, "losses.png", plots.plot_losses, trainings)
    maps = {name: (run.geometry.points, run.geometry.flagged) for name, run in runs.items()}
    title = "Each dot is a user, placed by the first two principal components of the embeddings."
    gallery.add(title, "map.png", plots.plot_maps, maps)
    recalls = {name: flags.curve for name, flags in bots.methods(metrics).items() if flags.curve}
    if recalls:
        title = "How many bots would another threshold catch?"
        x_label = "measured false-positive rate"
        panels = {"Recall of known bots": recalls}
        gallery.add(title, "recall.png", plots.plot_curves, panels, x_label, "linear")
    return gallery


def _probe(metrics: AdsMetrics, mark: str) -> ReportTable:
    first = next(iter(metrics.models))
    present = {name for result in metrics.labels.values() for name in result.rows}
    meanings = {
        TREES: "is LightGBM on the default model's own inputs: each user's aggregates (counts, "
        "gaps and totals), value counts, attributes and latest events",
        REGRESSION: "is a linear model on those inputs",
        BASELINES["own-features"]: "is LightGBM on your `compare` table",
        f"{first}, untrained": "uses the embeddings from before training",
        f"{first} + aggregates": f"averages the predictions of {first} and the trees",
        BLEND: "is the blend of trees and a network that wrote predictions.parquet",
    }
    rows_are = "".join(f'"{name}" {text}. ' for name, text in meanings.items() if name in present)
    return ReportTable(
        title=f"Do the embeddings predict labels better than aggregates do?{mark}",
        note="Scores are cross-validated, and higher is better. A row named after a model is a "
        f"linear model (a probe) on its embeddings. {rows_are}{INTERVALS}",
        columns=["Label", "Predictor", "Score", "Gain over the trees"],
        rows=[
            [
                f"{label} ({result.metric})",
                name,
                shown(row.score),
                "-" if name == TREES else shown(row.minus_trees, "+.4f"),
            ]
            for label, result in metrics.labels.items()
            for name, row in result.rows.items()
        ],
    )


def _gains(metrics: AdsMetrics, mark: str) -> ReportTable:
    name = next(iter(metrics.models))
    return ReportTable(
        title=f"What do the network and its training add?{mark}",
        note=f"The gain of {name} over the regression shows what it adds to plain aggregates "
        "and value counts. Its gain over the untrained model shows what training adds. "
        "If an interval includes 0, the data shows no clear difference.",
        columns=["Label", "Gain over the regression", "Gain over the untrained model"],
        rows=[
            [label, shown(row.minus_regression, "+.4f"), shown(row.minus_untrained, "+.4f")]
            for label, result in metrics.labels.items()
            if (row := result.rows.get(name))
        ],
    )


def _table_1(metrics: AdsMetrics, mark: str) -> ReportTable:
    rows = []
    for name, model in metrics.models.items() if BASELINE in metrics.models else ():
        figures = {
            f"{label} ({metrics.labels[label].metric})": c for label, c in model.probe.items()
        }
        if model.bots and model.bots.methods and (recall := model.bots.methods["clusters"].recall):
            figures["bots (recall)"] = recall
        for title, figure in figures.items():
            papers = f"{figure.paper_relative:.2f}" if figure.paper_relative else "-"
            rows.append([title, name, shown(figure.absolute), shown(figure.relative), papers])
    return ReportTable(
        title=f"Do the models compare as in the paper's Table 1?{mark}",
        note=f"The paper that these models come from gives each score as a ratio to {BASELINE}'s. "
        f"As in the paper, bots are flagged in whole clusters here. {INTERVALS}",
        columns=["Task", "Model", "Score", f"Ratio to {BASELINE}", "Ratio in the paper"],
        rows=sorted(rows, key=lambda row: row[0]),
    )


def _few_labels(metrics: AdsMetrics) -> ReportTable:
    rows = (row for result in metrics.labels.values() for row in result.rows.values())
    counts = sorted({count for row in rows for count in row.few_labels})
    return ReportTable(
        title="How good are the scores with few labels?",
        note="Each predictor is trained on the same random sample of labelled users in each fold.",
        columns=["Label", "Predictor", *(f"{count:,} labels" for count in counts)],
        rows=[
            [label, name, *(shown(row.few_labels.get(count)) for count in counts)]
            for label, result in metrics.labels.items()
            for name, row in result.rows.items()
            if row.few_labels
        ],
    )


def _paper(metrics: AdsMetrics) -> ReportTable:
    return ReportTable(
        title="How does this run differ from the paper's?",
        note="The paper's results come from a month of an advertising service's private traffic, "
        "so other data and settings need not reproduce them.",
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
        shares = views.truncated_users, views.events_seen, views.masked_events, views.masked_static
        return [run.recipe.name, *(f"{n:,}" for n in counts), *(f"{s:.1%}" for s in shares)]

    return ReportTable(
        title="How much of the data did each model read?",
        note="A model's transformer reads only each user's latest events, so it truncates longer "
        "histories. The default model also gets aggregates of the whole history. Masked events and "
        "attributes are hidden in training, for the model to predict.",
        columns=[
            "Model",
            "Parameters",
            "Training steps",
            "Histories truncated",
            "Events read",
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
        title="What is in each column?",
        note="Values that very few users have are too rare to learn, so the model treats them "
        "all as one unknown value. In a text column, this applies to each word.",
        columns=["Table", "Column", "Kind", "Missing", "Distinct", "Range", "Too rare"],
        rows=[
            [
                *(c.table, c.name, c.kind, f"{c.missing:.1%}", f"{c.distinct:,}"),
                "-" if c.lowest is None else f"{c.lowest:g} to {c.highest:g}",
                unknown.get((c.table, c.name), "-"),
            ]
            for c in profile.columns
        ],
    )
