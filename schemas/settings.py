"""Project-file settings that do not depend on the kind of data."""

from typing import Literal

from pydantic import Field

from seqtab.schemas.base import Schema


class Train(Schema):
    size: Literal["tiny", "small", "paper", "large"] = "small"
    steps: int | None = Field(default=None, ge=1, strict=True)
    batch: int | None = Field(default=None, ge=2, strict=True)
    processes: int | None = Field(default=None, ge=1, strict=True)
    seed: int = Field(default=0, ge=0, lt=2**32, strict=True)


class Tracking(Schema):
    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = Field(default="seqtab", pattern=r"^[^/\\#?%:]{1,128}$")
    entity: str | None = None
