"""The project file of the bertis flow."""

from typing import Any, Literal, Self

from pydantic import Field, StrictInt, model_validator

from seqtab.schemas.base import Schema
from seqtab.schemas.bertis_recipes import ThesisSettings
from seqtab.schemas.project.reading import Container
from seqtab.schemas.project.settings import Models, Scale, Tracking, Train, Version
from seqtab.schemas.project.sources import Location
from seqtab.schemas.project.synthetic import Synthetic

Format = Literal[
    "stripped", "b-file", "lines", "csv", "jsonl", "parquet", "xlsx", "sqlite", "duckdb"
]


class SequenceFiles(Container):
    path: Location = Field(description="A file, a folder or a glob, here or at `s3://`")
    format: Format | None = Field(default=None, description="Default: by content and name")
    column: str = Field(default="sequence", description="A table's column of terms")
    id: str | None = Field(default=None, description="Default: `oeis_id` or `id`, if there is one")


class CategoryFile(Container):
    path: Location = Field(description="A table with one row a sequence")
    id: str | None = Field(default=None, description="Default: `oeis_id` or `id`")
    columns: list[str] | None = Field(
        default=None, min_length=1, description="Default: all but the id and `sequence`"
    )
    yes_from: StrictInt | None = Field(
        default=None, description="The lowest grade that means yes. Without it, only 0 and 1 pass"
    )


class Cases(Schema):
    test: StrictInt = Field(default=3000, ge=1, description="The most questions of each test")
    ranking: StrictInt = Field(
        default=6000, ge=1, description="The most questions that the ranking is fitted on"
    )


class BertisProject(Schema):
    version: Version = 1
    flow: Literal["bertis"] = Field(description="The kind of data")
    sequences: SequenceFiles | None = Field(default=None, description="What to train on")
    synthetic: Synthetic | None = Field(default=None, description="Or the thesis's generator")
    sample: SequenceFiles | None = Field(default=None, description="Only ever tested on")
    labels: CategoryFile | None = Field(default=None, description="Categories, for the probe")
    models: Models[Literal["bertis", "bertis-thesis"]] = Field(
        default=["bertis"], description="A list of those to train"
    )
    thesis: ThesisSettings = ThesisSettings()
    cases: Cases = Cases()
    train: Train = Train()
    scale: Scale = Scale()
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
