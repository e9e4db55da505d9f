"""One step of training, with all that makes it quick on its device."""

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

_WORTH_COMPILING = 1000  # steps; compiling takes up to a minute
_MOST_AHEAD = 6


def steps_from(
    first: int, objective: Objective, optimiser: torch.optim.Optimizer, ranks: Ranks
) -> Iterator[tuple[int, list[Term]]]:
    """Takes a step each time it is asked for one. None of them waits for a GPU."""
    plan, model, on_gpu = objective.optimisation, objective.model, ranks.device.type == "cuda"
    if on_gpu and plan.steps - first >= _WORTH_COMPILING:
        for encoder in (module for module in model.modules() if isinstance(module, Encoder)):
            encoder.compiled = Compiled(encoder.on_tiles)
    parallel, steps = in_parallel(model), range(first, plan.steps)
    # On a CPU, building batches ahead would only take cores from the model.
    batches = ahead(objective, steps, ranks) if on_gpu else map(objective.training_batch, steps)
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


def ahead(objective: Objective, steps: range, ranks: Ranks) -> Iterator[Any]:
    """The batches in order, built by threads while earlier ones train."""
    count = min(_MOST_AHEAD, torch.get_num_threads() + 1)
    own_gpu = ranks.device.index if ranks.device.index is not None else -1  # -1 changes nothing
    start = (lambda: torch.cuda.set_device(own_gpu)) if ranks.device.type == "cuda" else None
    waiting: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(count, initializer=start) as pool:
        for step in steps:
            waiting.append(pool.submit(objective.training_batch, step))
            if len(waiting) > count:
                yield waiting.popleft().result()
        yield from (batch.result() for batch in waiting)


def in_parallel(model: nn.Module) -> nn.Module:
    if not dist.is_initialized() or dist.get_world_size() == 1:
        return model
    return DistributedDataParallel(model, gradient_as_bucket_view=True)


def backward(model: nn.Module, batch: Any, ranks: Ranks) -> list[Term]:
    """Leave in `.grad` the gradient of the whole batch's loss, however it is shared out."""
    with ranks.autocast():
        terms: list[Term] = model(batch)
    totals, targets = stacked(terms, ranks)
    # DDP averages over ranks, and this loss is their sum.
    ((totals / ranks.sum(targets).clamp(min=1)).sum() * ranks.count).backward()
    return terms


def stacked(terms: list[Term], ranks: Ranks) -> tuple[Tensor, Tensor]:
    counts = [
        n if isinstance(n, Tensor) else torch.full((), n, device=ranks.device) for _, _, n in terms
    ]
    return torch.stack([term.total for term in terms]), torch.stack(counts)


def _seed_dropout(seed: int, step: int, ranks: Ranks) -> None:
    """Seeding every step keeps generator state out of the checkpoint."""
    number = int(uniform(seed, step, ranks.rank)[0] * 2**53)
    torch.default_generator.manual_seed(number)
    if ranks.device.type == "cuda":
        torch.cuda.manual_seed(number)
