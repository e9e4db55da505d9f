"""Muon: orthogonalised momentum for the matrices of linear layers, and Adam for all else.

`torch.optim.Muon` takes matrices only, and works in bfloat16, which is slow on most CPUs.
"""

from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5


class Muon(torch.optim.Adam):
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
            if not state:  # Adam's loader wants a step in every state
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
            momentum = state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
            update = orthogonalised(matrix.grad.lerp(momentum, _MOMENTUM))
            # This scale gives the update the size of Adam's, so one learning rate serves both.
            matrix.add_(update, alpha=-0.2 * max(matrix.shape) ** 0.5 * group["lr"])
            matrix.grad = None  # and Adam passes it by
        super().step()


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value moved to about 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
