"""What a flow hands to the trainer.

`seqtab.<flow>.work` has `objective(job, ranks) -> Objective` and
`embedder(job, ranks) -> Embedder`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

from torch import Tensor, nn

from seqtab.data.ragged import Ints
from seqtab.schemas.training import Optimisation


class Term(NamedTuple):
    """One head's loss on one rank. The loop divides by the count over all ranks."""

    name: str
    total: Tensor  # summed over the targets
    targets: int | Tensor  # reading a tensor's value would wait for the GPU


class Objective(Protocol):
    @property
    def model(self) -> nn.Module:
        """Maps a batch to a list of `Term`; its weights are what is saved.

        Every rank returns the same terms in the same order and uses every parameter, even on an
        empty share, because DDP waits for all of them.
        """

    @property
    def optimisation(self) -> Optimisation: ...

    def training_batch(self, step: int) -> Any:
        """This rank's share of a step, on its device."""

    def validation_batches(self) -> Iterable[Any]:
        """This rank's shares of the held-out data: the same at every call."""


class Embedder(Protocol):
    def __len__(self) -> int:
        """How many rows there are to embed."""

    @property
    def width(self) -> int: ...

    def __call__(self, rows: Ints) -> Tensor:
        """[rows, width]"""
