"""The state from which an interrupted run continues. Batches and rates follow from the step."""

from pathlib import Path

import torch
from torch import nn

from seqtab.schemas.training import Progress

Weights = dict[str, torch.Tensor]


def save(
    path: Path,
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    history: list[Progress],
    best: Weights,
) -> None:
    state = {
        "model": model.state_dict(),
        "best": best,
        "optimiser": optimiser.state_dict(),
        "history": [point.model_dump() for point in history],
    }
    unfinished = path.with_suffix(".partial")
    torch.save(state, unfinished)
    unfinished.replace(path)


def restore(
    path: Path, model: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[list[Progress], Weights]:
    """The losses so far, whose last step is where to go on, and the best weights. Or neither."""
    if not path.exists():
        return [], {}
    state = torch.load(path, map_location="cpu", weights_only=True)
    model.load_state_dict(state["model"])
    optimiser.load_state_dict(state["optimiser"])
    return [Progress.model_validate(point) for point in state["history"]], state["best"]
