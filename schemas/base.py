"""What every schema shares."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """Frozen, and an unknown key is an error rather than a setting that does nothing."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())
