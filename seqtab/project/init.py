"""The command `seqtab init`: writes a commented project file, once its tables pass validation."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from seqtab.data.capacity import Capacity
from seqtab.errors import InputError, bad_input
from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.runner import Runner
from seqtab.project.draft import Draft, draft
from seqtab.project.questions import suggested_question
from seqtab.project.settings_text import apply_override, parse_yaml
from seqtab.project.validation import validate_settings
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.locations import url_of
from seqtab.schemas.tables import Profile

_TABLES = ("events", "users", "labels")
_KINDS = {
    "features": "categorical, numeric, text, datetime or vector",
    "columns": "binary, multiclass or numeric",
}


def init(
    tables: Mapping[str, Path],
    as_of: str | None,
    overrides: Sequence[str],
    out: Path,
    more: Sequence[Path] = (),
) -> Profile:
    if out.exists():
        raise bad_input(out, "this file exists", "Give -o another name, or remove it")
    if not os.access(out.absolute().parent, os.W_OK):
        raise bad_input(out, "cannot be written", "Give -o a file in a folder that exists")
    settings: dict[str, Any] = {name: {"path": str(path)} for name, path in tables.items()}
    settings |= {"as_of": as_of} if as_of else {}
    for override in overrides:
        apply_override(override, settings)
    try:
        found = draft({name: settings.pop(name) for name in tables})
        whole = {"flow": "ads", **found.settings, **settings}
        project = validate_settings(AdsProject, whole, "the arguments", overrides)
        with tempfile.TemporaryDirectory() as folder:
            run = Runner(Path(folder), Capacity(project.scale.memory))
            pipeline = AdsPipeline(run, project)
            profile = Profile.read(pipeline.validate().folder / "profile.json")
            hint = (
                [] if project.questions else suggested_question(pipeline.ingest()["events"].folder)
            )
    except InputError as error:
        # There is no project file yet to put the key in.
        key = re.search(r"[Ss]et `([\w.]+)`[^`]*$", str(error))
        raise InputError(f"{error} Add --set {key[1]}=VALUE." if key else str(error)) from None
    lines = _lines(found, settings, out.absolute().parent, hint)
    out.write_text("\n".join(lines) + "\n", "utf-8")
    return profile


def _lines(found: Draft, others: dict[str, Any], folder: Path, hint: list[str]) -> Iterator[str]:
    yield "# Written by `seqtab init`. Roles and kinds are its guesses: correct any that is wrong."
    yield "version: 1"
    yield "flow: ads"
    for name in _TABLES:
        section = found.settings.get(name, {})
        left_out = [f"{_shown(c)}: {why}" for table, c, why in found.left_out if table == name]
        if section or left_out:
            yield f"\n{name}:" if section else f"\n# `{name}` has no column to use."
        for key, value in sorted(section.items(), key=lambda item: item[0] in _KINDS):
            if key in _KINDS and isinstance(value, dict) and value:
                yield f"  {key}:  # {_KINDS[key]}"
                for column, kind in value.items():
                    why = found.reasons.get((name, column))
                    yield f"    {_shown(column)}: {kind}" + (f"  # {why}" if why else "")
            else:
                yield f"  {key}: {_shown(_beside(value, folder) if key == 'path' else value)}"
        if left_out:
            yield "  # Left out:"
            yield from (f"  #   {line}" for line in left_out)
    yield ""
    if "as_of" not in others:
        yield "# Without `as_of`, each history ends at its last event. If labels tell what happened"
        yield "# after some day, name that day, so that no later event gives them away."
        yield "# as_of: 2024-03-01"
    yield from (f"{_shown(key)}: {_shown(value)}" for key, value in others.items())
    yield from hint
    if "bots" not in others:
        yield "\n# To flag bots, list users who are known to be human, such as purchasers."
        yield "# bots: {humans: humans.csv, fpr: 0.01, verdicts: verdicts.csv}"


def _beside(path: str, folder: Path) -> str:
    """Make a path relative to the project file, unless it is absolute and lies elsewhere."""
    if url := url_of(given := Path(path).expanduser()):
        return url
    if given.is_absolute() and not given.is_relative_to(folder):
        return path
    return os.path.relpath(given.absolute().parent.resolve() / given.name, folder.resolve())


def _shown(value: object) -> str:
    """Return YAML that reads back as the same value."""
    plain = isinstance(value, str) and re.fullmatch(r"[\w./][\w./-]*( [\w./-]+)*", value)
    if plain and parse_yaml(str(value), "") == value:
        return str(value)
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
