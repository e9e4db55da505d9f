"""What the report says about the segments: their sizes, profiles, predictions and places."""

from collections.abc import Iterator

import numpy as np

from seqtab.evaluate.units import number, percent
from seqtab.predict.results import PredictionRuns
from seqtab.report import plots
from seqtab.schemas.results.ads import AdsMetrics
from seqtab.schemas.results.report import ReportSection, ReportTable
from seqtab.segments.results import SegmentRun


def findings(run: SegmentRun) -> Iterator[str]:
    largest = max(run.segments, key=lambda each: each.users)
    share = percent(largest.users / sum(each.users for each in run.segments))
    if len(run.segments) > 1:
        yield (
            f"The users fall into {len(run.segments)} segments. The largest, with {share} of "
            f'them, is "{largest.name}".'
        )


def section(
    run: SegmentRun,
    points: np.ndarray,
    metrics: AdsMetrics,
    answers: PredictionRuns,
    gallery: plots.Gallery,
    mark: str,
) -> ReportSection:
    """Describe one model's segments. `points` are its users on the map."""
    total = sum(each.users for each in run.segments)
    profiles = ReportTable(
        title=f"What sets each segment apart?{mark}",
        note="A profile compares the typical member with the typical other user. A name "
        "describes a segment as a whole, and does not hold for every member.",
        columns=["Segment", "Name", "Users", "Share", "Profile"],
        rows=[
            [
                *(str(index), each.name.replace(", ", ",\n")),
                *(f"{each.users:,}", percent(each.users / total)),
                "\n".join(each.profile) or "No single aggregate sets these users apart.",
            ]
            for index, each in enumerate(run.segments)
        ],
    )
    whose = f", by {next(iter(metrics.models))}" if len(metrics.models) > 1 else ""
    caption, names = "Where does each segment lie on the map?", [s.name for s in run.segments]
    return ReportSection(
        title=f"Segments: groups of users who behave alike{whose}",
        text="On the map, each dot is a user, placed by the first two principal components of the "
        "embeddings. Segments that overlap there differ in other directions.",
        figures=gallery.drawn(
            caption, "segments.png", plots.plot_segments, points, run.mapped, names
        ),
        tables=[profiles, *_predictions(run, metrics, answers, mark)],
    )


def _predictions(
    run: SegmentRun, metrics: AdsMetrics, answers: PredictionRuns, mark: str
) -> Iterator[ReportTable]:
    planned = answers.plan.questions if answers.plan else {}
    amounts = {name for name, each in planned.items() if not each.question.binary}
    amounts |= {name for name, label in metrics.labels.items() if label.metric != "AUC"}

    def shown(name: str, mean: float | None) -> str:
        return "-" if mean is None else number(mean) if name in amounts else percent(mean)

    if names := list(run.segments[0].predictions):
        yield ReportTable(
            title=f"What is predicted for each segment?{mark}",
            note="Each figure is the mean prediction of the members who have one.",
            columns=["Segment", "Name", *names],
            rows=[
                [str(index), each.name, *(shown(*pair) for pair in each.predictions.items())]
                for index, each in enumerate(run.segments)
            ],
        )
