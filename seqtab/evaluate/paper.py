"""The results that the paper reports in its Table 1, and the settings that it used."""

from collections.abc import Iterator

from seqtab.ads.paper.recipe import EPOCHS, MAX_EVENTS, SIZES
from seqtab.schemas.features import Layout
from seqtab.schemas.recipes import Recipe, ViewPlan
from seqtab.schemas.training import TrainingRecord

BASELINE = "sequence-mlm"  # the paper gives its results as ratios to this model's
PAPER_AUC = {"sequence-mlm": 1.0, "sequence-gpt": 0.99, "sequence-tab-mlm": 1.05}
PAPER_RECALL = {"sequence-mlm": 1.0, "sequence-gpt": 1.07, "sequence-tab-mlm": 1.10}


def differences(
    recipe: Recipe, views: ViewPlan, training: TrainingRecord, layout: Layout
) -> Iterator[str]:
    """Yield a phrase for each setting of this run that differs from the paper's."""
    paper, shape, plan = SIZES["paper"], recipe.encoder, recipe.optimisation
    settings: list[tuple[str, object, object]] = [
        ("blocks", shape.blocks, paper.blocks),
        ("heads", shape.heads, paper.heads),
        ("width", shape.width, paper.width),
        ("output", recipe.output, paper.output),
        ("events", recipe.max_events, MAX_EVENTS),
        ("batch", plan.batch, paper.batch),
        ("epochs", f"{views.epochs:.3g}", str(EPOCHS)),
        ("optimiser", plan.optimiser, "adam"),
        ("learning rate", plan.learning_rate, paper.learning_rate),
        ("schedule", plan.schedule, "constant"),
        ("gradient clipping", plan.clip or "none", "none"),
        ("training users", f"{views.training_users:,}", "over 50 million"),
        ("hardware", f"{training.ranks} x {training.device}", "8 x V100"),
    ]
    for setting, ours, theirs in settings:
        if ours != theirs:
            yield f"{setting} {ours} (paper: {theirs})"
    if layout.events.field_widths(shape.width) is None:
        yield "a linear map follows the concatenation of an event's fields (paper: none)"
