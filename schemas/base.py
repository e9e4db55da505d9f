"""The base class of all schemas, which are saved as JSON."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """An immutable record. An unknown key is an error, so that a typo cannot go unnoticed."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())
