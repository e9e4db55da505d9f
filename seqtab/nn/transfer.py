"""From NumPy to a device."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

_Model = TypeVar("_Model", bound=nn.Module)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy from memory that is not pinned would wait for all the GPU's earlier work."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def placed(model: _Model, device: torch.device) -> _Model:
    """Even to where it is, moving a model takes a third as long as embedding a user."""
    return model if next(model.parameters()).device == device else model.to(device)
