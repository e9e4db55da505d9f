"""The one training loop."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn.parallel import DistributedDataParallel

from seqtab.errors import DivergedError
from seqtab.schemas.training import Progress, TrainingRecord
from seqtab.train import checkpoint
from seqtab.train.chance import uniform
from seqtab.train.objective import Objective, Term
from seqtab.train.optimisers import learning_rate_at, optimiser_for
from seqtab.train.ranks import Ranks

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
    parallel = in_parallel(model)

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
    for step in range(history[-1].step, plan.steps):
        _seed_dropout(plan.seed, step, ranks)
        for group in optimiser.param_groups:
            group["lr"] = learning_rate_at(step, plan)
        terms = backward(parallel, objective.training_batch(step), ranks)
        if plan.clip is not None:
            nn.utils.clip_grad_norm_(model.parameters(), plan.clip)
        optimiser.step()
        optimiser.zero_grad()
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


def in_parallel(model: nn.Module) -> nn.Module:
    if not dist.is_initialized():
        return model
    return DistributedDataParallel(model, gradient_as_bucket_view=True)


def backward(model: nn.Module, batch: Any, ranks: Ranks) -> list[Term]:
    """Leave in `.grad` the gradient of the whole batch's loss, however it is shared out."""
    with ranks.autocast():
        terms: list[Term] = model(batch)
    totals, targets = _stacked(terms, ranks)
    # DDP averages over ranks, and this loss is their sum.
    ((totals / ranks.sum(targets).clamp(min=1)).sum() * ranks.count).backward()
    return terms


@torch.no_grad()
def validate(objective: Objective, ranks: Ranks, step: int) -> Progress:
    model = objective.model.eval()
    with ranks.autocast():
        batches = [model(batch) for batch in objective.validation_batches()]
    model.train()
    return Progress(step=step, split="validation", losses=_mean_losses(batches, ranks))


def _stacked(terms: list[Term], ranks: Ranks) -> tuple[Tensor, Tensor]:
    totals = torch.stack([term.total for term in terms])
    return totals, torch.tensor([term.targets for term in terms], device=ranks.device)


def _mean_losses(batches: list[list[Term]], ranks: Ranks) -> dict[str, float]:
    stacks = zip(*(_stacked(terms, ranks) for terms in batches), strict=True)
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


def _seed_dropout(seed: int, step: int, ranks: Ranks) -> None:
    """Seeding every step keeps generator state out of the checkpoint."""
    number = int(uniform(seed, step, ranks.rank)[0] * 2**53)
    torch.default_generator.manual_seed(number)
    if ranks.device.type == "cuda":
        torch.cuda.manual_seed(number)
