"""The keys that say how to read an ambiguous file. Any table of a project may have them."""

import codecs
import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from seqtab.schemas.base import Schema

Order = Literal["dmy", "mdy", "ymd"]
Epoch = Literal["s", "ms", "us", "ns", "days", "excel", "packed"]


class Spelling(Schema):
    """How numbers and times are written. A model remembers this from its training files."""

    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark. By default it is inferred from the values"
    )
    dates: Order | None = Field(
        default=None,
        description="The order of day, month and year in dates such as 03/04/2024. By default it "
        "is inferred from the values",
    )
    epoch: Epoch | None = Field(
        default=None,
        description="The unit of times that are written as numbers. They count from 1970, or as "
        "Excel counts, or are `packed` dates such as 2403011430. By default it is the unit that "
        "puts them between 1973 and 2103",
    )


class Container(Schema):
    """How to get a table out of a file."""

    table: str | None = Field(
        default=None,
        description="The table of a database, or the sheet of a workbook. By default it is the one "
        "that has the project's columns",
    )
    query: str | None = Field(
        default=None, description="A SELECT statement to run on Postgres, SQLite or DuckDB"
    )
    encoding: str | None = Field(
        default=None, description="The encoding of a text file. By default it is detected"
    )
    delimiter: str | None = Field(
        default=None,
        description="What separates the cells, such as `;` or `::`. A space stands for any number "
        "of spaces. By default it is detected",
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and "".encode(name).decode(name) + codecs.lookup(name).name
        except (LookupError, ValueError):
            raise ValueError("expected an encoding such as utf-8, cp1250 or shift_jis") from None

    @field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, delimiter: str | None) -> str | None:
        delimiter = "\t" if delimiter == r"\t" else delimiter
        if delimiter is not None and not re.fullmatch(r'[ \t]|[^\s"\0]{1,8}', delimiter):
            raise ValueError('expected a space, a tab, or a few characters such as ";" or "::"')
        return delimiter

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if self.table and self.query:
            raise ValueError("give `table` or `query`, not both")
        return self


class Reading(Spelling, Container):
    """Every key that says how a table is read."""

    header: list[str] | None = Field(
        default=None,
        min_length=1,
        description="The names of the columns, in order, for a text file or a sheet that has no "
        "header. By default they are called `column1`, `column2` and so on",
    )
    nulls: list[str] = Field(
        default_factory=list,
        description="Further spellings of a missing value. They apply to every column",
    )

    @field_validator("nulls", mode="before")
    @classmethod
    def _as_written(cls, words: object) -> object:
        """Turn back into text what YAML has parsed: the word null, and numbers such as -999."""
        if not isinstance(words, list):
            return words
        return ["null" if w is None else str(w) if type(w) in (int, float) else w for w in words]

    @classmethod
    def of(cls, table: Container) -> "Reading":
        """Return only those of a table's keys that say how it is read."""
        return Reading.model_validate(table.model_dump(include=set(Reading.model_fields)))
