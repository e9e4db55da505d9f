"""A report's content, apart from where it is shown. It holds no user-level rows."""

from seqtab.schemas.base import Schema


class Table(Schema):
    title: str
    note: str = ""
    columns: list[str]
    rows: list[list[str]]


class Figure(Schema):
    title: str
    file: str  # a PNG beside the report


class Report(Schema):
    title: str
    summary: str
    headline: list[Table]  # these go to the terminal and to Prefect too
    warnings: list[str]
    figures: list[Figure]
    details: list[Table]
