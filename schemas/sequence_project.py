"""The project file of the bertis flow."""

from typing import Any, Literal, Self

from pydantic import Field, StrictInt, model_validator

from seqtab.schemas.base import Schema
from seqtab.schemas.bertis_recipes import ThesisSettings
from seqtab.schemas.settings import Models, Tracking, Train
from seqtab.schemas.sources import Location
from seqtab.schemas.synthetic import Synthetic

Format = Literal["stripped", "b-file", "lines", "csv", "parquet", "sqlite"]


class SequenceFiles(Schema):
    path: Location
    format: Format | None = None
    column: str = "sequence"
    id: str | None = None
    table: str | None = None


class CategoryFile(Schema):
    path: Location
    id: str | None = None
    columns: list[str] | None = Field(default=None, min_length=1)
    table: str | None = None
    yes_from: StrictInt | None = None  # without it, only 0 and 1 are allowed


class Cases(Schema):
    """The most questions of each kind."""

    test: StrictInt = Field(default=3000, ge=1)
    ranking: StrictInt = Field(default=6000, ge=1)


class BertisProject(Schema):
    version: Literal[1] = 1
    flow: Literal["bertis"]
    sequences: SequenceFiles | None = None
    synthetic: Synthetic | None = None
    sample: SequenceFiles | None = None  # only ever tested on
    labels: CategoryFile | None = None
    models: Models[Literal["bertis", "bertis-thesis"]] = Field(default=["bertis"])
    thesis: ThesisSettings = ThesisSettings()
    cases: Cases = Cases()
    train: Train = Train()
    wandb: Tracking = Tracking()

    @model_validator(mode="before")
    @classmethod
    def _synthetic_may_be_nested(cls, settings: Any) -> Any:
        nested = settings.get("sequences") if isinstance(settings, dict) else None
        if (
            isinstance(nested, dict)
            and list(nested) == ["synthetic"]
            and "synthetic" not in settings
        ):
            return {**settings, "sequences": None, **nested}
        return settings

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.sequences is None) == (self.synthetic is None):
            raise ValueError("give either `sequences: {path: ...}` or `synthetic: {}`")
        return self
