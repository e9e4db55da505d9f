"""The sections of the project file that both flows have: `train`, `scale` and `wandb`."""

import re
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator

from seqtab.registry import names_of
from seqtab.schemas.base import Schema
from seqtab.schemas.project.sources import Duration
from seqtab.schemas.training import Optimiser


def _each_once(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("name each model once")
    return names


if TYPE_CHECKING:
    AdsModels = list[str]
    BertisModels = list[str]
else:  # pydantic reads the choices from the registry, which a type checker cannot do
    AdsModels, BertisModels = (
        Annotated[list[Literal[names_of(flow)]], Field(min_length=1), AfterValidator(_each_once)]
        for flow in ("ads", "bertis")
    )

Version = Annotated[Literal[1], Field(description="The version of the project file's format")]
_BY_SIZE = "The default depends on the model, its size and the data"


class Train(Schema):
    size: Literal["tiny", "small", "paper", "large"] | None = Field(
        default=None, description="The size of the network. By default it is `small`"
    )
    steps: int | None = Field(
        default=None, ge=1, strict=True, description=f"The number of training steps. {_BY_SIZE}"
    )
    batch: int | None = Field(
        default=None,
        ge=2,
        strict=True,
        description=f"The batch size, summed over all processes. {_BY_SIZE}",
    )
    learning_rate: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        strict=True,
        description=f"The learning rate. {_BY_SIZE}",
    )
    optimiser: Optimiser | None = Field(
        default=None, description="The optimiser. The default depends on the model"
    )
    processes: int | None = Field(
        default=None,
        ge=1,
        strict=True,
        description="The number of training processes on each node. By default there is one for "
        "each GPU, or one if there is no GPU",
    )
    seed: int = Field(
        default=0,
        ge=0,
        lt=2**32,
        strict=True,
        description="The seed of the initial weights, the training views and the clusters",
    )


def _with_a_unit(size: object) -> object:
    """Require a unit, unless a number is 0 or so large that it can only mean bytes."""
    if not re.fullmatch(r"0|\d{7,}|\d+(\.\d+)? ?[kmgt]i?b", str(size), re.IGNORECASE):
        raise ValueError("expected a number and a unit, such as 8GB")
    return size


def _at_least_a_megabyte(size: ByteSize) -> ByteSize:
    if size < 10**6:
        raise ValueError("expected 1MB or more")
    return size


def _host_and_port(address: str) -> str:
    if not re.fullmatch(r"[\w.\-\[\]:]+:\d+", address):
        raise ValueError("expected HOST:PORT, such as 10.0.0.1:6379")
    return address


Size = Annotated[ByteSize, BeforeValidator(_with_a_unit)]


class Scale(Schema):
    memory: Annotated[Size, AfterValidator(_at_least_a_megabyte)] = Field(
        default="2GB",
        validate_default=True,
        description="How much memory a stage may use for data, at least 1MB. It sets the size of "
        "the shards and of the samples",
    )
    ray: Annotated[str, AfterValidator(_host_and_port)] | None = Field(
        default=None,
        description="The `HOST:PORT` of a Ray cluster's head. Work on shards and training then run "
        "on that cluster",
    )
    nodes: int = Field(
        default=1, ge=1, strict=True, description="How many nodes of the cluster train"
    )

    @model_validator(mode="after")
    def _nodes_exist(self) -> Self:
        if self.nodes > 1 and not self.ray:
            raise ValueError("several `nodes` need a cluster: add `scale.ray`")
        return self


class Pruning(Schema):
    """The flags of `seqtab cache prune`."""

    older_than: Duration | None = None
    max_size: Size | None = None


class Tracking(Schema):
    mode: Literal["offline", "online", "disabled"] = Field(
        default="offline",
        description="Whether Weights & Biases runs are kept locally, uploaded, or not recorded",
    )
    project: str = Field(
        default="seqtab", pattern=r"^[^/\\#?%:]{1,128}$", description="The W&B project of the runs"
    )
    entity: str | None = Field(
        default=None, description="The W&B user or team. By default W&B chooses"
    )
