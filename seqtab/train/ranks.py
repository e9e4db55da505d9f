"""The processes of one torchrun call, and what passes between them."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from seqtab.schemas.training import MEETING_PLACE


@dataclass(frozen=True)
class Ranks:
    """This process's place. The default is one process on a CPU, with no process group."""

    rank: int = 0
    count: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @classmethod
    def alone(cls) -> "Ranks":
        """One process, on a GPU if there is one."""
        return cls(device=torch.device("cuda" if torch.cuda.is_available() else "cpu"))

    @property
    def bf16(self) -> bool:
        return self.device.type == "cuda" and torch.cuda.get_device_capability(self.device)[0] >= 8

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def share(self, total: int) -> slice:
        """This rank's part of `total` things. The parts cover each thing once; one may be empty."""
        return slice(total * self.rank // self.count, total * (self.rank + 1) // self.count)

    def sum(self, values: Tensor) -> Tensor:
        """The sum over ranks, without gradient."""
        values = values.detach().clone()
        if self.count > 1:
            dist.all_reduce(values)
        return values

    def gather(self, rows: Tensor, total: int) -> Tensor:
        """Every rank's `share` of `total` rows, in order. Gradients flow back to their rank."""
        if self.count == 1:
            return rows
        mine = self.share(total)
        return _Sum.apply(
            torch.nn.functional.pad(rows, (0, 0, mine.start, total - mine.stop)), self
        )


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, ranks: Ranks) -> Tensor:
        ctx.ranks = ranks
        return ranks.sum(values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.ranks.sum(gradients[0].contiguous()), None


@contextmanager
def joined() -> Iterator[Ranks]:
    """Join the process group that torchrun describes: NCCL on GPUs, gloo on a CPU."""
    count = int(os.environ["WORLD_SIZE"])
    meeting: dict[str, Any] = {"rank": int(os.environ["RANK"]), "world_size": count}
    if place := os.environ.get(MEETING_PLACE):
        meeting["store"] = dist.FileStore(place, count)  # type: ignore[attr-defined]
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl", device_id=device, **meeting)
    else:
        device = torch.device("cpu")
        dist.init_process_group("gloo", **meeting)
    yield Ranks(dist.get_rank(), dist.get_world_size(), device)
    # Not after an error: waiting for the other ranks would hide it.
    dist.barrier()
    dist.destroy_process_group()
