"""Takes optimiser steps, with what makes them fast on a GPU: prefetching and compilation."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn.parallel import DistributedDataParallel

from seqtab.nn.compiled import Compiled
from seqtab.nn.encoder import Encoder
from seqtab.train.objective import Objective, Term
from seqtab.train.optimisers import learning_rate_at
from seqtab.train.ranks import Ranks
from seqtab.train.rng import uniform

_MIN_STEPS_TO_COMPILE = 1000  # compiling takes up to a minute
_MAX_PREFETCHED = 6


def steps_from(
    first: int, objective: Objective, optimiser: torch.optim.Optimizer, ranks: Ranks
) -> Iterator[tuple[int, list[Term]]]:
    """Take the steps from `first` on, and yield each one's losses without waiting for the GPU."""
    plan, model = objective.optimisation, objective.model
    on_gpu = ranks.device.type == "cuda"
    if on_gpu and plan.steps - first >= _MIN_STEPS_TO_COMPILE:
        for module in model.modules():
            if isinstance(module, Encoder):
                module.compiled = Compiled(module.forward_packed)
    parallel = wrap_in_ddp(model)
    steps = range(first, plan.steps)
    # On a CPU, prefetching would only take cores from the model.
    batches = prefetch(objective, steps, ranks) if on_gpu else map(objective.training_batch, steps)
    for step, batch in zip(steps, batches, strict=True):
        _seed_dropout(plan.seed, step, ranks)
        for group in optimiser.param_groups:
            group["lr"] = learning_rate_at(step, plan)
        terms = backward(parallel, batch, ranks)
        if plan.clip is not None:
            nn.utils.clip_grad_norm_(model.parameters(), plan.clip)
        optimiser.step()
        optimiser.zero_grad()
        yield step, terms


def prefetch(objective: Objective, steps: range, ranks: Ranks) -> Iterator[Any]:
    """Yield the batches in order. Threads build later ones while earlier ones train."""
    count = min(_MAX_PREFETCHED, torch.get_num_threads() + 1)
    gpu = ranks.device.index if ranks.device.index is not None else -1  # -1 changes nothing
    start = (lambda: torch.cuda.set_device(gpu)) if ranks.device.type == "cuda" else None
    waiting: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(count, initializer=start) as pool:
        for step in steps:
            waiting.append(pool.submit(objective.training_batch, step))
            if len(waiting) > count:
                yield waiting.popleft().result()
        yield from (batch.result() for batch in waiting)


def wrap_in_ddp(model: nn.Module) -> nn.Module:
    """Wrap the model in DDP if there are several ranks."""
    if not dist.is_initialized() or dist.get_world_size() == 1:
        return model
    return DistributedDataParallel(model, gradient_as_bucket_view=True)


def backward(model: nn.Module, batch: Any, ranks: Ranks) -> list[Term]:
    """Compute the gradient of the whole batch's loss, however the ranks share the batch."""
    with ranks.autocast():
        terms: list[Term] = model(batch)
    totals, targets = stack_terms(terms, ranks)
    loss = (totals / ranks.sum(targets).clamp(min=1)).sum()
    (loss * ranks.count).backward()  # DDP averages over the ranks, and we need their sum
    return terms


def stack_terms(terms: list[Term], ranks: Ranks) -> tuple[Tensor, Tensor]:
    """Return the heads' summed losses and their numbers of targets, both [heads]."""
    counts = [
        n if isinstance(n, Tensor) else torch.full((), n, device=ranks.device) for _, _, n in terms
    ]
    return torch.stack([term.total for term in terms]), torch.stack(counts)


def _seed_dropout(seed: int, step: int, ranks: Ranks) -> None:
    """Seed torch for this step, so that a checkpoint need not hold the generators' state."""
    number = int(uniform(seed, step, ranks.rank)[0] * 2**53)
    torch.default_generator.manual_seed(number)
    if ranks.device.type == "cuda":
        torch.cuda.manual_seed(number)
