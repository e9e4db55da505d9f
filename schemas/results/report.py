"""The content of a report, whether it is shown as a page, in the terminal, in Prefect or W&B."""

from collections.abc import Sequence

from seqtab.schemas.base import Schema

_LONGEST_REASON = 400


class ReportTable(Schema):
    title: str
    note: str = ""
    columns: list[str]
    rows: list[list[str]]
    private_columns: int = 0  # so many last columns name users, and never leave the machine

    def public(self) -> "ReportTable":
        """Return the table without the columns that name users."""
        kept = len(self.columns) - self.private_columns
        rows = [row[:kept] for row in self.rows]
        return ReportTable(title=self.title, note=self.note, columns=self.columns[:kept], rows=rows)


class Figure(Schema):
    title: str
    file: str  # a PNG beside the report


class ReportSection(Schema):
    """The figures and tables about one question or label."""

    title: str
    text: str = ""
    figures: Sequence[Figure] = ()
    tables: Sequence[ReportTable] = ()

    def public(self) -> "ReportSection":
        tables = [shown for table in self.tables if (shown := table.public()).columns]
        return self.model_copy(update={"tables": tables})


class Failure(Schema):
    """A part of a run that failed, while the run went on without it."""

    what: str  # such as "The baseline `trees`"
    why: str

    @classmethod
    def of(cls, what: str, error: Exception) -> "Failure":
        text = " ".join(str(error).split())[:_LONGEST_REASON]
        return cls(what=what, why=f"{type(error).__name__}: {text}".rstrip(": "))

    def __str__(self) -> str:
        return f"{self.what} failed ({self.why})."


class Report(Schema):
    title: str
    summary: str
    sections: Sequence[ReportSection] = ()  # the page shows them first
    headline: Sequence[ReportTable] = ()  # the tables that the terminal and Prefect show too
    alarms: Sequence[str] = ()  # warnings that are shown before anything else
    warnings: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    details: Sequence[ReportTable] = ()
    failures: tuple[Failure, ...] = ()

    def public(self) -> "Report":
        """Return the report without anything that may name a user, including errors' texts."""
        withheld = tuple(Failure(what=f.what, why="see report.html") for f in self.failures)
        details = [shown for table in self.details if (shown := table.public()).columns]
        sections = [section.public() for section in self.sections]
        changes = {"sections": sections, "details": details, "failures": withheld}
        return self.model_copy(update=changes)

    @property
    def all_figures(self) -> list[Figure]:
        return [*(figure for section in self.sections for figure in section.figures), *self.figures]
