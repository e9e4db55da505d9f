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


class Train(Schema):
    size: Literal["tiny", "small", "paper", "large"] | None = None
    steps: int | None = Field(default=None, ge=1, strict=True)
    batch: int | None = Field(default=None, ge=2, strict=True)
    learning_rate: float | None = Field(default=None, gt=0, allow_inf_nan=False, strict=True)
    optimiser: Optimiser | None = None
    processes: int | None = Field(default=None, ge=1, strict=True)
    seed: int = Field(default=0, ge=0, lt=2**32, strict=True)


class Tracking(Schema):
    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = Field(default="seqtab", pattern=r"^[^/\\#?%:]{1,128}$")
    entity: str | None = None
