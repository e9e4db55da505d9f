"""A report's content, apart from where it is shown."""

from seqtab.schemas.base import Schema


class Table(Schema):
    title: str
    note: str = ""
    columns: list[str]
    rows: list[list[str]]
    private_columns: int = 0  # this many last ones name users, and never leave the machine

    def public(self) -> "Table":
        kept = len(self.columns) - self.private_columns
        rows = [row[:kept] for row in self.rows]
        return Table(title=self.title, note=self.note, columns=self.columns[:kept], rows=rows)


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
