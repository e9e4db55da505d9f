"""The keys that settle what a file leaves open. Any table of a project may have them."""

import codecs
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from seqtab.schemas.base import Schema

Order = Literal["dmy", "mdy", "ymd"]
Epoch = Literal["s", "ms", "us", "ns", "days", "excel"]


class Spelling(Schema):
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark. Default: what the values show"
    )
    dates: Order | None = Field(
        default=None, description="The order in dates such as 03/04/2024. Default: what they show"
    )
    epoch: Epoch | None = Field(
        default=None,
        description="The unit of times that are numbers, counted from 1970 or as Excel does. "
        "Default: the unit that puts them between 1973 and 2103",
    )


class Container(Schema):
    table: str | None = Field(
        default=None,
        description="A database's table or a workbook's sheet. Default: the one with the columns",
    )
    query: str | None = Field(default=None, description="A SELECT on a SQLite or DuckDB file")
    encoding: str | None = Field(
        default=None, description="Default: what a byte order mark says, else UTF-8, else cp1252"
    )
    delimiter: str | None = Field(
        default=None,
        pattern=r"^[\t!#-~]$",
        description="Default: the comma, semicolon, tab or bar that the header shows",
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and "".encode(name).decode(name) + codecs.lookup(name).name
        except (LookupError, ValueError):
            raise ValueError("expected an encoding such as utf-8, cp1250 or shift_jis") from None

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if self.table and self.query:
            raise ValueError("give `table` or `query`, not both")
        return self


class Reading(Spelling, Container):
    nulls: list[str] = Field(
        default_factory=list, description="More spellings of a missing value, in every column"
    )

    @field_validator("nulls", mode="before")
    @classmethod
    def _as_written(cls, words: object) -> object:
        """YAML reads the word null, and numbers such as -999, as no text."""
        if not isinstance(words, list):
            return words
        return ["null" if w is None else str(w) if type(w) in (int, float) else w for w in words]

    @classmethod
    def of(cls, table: Container) -> "Reading":
        """Without the other keys of the table."""
        return Reading.model_validate(table.model_dump(include=set(Reading.model_fields)))
