"""The training loop that all models share: it takes steps, validates and saves checkpoints."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import distributed as dist
from torch import nn

from seqtab.errors import DivergedError
from seqtab.schemas.training import Progress, TrainingRecord
from seqtab.train import checkpoint
from seqtab.train.objective import Objective, Term
from seqtab.train.optimisers import optimiser_for
from seqtab.train.ranks import Ranks
from seqtab.train.steps import stack_terms, steps_from

_VALIDATIONS_PER_RUN = 8
_LOGS_PER_RUN = 200
# A checkpoint follows each validation, and any logged step once the last checkpoint is this old.
_CHECKPOINT_SECONDS = 300


def train(
    objective: Objective, ranks: Ranks, checkpoint_path: Path, report: Callable[[Progress], None]
) -> TrainingRecord:
    """Train `objective.model` in place, from the checkpoint if there is one."""
    plan, model = objective.optimisation, objective.model.to(ranks.device)
    optimiser = optimiser_for(model, plan)
    history, best = checkpoint.restore(checkpoint_path, model, optimiser)

    def log(point: Progress) -> None:
        if not math.isfinite(point.losses["total"]):
            raise DivergedError(
                f"Training diverged: the loss is not finite at step {point.step} ({point.losses}). "
                "Lower `train.learning_rate`, or try another `train.optimiser`."
            )
        history.append(point)
        report(point)

    if not history:
        log(validate(objective, ranks, 0))
    saved_at = time.monotonic()
    for step, terms in steps_from(history[-1].step, objective, optimiser, ranks):
        if logs := _is_due(step, plan.steps, _LOGS_PER_RUN):
            log(Progress(step=step + 1, split="train", losses=_mean_losses([terms], ranks)))
        if validates := _is_due(step, plan.steps, _VALIDATIONS_PER_RUN):
            log(validate(objective, ranks, step + 1))
            if plan.keep_best and _best_step(history) == step + 1:
                best = {name: value.cpu().clone() for name, value in model.state_dict().items()}
        overdue = time.monotonic() - saved_at > _CHECKPOINT_SECONDS
        if ranks.rank == 0 and (validates or (logs and overdue)):
            checkpoint.save(checkpoint_path, model, optimiser, history, best)
            saved_at = time.monotonic()
    if best:
        model.load_state_dict(best)

    on_gpu = ranks.device.type == "cuda"
    return TrainingRecord(
        device=torch.cuda.get_device_name(ranks.device) if on_gpu else "CPU",
        backend=str(dist.get_backend()) if dist.is_initialized() else "none",
        precision=_precision(model, ranks),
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
    """Return each head's loss per target, over all batches and ranks, and the heads' total."""
    stacks = zip(*(stack_terms(terms, ranks) for terms in batches), strict=True)
    totals, targets = (ranks.sum(torch.stack(stack).sum(0)).tolist() for stack in stacks)
    losses = {
        term.name: total / count
        for term, total, count in zip(batches[0], totals, targets, strict=True)
        if count
    }
    return losses | {"total": sum(losses.values())}


def _precision(model: nn.Module, ranks: Ranks) -> str:
    if next(model.parameters()).dtype == torch.float64:  # which autocast leaves alone
        return "float64"
    return "bf16" if ranks.bf16 else "float32"


def _best_step(history: list[Progress]) -> int:
    trained = (point for point in history if point.split == "validation" and point.step)
    return min(trained, key=lambda point: point.losses["total"]).step


def _is_due(step: int, steps: int, times: int) -> bool:
    """Return true at `times` evenly spread steps, which include the last one."""
    return (step + 1) * times // steps > step * times // steps
