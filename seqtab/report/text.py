"""A report for the terminal, and as Markdown."""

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
    # Text objects, so that a column named [red] is not taken for markup.
    console.print(Text(f"\n{report.title}", "bold"), Text(report.summary), sep="\n")
    for table in report.headline:
        shown = RichTable(box=box.SIMPLE_HEAD)
        for column in table.columns:
            shown.add_column(Text(column), overflow="fold")
        for row in table.rows:
            shown.add_row(*map(Text, row))
        console.print(Text(f"\n{table.title}", "bold"), shown, Text(table.note, "dim"))
    for warning in report.warnings:
        console.print(Text(f"Warning: {warning}", "yellow"))


def markdown(report: Report) -> str:
    lines = [f"# {_plain(report.title)}", "", _plain(report.summary)]
    for failure in report.failures:
        lines += ["", f"**This run is incomplete.** {_plain(str(failure))}"]
    for table in report.headline:
        header, *rows = (f"| {' | '.join(map(_plain, r))} |" for r in (table.columns, *table.rows))
        rule = "|---" * len(table.columns) + "|"
        lines += ["", f"## {_plain(table.title)}", "", header, rule, *rows, "", _plain(table.note)]
    return "\n".join([*lines, "", *(f"- {_plain(warning)}" for warning in report.warnings)])


def _plain(text: str) -> str:
    """Prefect shows an escape as it is written, so only what would be markup gets one."""
    markup = r"[\\`*<>|~]|&(?=#?\w+;)|\](?=[(\[:])|(?<!\w)_|_(?!\w)"
    return re.sub(markup, r"\\\g<0>", " ".join(text.split()))
