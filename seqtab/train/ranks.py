"""Describes the processes (ranks) of distributed training, and sums tensors across them."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from seqtab.nn.devices import find_gpus
from seqtab.schemas.training import MEETING_PLACE

# How long a rank waits for another that is compiling or saving. NCCL's default is ten minutes.
_TIMEOUT = timedelta(minutes=30)


@dataclass(frozen=True)
class Ranks:
    """This process's rank and device. The default is one CPU process, with no process group."""

    rank: int = 0
    count: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @classmethod
    def alone(cls) -> "Ranks":
        """Return a single process, on a GPU if there is one."""
        if not find_gpus().usable:
            return cls()
        # A parameter's device has an index, and would not equal one without.
        return cls(device=torch.device("cuda", torch.cuda.current_device()))

    @classmethod
    def of_environment(cls) -> "Ranks":
        """Return the rank that torchrun has given this process, and select its GPU."""
        device = torch.device("cpu")
        if find_gpus().usable:
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(device)
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), device)

    @property
    def bf16(self) -> bool:
        return self.device.type == "cuda" and torch.cuda.get_device_capability(self.device)[0] >= 8

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def share(self, total: int) -> slice:
        """Return this rank's part of `total` items. The parts do not overlap, and may be empty."""
        return slice(total * self.rank // self.count, total * (self.rank + 1) // self.count)

    def sum(self, values: Tensor) -> Tensor:
        """Sum a tensor over all ranks, without a gradient."""
        values = values.detach().clone()
        if self.count > 1:
            dist.all_reduce(values)
        return values

    def gather(self, rows: Tensor, total: int) -> Tensor:
        """Concatenate every rank's `share` of `total` rows. Gradients flow back to their rank."""
        if self.count == 1:
            return rows
        share = self.share(total)
        padded = torch.nn.functional.pad(rows, (0, 0, share.start, total - share.stop))
        return _AllReduce.apply(padded, self)


class _AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, ranks: Ranks) -> Tensor:
        ctx.ranks = ranks
        return ranks.sum(values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.ranks.sum(gradients[0].contiguous()), None


@contextmanager
def join_process_group() -> Iterator[Ranks]:
    """Join the process group that torchrun describes: NCCL on GPUs, gloo on a CPU."""
    ranks = Ranks.of_environment()
    options: dict[str, Any] = {"rank": ranks.rank, "world_size": ranks.count, "timeout": _TIMEOUT}
    if file := os.environ.get(MEETING_PLACE):
        options["store"] = dist.FileStore(file, ranks.count)  # type: ignore[attr-defined]
    if ranks.device.type == "cuda":
        dist.init_process_group("nccl", device_id=ranks.device, **options)
    else:
        dist.init_process_group("gloo", **options)
    yield ranks
    # This is skipped after an error, which waiting for the other ranks would hide.
    dist.barrier()
    dist.destroy_process_group()
