"""Project-file settings that do not depend on the kind of data."""

import re
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator

from seqtab.schemas.base import Schema
from seqtab.schemas.project.sources import Duration
from seqtab.schemas.training import Optimiser

_Name = TypeVar("_Name")


def _each_once(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("name each model once")
    return names


Models = Annotated[list[_Name], Field(min_length=1), AfterValidator(_each_once)]


Version = Annotated[Literal[1], Field(description="The format of this file")]
_BY_SIZE = "Default: by model, size and data"


class Train(Schema):
    size: Literal["tiny", "small", "paper", "large"] | None = Field(
        default=None, description="Default: `small`"
    )
    steps: int | None = Field(default=None, ge=1, strict=True, description=_BY_SIZE)
    batch: int | None = Field(
        default=None, ge=2, strict=True, description=f"Over all processes. {_BY_SIZE}"
    )
    learning_rate: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, strict=True, description=_BY_SIZE
    )
    optimiser: Optimiser | None = Field(default=None, description="Default: by model")
    processes: int | None = Field(
        default=None,
        ge=1,
        strict=True,
        description="torchrun's ranks on each node. Default: one a GPU, or 1",
    )
    seed: int = Field(
        default=0, ge=0, lt=2**32, strict=True, description="Seeds the weights, views and clusters"
    )


def _with_a_unit(size: object) -> object:
    """A bare number is bytes only where it cannot be meant as gigabytes."""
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
        description="What a stage may use for data, from 1MB. It sizes the shards and the samples",
    )
    ray: Annotated[str, AfterValidator(_host_and_port)] | None = Field(
        default=None,
        description="The `HOST:PORT` of a Ray cluster's head. Shards and training then run on it",
    )
    nodes: int = Field(default=1, ge=1, strict=True, description="How many of its nodes train")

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
        default="offline", description="Whether runs are uploaded as they go"
    )
    project: str = Field(
        default="seqtab", pattern=r"^[^/\\#?%:]{1,128}$", description="Where runs go"
    )
    entity: str | None = Field(default=None, description="Default: W&B's")
