"""The few figures by which the trials of a sweep are compared."""

from pathlib import Path

from seqtab.evaluate.intervals import estimate
from seqtab.schemas.results.ads import BotsResult, ProbeResult
from seqtab.schemas.results.estimates import Estimate
from seqtab.schemas.results.sweep import Scores
from seqtab.schemas.training import TrainingRecord


def score_users(probe: Path | None, bots: Path | None, trained: Path, out: Path) -> None:
    """Write the probe's scores and the bot recall of one trial of the ads flow."""
    labels = ProbeResult.read(probe / "probe.json").labels if probe else {}
    results = {f"{r.metric}: {label}": (r.score, r.by_fold) for label, r in labels.items()}
    found = BotsResult.read(bots / "bots.json") if bots else None
    if found and found.methods and (flags := found.methods[found.method]).recall:
        results["bot recall"] = flags.recall, flags.recall_by_fold
    figures = {title: estimate(score) for title, (score, _) in results.items()}
    write_scores(figures, {title: folds for title, (_, folds) in results.items()}, trained, out)


def write_scores(
    figures: dict[str, Estimate], by_fold: dict[str, list[float]], trained: Path, out: Path
) -> None:
    """Write scores.json: the given figures, with the trial's losses and its model's size."""
    training = TrainingRecord.read(trained / "training.json")
    Scores(
        figures=figures,
        by_fold=by_fold,
        first_validation_loss=training.validations[0],
        last_validation_loss=training.validations[-1],
        parameters=training.parameters,
    ).write(out / "scores.json")
