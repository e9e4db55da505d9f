"""Provides the optimisers, Muon among them, and the learning-rate schedule."""

from typing import Any

import torch
from torch import Tensor, nn

from seqtab.schemas.training import Optimisation

_WARMUP_SHARE = 0.05
_MUON_MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


def optimiser_for(model: nn.Module, plan: Optimisation) -> torch.optim.Optimizer:
    if plan.optimiser == "adam":
        return torch.optim.Adam(model.parameters(), plan.learning_rate, fused=True)
    if plan.optimiser == "muon":
        return Muon(model, plan.learning_rate)
    if plan.optimiser == "rmsprop":
        return torch.optim.RMSprop(model.parameters(), plan.learning_rate, alpha=0.9, eps=1e-7)
    return torch.optim.SGD(model.parameters(), plan.learning_rate)


def learning_rate_at(step: int, plan: Optimisation) -> float:
    """Return a constant rate, or one that warms up and then decays linearly to zero."""
    if plan.schedule == "constant":
        return plan.learning_rate
    warmup = max(1.0, _WARMUP_SHARE * plan.steps)
    return plan.learning_rate * min((step + 1) / warmup, 1 - step / plan.steps)


class Muon(torch.optim.Adam):
    """Orthogonalised momentum for the weight matrices of linear layers, and Adam for the rest.

    `torch.optim.Muon` takes only matrices, and works in bfloat16, which is slow on most CPUs.
    """

    def __init__(self, model: nn.Module, learning_rate: float) -> None:
        matrices = [layer.weight for layer in model.modules() if isinstance(layer, nn.Linear)]
        taken = {id(matrix) for matrix in matrices}
        rest = [parameter for parameter in model.parameters() if id(parameter) not in taken]
        groups: list[dict[str, Any]] = [{"params": matrices}, {"params": rest}]
        super().__init__(groups, learning_rate, betas=(0.9, 0.98), fused=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            state = self.state[matrix]
            if not state:  # Adam's `load_state_dict` needs a step in every state
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
            momentum = state["momentum"].lerp_(matrix.grad, 1 - _MUON_MOMENTUM)
            update = orthogonalised(matrix.grad.lerp(momentum, _MUON_MOMENTUM))
            # This scale gives the update the size of Adam's, so one learning rate serves both.
            matrix.add_(update, alpha=-0.2 * max(matrix.shape) ** 0.5 * group["lr"])
            matrix.grad = None  # so that Adam skips it
        super().step()


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return the matrix with the same singular vectors, and every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
