"""The project file of the bertis flow, which learns from integer sequences."""

from typing import Any, Literal, Self

from pydantic import Field, StrictInt, model_validator

from seqtab.registry import names_of
from seqtab.schemas.base import Schema
from seqtab.schemas.bertis_recipes import ThesisSettings
from seqtab.schemas.project.locations import Location
from seqtab.schemas.project.reading import Container
from seqtab.schemas.project.settings import BertisModels, Scale, Tracking, Train, Version
from seqtab.schemas.project.synthetic import Synthetic

Format = Literal[
    "stripped", "b-file", "lines", "csv", "jsonl", "parquet", "xlsx", "sqlite", "duckdb"
]


class SequenceFiles(Container):
    path: Location = Field(description="A file, a folder or a glob, on this machine or at `s3://`")
    format: Format | None = Field(
        default=None,
        description="The format. By default it is told from the file's content and name",
    )
    column: str = Field(default="sequence", description="In a table, the column of terms")
    id: str | None = Field(
        default=None,
        description="The id column. By default it is `oeis_id` or `id`, if there is one",
    )


class CategoryFile(Container):
    path: Location = Field(description="A table with one row for each sequence")
    id: str | None = Field(
        default=None, description="The id column. By default it is `oeis_id` or `id`"
    )
    columns: list[str] | None = Field(
        default=None,
        min_length=1,
        description="The columns of categories. By default, all but the id and `sequence`",
    )
    yes_from: StrictInt | None = Field(
        default=None,
        description="For graded categories, the lowest grade that counts as yes. Without it, every "
        "value must be 0 or 1",
    )


class NamesFile(Schema):
    path: Location = Field(
        description="A text file with an id and a name on each line, such as the OEIS's `names.gz`"
    )


SourceFile = SequenceFiles | CategoryFile | NamesFile


class Cases(Schema):
    test: StrictInt = Field(
        default=3000, ge=1, description="The largest number of cases in each test"
    )
    ranking: StrictInt = Field(
        default=6000, ge=1, description="The largest number of cases that the ranking is fitted on"
    )


class BertisProject(Schema):
    version: Version = 1
    flow: Literal["bertis"] = Field(description="`bertis` selects the flow for sequences")
    sequences: SequenceFiles | None = Field(
        default=None, description="The sequences to train on. Give either this or `synthetic`"
    )
    synthetic: Synthetic | None = Field(
        default=None, description="Generates sequences as the thesis does, in place of `sequences`"
    )
    sample: SequenceFiles | None = Field(
        default=None, description="Further sequences, which are tested on and never trained on"
    )
    labels: CategoryFile | None = Field(
        default=None, description="The categories that the probe learns to predict"
    )
    names: NamesFile | None = Field(
        default=None, description="The names with which explanations cite the training sequences"
    )
    models: BertisModels = Field(default=[names_of("bertis")[0]], description="The models to train")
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
