"""The JSON bodies of the service's requests and answers."""

from codecs import BOM_UTF8
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from seqtab.errors import bad_input, excerpt

Record = dict[str, Any]
AS_OF_CURE = "Write it as 2024-03-01 or 2024-03-01T12:00+02:00"
_CURES = {
    "json_invalid": "Send one JSON object, in UTF-8 and without compression",
    "missing": "Add it, as a list of rows",
    "extra_forbidden": "Send only `events`, `users`, `more` and `as_of`",
    "list_type": "Send the rows themselves, as a list of objects",
}


class RequestBody(BaseModel):
    """The events and attributes of some users."""

    # The library takes a text or a mapping for the place of a table, so only lists may pass.
    model_config = ConfigDict(extra="forbid", strict=True)

    events: list[Record] = Field(description="One object for each event")
    users: list[Record] | None = Field(
        default=None, description="One object of attributes for each user"
    )
    more: dict[str, list[Record]] | None = Field(
        default=None, description="The rows of each table of `more_events`, by its name"
    )
    as_of: str | float | None = Field(
        default=None,
        description="Only events before this moment are read. It is a date, a time, a count since "
        "1970, or `today`. By default it is the `as_of` of training",
    )

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """Read a body, or raise an error that names its first mistake."""
        try:
            return cls.model_validate_json(content.removeprefix(BOM_UTF8))
        except ValidationError as error:
            first = error.errors(include_url=False)[0]
        keys, kind = first["loc"], first["type"]
        row = next((f"row {key + 1}" for key in keys if isinstance(key, int)), None)
        place = ".".join(key for key in keys if isinstance(key, str)) or "the body"
        problem = {
            "json_invalid": first["msg"].replace("Invalid JSON:", "this is not valid JSON:"),
            "missing": "this key is missing",
            "extra_forbidden": "this key is unknown",
        }.get(kind) or f"found {excerpt(first['input'])}"
        if keys[:1] == ("as_of",):
            raise bad_input("as_of", problem, AS_OF_CURE)
        raise bad_input(place, problem, _CURES.get(kind, "Send an object in its place"), row=row)


class AnswerBody(BaseModel):
    """One row for each user who has an event or attributes, sorted by the text of the id."""

    rows: list[Record]
    warnings: list[str] = Field(description="What may be wrong with this request's rows")


class ErrorBody(BaseModel):
    """Why a request was refused."""

    detail: str = Field(description="The table, column and row, the problem, and its cure")
