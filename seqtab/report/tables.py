"""Table cells, notes and the table of losses, which several reports share."""

from collections.abc import Iterator, Mapping

from seqtab.schemas.results.estimates import Estimate
from seqtab.schemas.results.report import ReportTable
from seqtab.schemas.training import TrainingRecord

INTERVALS = "Brackets are 95% intervals, which do not cover retraining with another seed."
LOSS_CAPTION = "The loss should fall in training, on validation data too."


def shown(estimate: Estimate | None, form: str = ".3f") -> str:
    """Format an estimate with its interval, or a dash if there is none."""
    return estimate.shown(form) if estimate else "-"


def losses_table(trainings: Mapping[str, TrainingRecord], tasks: Mapping[str, str]) -> ReportTable:
    """Tabulate each head's validation loss before and after training.

    `tasks` explains the heads by name. The entry `users` also explains `users/tier`, with
    `tier` in place of its {}.
    """
    curves = [training.validations for training in trainings.values()]
    heads = dict.fromkeys(head for curve in curves for head in curve[-1] if head != "total")
    tasks = {**tasks, "total": "This is the sum that training minimises."}

    def row(head: str) -> Iterator[str]:
        group, _, column = head.partition("/")
        yield from (head, tasks.get(head) or tasks.get(group, "-").format(column))
        for first, *_, last in curves:
            yield f"{first[head]:.4g} → {last[head]:.4g}" if head in last else "-"

    return ReportTable(
        title="How much did each validation loss fall in training?",
        note="A model learns by solving several prediction tasks at once. Each task has a small "
        "output layer, called a head, with its own loss. Cells show that loss on held-out data "
        "before and after training. Models with different heads cannot be compared by their loss.",
        columns=["Head", "Task", *trainings],
        rows=[list(row(head)) for head in (*heads, "total")],
    )
