"""The state from which an interrupted run continues. Batches and rates follow from the step."""

import hashlib
import io
import logging
import os
from pathlib import Path
from typing import Any

import torch
from torch import nn

from seqtab.schemas.training import Progress

Weights = dict[str, torch.Tensor]
_log = logging.getLogger(__name__)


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
    content = io.BytesIO()  # torch would hide a full disk behind an error of its own
    torch.save(state, content)
    with (unfinished := path.with_suffix(".partial")).open("wb") as file:
        file.write(content.getbuffer())
        file.write(hashlib.sha256(content.getbuffer()).digest())
        file.flush()
        os.fsync(file.fileno())
    if path.exists():
        path.replace(path.with_suffix(".earlier"))
    unfinished.replace(path)


def restore(
    path: Path, model: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[list[Progress], Weights]:
    """The losses so far, whose last step is where to go on, and the best weights. Or neither."""
    for file in filter(Path.exists, (path, path.with_suffix(".earlier"))):
        if (state := _intact(file)) is None:
            _log.warning("The checkpoint %s is damaged, and is passed over.", file)
            continue
        model.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])
        history = [Progress.model_validate(point) for point in state["history"]]
        _log.warning("Training goes on from its checkpoint at step %d.", history[-1].step)
        return history, state["best"]
    return [], {}


def _intact(file: Path) -> dict[str, Any] | None:
    content = file.read_bytes()
    if hashlib.sha256(body := memoryview(content)[:-32]).digest() != content[-32:]:
        return None  # torch would load most damage without a word
    return torch.load(io.BytesIO(body), map_location="cpu", weights_only=True)
