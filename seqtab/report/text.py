"""Shows a report's summary and main tables in the terminal, and as Markdown for Prefect."""

import re

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from seqtab.schemas.results.report import Report

_WIDTH_OF_A_PIPE = 160


def print_report(report: Report) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_PIPE
    # Text objects keep a column that is named [red] from being read as markup.
    console.print(Text(f"\n{report.title}", "bold"), Text(report.summary), sep="\n")
    for table in report.headline:
        shown = RichTable(box=box.SIMPLE_HEAD)
        for column in table.columns:
            shown.add_column(Text(column), overflow="fold")
        for row in table.rows:
            shown.add_row(*map(Text, row))
        console.print(Text(f"\n{table.title}", "bold"), Text(table.note, "dim"), shown, sep="\n")
    for warning in report.warnings:
        console.print(Text(f"Warning: {warning}", "yellow"))
    for alarm in report.alarms:  # last, since a terminal shows the end
        console.print(Text(f"WARNING: {alarm}", "bold red"))


def markdown(report: Report) -> str:
    lines = [f"# {_escape(report.title)}"]
    for alarm in report.alarms:
        lines += ["", f"**{_escape(alarm)}**"]
    for paragraph in report.summary.splitlines():
        lines += ["", _escape(paragraph)]
    for failure in report.failures:
        lines += ["", f"**This run is incomplete.** {_escape(str(failure))}"]
    for table in report.headline:
        header, *rows = (f"| {' | '.join(map(_escape, r))} |" for r in (table.columns, *table.rows))
        rule = "|---" * len(table.columns) + "|"
        lines += ["", f"## {_escape(table.title)}", "", _escape(table.note), ""]
        lines += [header, rule, *rows]
    return "\n".join([*lines, "", *(f"- {_escape(warning)}" for warning in report.warnings)])


def _escape(text: str) -> str:
    """Escape only what would be markup, because Prefect shows the escapes. `name` stays code."""
    markup = r"(`[\w.: -]+`)|[\\`*<>|~]|&(?=#?\w+;)|\](?=[(\[:])|(?<!\w)_|_(?!\w)"
    return re.sub(markup, lambda match: match[1] or f"\\{match[0]}", " ".join(text.split()))
