"""Project-file settings that do not depend on the kind of data."""

from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, Field

from seqtab.schemas.base import Schema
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
        default=None, ge=1, strict=True, description="torchrun's ranks. Default: one a GPU, or 1"
    )
    seed: int = Field(
        default=0, ge=0, lt=2**32, strict=True, description="Seeds the weights, views and clusters"
    )


class Tracking(Schema):
    mode: Literal["offline", "online", "disabled"] = Field(
        default="offline", description="Whether runs are uploaded as they go"
    )
    project: str = Field(
        default="seqtab", pattern=r"^[^/\\#?%:]{1,128}$", description="Where runs go"
    )
    entity: str | None = Field(default=None, description="Default: W&B's")
