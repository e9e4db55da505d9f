"""`torch.compile`, which gives way to the plain function wherever it cannot run."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

_log = logging.getLogger(__name__)


class Compiled:
    """A function of tensors that differ only in their first dimension, so it compiles once."""

    def __init__(self, plain: Callable[..., Tensor], backend: object = "inductor") -> None:
        self.plain, self.tried = plain, False
        self.fast: Callable[..., Tensor] | None = torch.compile(
            plain, fullgraph=True, backend=backend
        )  # type: ignore[call-overload]

    def __call__(self, x: Tensor, *others: Tensor) -> Tensor:
        if self.fast:
            try:
                return self._fast(self.fast, x, *others)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:
                reason = str(error).strip().partition("\n")[0]
                _log.warning("torch.compile cannot run, so training is slower: %s", reason)
                self.fast = None
        return self.plain(x, *others)

    def _fast(self, fast: Callable[..., Tensor], x: Tensor, *others: Tensor) -> Tensor:
        trial = x.detach().requires_grad_()
        for tensor in (trial, x, *others):
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        # DDP would cut the graph at each bucket, to overlap the little that these models send.
        with torch._dynamo.config.patch(optimize_ddp=False):
            if not self.tried:  # in a real step, a backward pass that fails could not be taken back
                torch.autograd.grad(fast(trial, *others).sum(), trial)
                self.tried = True
            return fast(x, *others)
