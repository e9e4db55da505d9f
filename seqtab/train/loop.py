"""The one training loop."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import distributed as dist

from seqtab.errors import DivergedError
from seqtab.schemas.training import Progress, TrainingRecord
from seqtab.train import checkpoint
from seqtab.train.objective import Objective, Term
from seqtab.train.optimisers import optimiser_for
from seqtab.train.ranks import Ranks
from seqtab.train.steps import stacked, steps_from

# Per run. Each validation is followed by a checkpoint.
_VALIDATIONS = 8
_TRAINING_POINTS = 200
_UNSAVED_SECONDS = 300  # after which a training point is followed by a checkpoint too


def train(
    objective: Objective, ranks: Ranks, checkpoint_path: Path, tell: Callable[[Progress], None]
) -> TrainingRecord:
    """Train `objective.model` in place, from the checkpoint if there is one."""
    plan, model = objective.optimisation, objective.model.to(ranks.device)
    optimiser = optimiser_for(model, plan)
    history, best = checkpoint.restore(checkpoint_path, model, optimiser)

    def note(point: Progress) -> None:
        if not math.isfinite(point.losses["total"]):
            raise DivergedError(
                f"the loss is not finite at step {point.step} ({point.losses}). "
                "Lower `train.learning_rate`, or try another `train.optimiser`."
            )
        history.append(point)
        tell(point)

    if not history:
        note(validate(objective, ranks, 0))
    saved = time.monotonic()
    for step, terms in steps_from(history[-1].step, objective, optimiser, ranks):
        if _due(step, plan.steps, _TRAINING_POINTS):
            note(Progress(step=step + 1, split="train", losses=_mean_losses([terms], ranks)))
        if _due(step, plan.steps, _VALIDATIONS):
            note(validate(objective, ranks, step + 1))
            if plan.keep_best and _best_step(history) == step + 1:
                best = {name: value.cpu().clone() for name, value in model.state_dict().items()}
        late = history[-1].split == "validation" or time.monotonic() - saved > _UNSAVED_SECONDS
        if ranks.rank == 0 and history[-1].step == step + 1 and late:
            checkpoint.save(checkpoint_path, model, optimiser, history, best)
            saved = time.monotonic()
    if best:
        model.load_state_dict(best)

    on_gpu = ranks.device.type == "cuda"
    return TrainingRecord(
        device=torch.cuda.get_device_name(ranks.device) if on_gpu else "CPU",
        backend=str(dist.get_backend()) if dist.is_initialized() else "none",
        precision="bf16" if ranks.bf16 else "float32",
        ranks=ranks.count,
        threads=torch.get_num_threads(),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        kept_step=_best_step(history) if best else plan.steps,
        history=history,
    )


@torch.no_grad()
def validate(objective: Objective, ranks: Ranks, step: int) -> Progress:
    model = objective.model.eval()
    with ranks.autocast():
        batches = [model(batch) for batch in objective.validation_batches()]
    model.train()
    return Progress(step=step, split="validation", losses=_mean_losses(batches, ranks))


def _mean_losses(batches: list[list[Term]], ranks: Ranks) -> dict[str, float]:
    stacks = zip(*(stacked(terms, ranks) for terms in batches), strict=True)
    totals, targets = (ranks.sum(torch.stack(stack).sum(0)).tolist() for stack in stacks)
    losses = {
        term.name: total / count
        for term, total, count in zip(batches[0], totals, targets, strict=True)
        if count
    }
    return losses | {"total": sum(losses.values())}


def _best_step(history: list[Progress]) -> int:
    trained = (point for point in history if point.split == "validation" and point.step)
    return min(trained, key=lambda point: point.losses["total"]).step


def _due(step: int, steps: int, times: int) -> bool:
    """True at `times` evenly spread steps, the last one among them."""
    return (step + 1) * times // steps > step * times // steps
