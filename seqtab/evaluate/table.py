"""The paper's Table 1: each model beside Sequence MLM, and how the run differs from the paper."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

from seqtab.ads.recipes import EPOCHS, SIZES
from seqtab.evaluate.intervals import estimate, ratio
from seqtab.schemas.ads_metrics import (
    AdsMetrics,
    BotMetrics,
    BotsResult,
    Comparison,
    ModelMetrics,
    ProbeResult,
)
from seqtab.schemas.features import Layout
from seqtab.schemas.metrics import Measured
from seqtab.schemas.recipes import Recipe, ViewPlan
from seqtab.schemas.tables import Profile
from seqtab.schemas.training import TrainingRecord

BASELINE = "sequence-mlm"
PAPER_AUC = {"sequence-mlm": 1.0, "sequence-gpt": 0.99, "sequence-tab-mlm": 1.05}
PAPER_RECALL = {"sequence-mlm": 1.0, "sequence-gpt": 1.07, "sequence-tab-mlm": 1.10}


class ModelRun(NamedTuple):
    recipe: Recipe
    views: ViewPlan
    training: TrainingRecord
    probe: ProbeResult | None
    bots: BotsResult | None

    @classmethod
    def read(cls, views: Path, trained: Path, probe: Path | None, bots: Path | None) -> Self:
        return cls(
            Recipe.read(views / "recipe.json"),
            ViewPlan.read(views / "views.json"),
            TrainingRecord.read(trained / "training.json"),
            ProbeResult.read(probe / "probe.json") if probe else None,
            BotsResult.read(bots / "bots.json") if bots else None,
        )


def compare(profile: Profile, layout: Layout, runs: Mapping[str, ModelRun]) -> AdsMetrics:
    return AdsMetrics(
        data=profile,
        models={name: _model(run, runs.get(BASELINE), layout) for name, run in runs.items()},
        warnings=[*profile.warnings, *_warnings(layout, runs)],
    )


def headline_figures(metrics: AdsMetrics) -> dict[str, float]:
    figures: dict[str, float] = {}
    for name, model in metrics.models.items():
        figures |= {f"{name}/auc/{label}": auc.absolute.value for label, auc in model.auc.items()}
        if model.bots:
            figures[f"{name}/fpr"] = model.bots.fpr.value
            if model.bots.recall:
                figures[f"{name}/recall"] = model.bots.recall.absolute.value
    return figures


def _model(run: ModelRun, base: ModelRun | None, layout: Layout) -> ModelMetrics:
    name, bots = run.recipe.name, None
    validations = run.training.validations
    base_labels = base.probe.labels if base and base.probe else {}
    auc = {
        label: _comparison(result.auc, base_labels[label].auc if base else None, PAPER_AUC[name])
        for label, result in (run.probe.labels if run.probe else {}).items()
    }
    if run.bots:
        recall, base_recall = run.bots.recall, base.bots.recall if base and base.bots else None
        bots = BotMetrics(
            asked_fpr=run.bots.asked_fpr,
            unit=run.bots.unit,
            fpr=estimate(run.bots.fpr),
            recall=_comparison(recall, base_recall, PAPER_RECALL[name]) if recall else None,
            clusters=run.bots.clusters,
            heuristic_weights=run.bots.weights,
            flagged_users=run.bots.flagged_users,
            flagged_clusters=run.bots.flagged_clusters,
        )
    return ModelMetrics(
        recipe=run.recipe,
        differs_from_paper=list(_differences(run, layout)),
        first_validation_loss=validations[0],
        last_validation_loss=validations[-1],
        auc=auc,
        bots=bots,
    )


def _comparison(measured: Measured, base: Measured | None, paper: float) -> Comparison:
    relative = ratio(measured, base) if base else None
    return Comparison(absolute=estimate(measured), relative=relative, paper_relative=paper)


def _differences(run: ModelRun, layout: Layout) -> Iterator[str]:
    paper, shape, plan = SIZES["paper"], run.recipe.encoder, run.recipe.optimisation
    settings: list[tuple[str, object, object]] = [
        ("blocks", shape.blocks, paper.blocks),
        ("heads", shape.heads, paper.heads),
        ("width", shape.width, paper.width),
        ("output", run.recipe.output, paper.output),
        ("batch", plan.batch, paper.batch),
        ("epochs", f"{run.views.epochs:.3g}", str(EPOCHS)),
        ("optimiser", plan.optimiser, "adam"),
        ("learning rate", plan.learning_rate, paper.learning_rate),
        ("schedule", plan.schedule, "constant"),
        ("gradient clipping", plan.clip or "none", "none"),
        ("training users", f"{run.views.training_users:,}", "over 50 million"),
        ("hardware", f"{run.training.ranks} x {run.training.device}", "8 x V100"),
    ]
    for setting, ours, theirs in settings:
        if ours != theirs:
            yield f"{setting} {ours} (paper: {theirs})"
    if layout.events.field_widths(shape.width) is None:
        yield "a linear map follows the concatenation of an event's fields (paper: none)"


def _warnings(layout: Layout, runs: Mapping[str, ModelRun]) -> Iterator[str]:
    for column in (*layout.events.symbolic, *layout.static.symbolic):
        if column.unknown_share > 0.5:
            yield (
                f"{column.unknown_share:.0%} of the values of {column.name!r} are too rare to "
                "learn, and share one unknown entry."
            )
    for name, run in runs.items():
        if run.recipe.static and not layout.static.fields:
            yield f"There is no `users` table, so {name} is the same model as {BASELINE}."
        curve = run.training.curve("validation")
        if curve[-1][1] >= curve[0][1]:
            yield f"{name}: the validation loss did not fall. Try more `train.steps`."
        yield from (f"{name}: {warning}" for warning in (run.bots.warnings if run.bots else ()))
