"""Writes a draft as a project file, with the reason for each guess in a comment."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from seqtab.passwords import MASK
from seqtab.project.draft import Draft
from seqtab.project.settings_text import is_text
from seqtab.schemas.project.locations import location_of, url_of

_KINDS = {
    "features": "categorical, numeric, text, datetime or vector",
    "columns": "binary, multiclass or numeric",
}
_NO_PASSWORD = "the password is left out: put it in PGPASSWORD or ~/.pgpass"
_FIRST = ("path", "table", "query", "user", "time", "clock", "key", "column")


def project_text(found: Draft, others: Mapping[str, Any], folder: Path, hint: Sequence[str]) -> str:
    """Return the text of a project file in `folder`. `others` are the keys that name no table."""
    lines = [
        "# Written by `seqtab init`. Roles and kinds are its guesses: correct any that is wrong.",
        "version: 1",
        "flow: ads",
        *_tables(found, folder),
        "",
    ]
    if "as_of" not in others:
        lines += [
            "# Without `as_of`, each history ends at its last event. If labels tell what happened",
            "# after some day, name that day, so that no later event gives them away.",
            "# as_of: 2024-03-01",
        ]
    lines += [*(f"{shown(key)}: {shown(value)}" for key, value in others.items()), *hint]
    if "bots" not in others:
        lines += [
            "\n# To flag bots, list users who are known to be human, such as purchasers.",
            "# bots: {humans: humans.csv, fpr: 0.01, verdicts: verdicts.csv}",
        ]
    return "\n".join(lines) + "\n"


def shown(value: object) -> str:
    """Return YAML that reads back as the same value."""
    plain = isinstance(value, str) and re.fullmatch(r"[\w./][\w./-]*( [\w./-]+)*", value)
    if plain and is_text(str(value)):
        return str(value)
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


def _tables(found: Draft, folder: Path) -> Iterator[str]:
    for name in ("events", "more_events", "users", "labels"):
        section = found.settings.get(name, {})
        if name == "more_events" and section:
            yield "\nmore_events:"
            for title, own in section.items():
                yield f"  {shown(title)}:"
                yield from _indented(_section(found, f"{name}.{title}", own, folder), 4)
        elif lines := list(_section(found, name, section, folder)):
            yield f"\n{name}:" if section else f"\n# `{name}` has no column to use."
            yield from _indented(iter(lines), 2)


def _section(found: Draft, name: str, section: Mapping[str, Any], folder: Path) -> Iterator[str]:
    plain = [key for key in section if key not in (*_FIRST, *_KINDS, "lookups")]
    for key in (key for key in (*_FIRST, *plain, *_KINDS) if key in section):
        value = section[key]
        if key == "path":
            hidden = MASK in str(location_of(value))
            yield _commented(f"path: {shown(_beside(value, folder))}", _NO_PASSWORD * hidden)
        elif key in _KINDS and isinstance(value, dict) and value:
            yield f"{key}:  # {_KINDS[key]}"
            for column, kind in value.items():
                yield _commented(f"  {shown(column)}: {kind}", found.reasons.get((name, column)))
        else:
            yield _commented(f"{key}: {shown(value)}", found.role_reasons.get((name, key)))
    if left_out := [(column, why) for table, column, why in found.left_out if table == name]:
        yield "# Left out:"
        yield from (f"#   {shown(column)}: {why}" for column, why in left_out)
    if lookups := section.get("lookups"):
        yield "lookups:"
        for index, lookup in enumerate(lookups):
            lines = _section(found, f"{name}.lookups.{index}", lookup, folder)
            yield f"  - {next(lines)}"
            yield from _indented(lines, 4)


def _commented(line: str, why: str | None) -> str:
    return f"{line}  # {why}" if why else line


def _indented(lines: Iterator[str], spaces: int) -> Iterator[str]:
    return (" " * spaces + line for line in lines)


def _beside(path: str, folder: Path) -> str:
    """Make a path relative to the project file, unless it is absolute and lies elsewhere."""
    if url := url_of(location_of(path)):
        return url
    given = Path(path).expanduser()
    if given.is_absolute() and not given.is_relative_to(folder):
        return path
    return os.path.relpath(given.absolute().parent.resolve() / given.name, folder.resolve())
