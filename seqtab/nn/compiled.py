"""Wraps `torch.compile`, and falls back to eager mode wherever it cannot run."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_log = logging.getLogger(__name__)


class Compiled:
    """A function that is compiled once, for tensors that vary only in their first dimension."""

    def __init__(self, eager: Callable[..., Tensor], backend: Any = "inductor") -> None:
        self.eager = eager
        self.fast: Any = torch.compile(eager, fullgraph=True, backend=backend)  # None after failing
        self.backward_tested = False

    def __call__(self, x: Tensor, *others: Tensor) -> Tensor:
        if self.fast:
            try:
                return self._call_compiled(x, *others)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:
                reason = str(error).strip().partition("\n")[0]
                _log.warning("torch.compile cannot run, so training is slower: %s", reason)
                self.fast = None
        return self.eager(x, *others)

    def _call_compiled(self, x: Tensor, *others: Tensor) -> Tensor:
        trial = x.detach().requires_grad_()
        for tensor in (trial, x, *others):
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        # DDP would split the graph at each gradient bucket, but these models send too little for
        # that overlap to pay.
        with torch._dynamo.config.patch(optimize_ddp=False):
            if not self.backward_tested:  # in a real step, a failed backward pass cannot be undone
                torch.autograd.grad(self.fast(trial, *others).sum(), trial)
                self.backward_tested = True
            return self.fast(x, *others)
