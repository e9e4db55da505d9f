"""The few figures by which the trials of a sweep are compared."""

from pathlib import Path

from seqtab.evaluate.intervals import estimate
from seqtab.schemas.ads_metrics import BotsResult, ProbeResult
from seqtab.schemas.metrics import Estimate
from seqtab.schemas.sweep import Scores
from seqtab.schemas.training import TrainingRecord


def user_figures(probe: Path | None, bots: Path | None) -> dict[str, Estimate]:
    labels = ProbeResult.read(probe / "probe.json").labels if probe else {}
    figures = {
        f"{result.metric}: {label}": estimate(result.score) for label, result in labels.items()
    }
    found = BotsResult.read(bots / "bots.json") if bots else None
    if found and (recall := found.methods[found.method].recall):
        figures["bot recall"] = estimate(recall)
    return figures


def write_scores(figures: dict[str, Estimate], trained: Path, out: Path) -> None:
    training = TrainingRecord.read(trained / "training.json")
    Scores(
        figures=figures,
        first_validation_loss=training.validations[0],
        last_validation_loss=training.validations[-1],
        parameters=training.parameters,
    ).write(out / "scores.json")
