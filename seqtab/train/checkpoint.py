"""Saves and restores the state from which interrupted training resumes.

Batches, dropout and the learning rate are functions of the step, so they need not be saved.
"""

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
    """Write a checkpoint that ends in its SHA-256, and keep the previous one as a fallback."""
    state = {
        "model": model.state_dict(),
        "best": best,
        "optimiser": optimiser.state_dict(),
        "history": [point.model_dump() for point in history],
    }
    content = io.BytesIO()  # torch would hide a full disk behind an error of its own
    torch.save(state, content)
    unfinished = path.with_suffix(".partial")
    with unfinished.open("wb") as file:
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
    """Load the latest intact checkpoint, if any. Return the losses so far and the best weights."""
    for file in filter(Path.exists, (path, path.with_suffix(".earlier"))):
        if (state := _load_if_intact(file)) is None:
            _log.warning("The checkpoint %s is damaged, so it is skipped.", file)
            continue
        model.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])
        history = [Progress.model_validate(point) for point in state["history"]]
        _log.warning("Training resumes from its checkpoint at step %d.", history[-1].step)
        return history, state["best"]
    return [], {}


def _load_if_intact(file: Path) -> dict[str, Any] | None:
    content = file.read_bytes()
    body, checksum = memoryview(content)[:-32], content[-32:]
    if hashlib.sha256(body).digest() != checksum:
        return None  # torch would load most damaged files without an error
    return torch.load(io.BytesIO(body), map_location="cpu", weights_only=True)
