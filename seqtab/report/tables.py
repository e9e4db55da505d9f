"""What the reports of both flows show in the same way."""

from collections.abc import Iterator, Mapping

from seqtab.schemas.results.estimates import Estimate
from seqtab.schemas.results.report import ReportTable
from seqtab.schemas.training import TrainingRecord


def shown(estimate: Estimate | None) -> str:
    return estimate.shown() if estimate else "-"


def losses_table(trainings: Mapping[str, TrainingRecord]) -> ReportTable:
    curves = [training.validations for training in trainings.values()]
    heads = dict.fromkeys(head for curve in curves for head in curve[-1])

    def cells(head: str) -> Iterator[str]:
        for first, *_, last in curves:
            yield f"{first[head]:.4g} → {last[head]:.4g}" if head in last else "-"

    return ReportTable(
        title="Validation loss, before and after training",
        note="On data held out from training. Models with other heads cannot be compared by it.",
        columns=["Head", *trainings],
        rows=[[head, *cells(head)] for head in sorted(heads, key=lambda head: head == "total")],
    )
