"""Wraps `torch.compile`, and falls back to eager mode wherever it cannot run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

_log = logging.getLogger(__name__)


class Compiled:
    """The encoder's `forward_packed`, compiled once for any number and size of tiles."""

    def __init__(self, eager: Callable[..., Tensor], backend: Any = "inductor") -> None:
        self.eager, self.backward_tested = eager, False
        self.fast: Any = None  # and None again after failing
        with self._falling_back():
            self.fast = torch.compile(eager, fullgraph=True, backend=backend)

    def __call__(self, x: Tensor, mask: Tensor, read: Tensor) -> Tensor:
        if self.fast:
            with self._falling_back():
                return self._call_compiled(x, mask, read)
        return self.eager(x, mask, read)

    @contextmanager
    def _falling_back(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            _log.warning("torch.compile cannot run, so training is slower: %s", reason)
            self.fast = None

    def _call_compiled(self, x: Tensor, mask: Tensor, read: Tensor) -> Tensor:
        trial = x.detach().requires_grad_()
        for tensor in (trial, x, mask, read):
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        torch._dynamo.maybe_mark_dynamic(mask, (2, 3))
        # DDP would split the graph at each gradient bucket, but these models send too little for
        # that overlap to pay.
        with torch._dynamo.config.patch(optimize_ddp=False):
            if not self.backward_tested:  # in a real step, a failed backward pass cannot be undone
                torch.autograd.grad(self.fast(trial, mask, read).sum(), trial)
                self.backward_tested = True
            return self.fast(x, mask, read)
