"""The contract between a model and the rest of seqtab. `seqtab.registry` lists the models."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from torch import Tensor, nn

from seqtab.data.ragged import Ints
from seqtab.schemas.base import Schema
from seqtab.schemas.recipes import ModelSettings
from seqtab.schemas.training import Optimisation
from seqtab.train.ranks import Ranks

ArraysT = TypeVar("ArraysT")
RecipeT = TypeVar("RecipeT", bound=Schema)


class Term(NamedTuple):
    """One head's loss on one rank. The loop divides by the count over all ranks."""

    name: str
    total: Tensor  # summed over the targets
    targets: int | Tensor  # reading a tensor's value would wait for the GPU


class Objective(Protocol):
    """What the training loop needs: a network, and batches to train it on."""

    @property
    def model(self) -> nn.Module:
        """The network, which maps a batch to a list of `Term`. Its weights are what is saved.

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
    """A trained network together with the rows that it can embed."""

    def __len__(self) -> int:
        """How many rows there are to embed."""

    @property
    def width(self) -> int: ...

    def __call__(self, rows: Ints) -> Tensor:
        """[rows, width]"""


class Model(ABC, Generic[ArraysT, RecipeT]):
    """A model. It subclasses its flow's `EventLogModel` or `IntegerSequenceModel`."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def open_arrays(self, folder: Path) -> ArraysT:
        """Open what the encode stage wrote."""

    @abstractmethod
    def read_recipe(self, file: Path) -> RecipeT: ...

    @abstractmethod
    def recipe(self, arrays: ArraysT, settings: ModelSettings) -> RecipeT:
        """Fix every number that training depends on, from the data and the user's settings."""

    @abstractmethod
    def describe(self, arrays: ArraysT, recipe: RecipeT) -> Schema:
        """Measure what training will see of the data, for the report."""

    @abstractmethod
    def objective(self, arrays: ArraysT, recipe: RecipeT, ranks: Ranks) -> Objective:
        """Build the untrained network and its batches. Equal seeds must give equal weights."""

    @abstractmethod
    def trained_embedder(
        self, arrays: ArraysT, recipe: RecipeT, weights: Path, ranks: Ranks
    ) -> Embedder:
        """Load the trained network, to embed the rows of `arrays`."""
