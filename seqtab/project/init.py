"""The command `seqtab init`: writes a commented project file, once its tables pass validation."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from seqtab.data.capacity import Capacity
from seqtab.data.prepare.period import shown_time
from seqtab.data.read.places.copies import Copies
from seqtab.data.replacing import replace_text
from seqtab.data.tables import info_of
from seqtab.errors import InputError, bad_input, excerpt
from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.runner import Runner
from seqtab.project.draft import Draft, draft
from seqtab.project.guessing.asking import UnclearError
from seqtab.project.guessing.titles import titles_of
from seqtab.project.questions import suggested_question
from seqtab.project.settings_text import apply_override
from seqtab.project.validation import validate_settings
from seqtab.project.writing import project_text, shown
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.events import section_of
from seqtab.schemas.project.sources import names_in
from seqtab.schemas.tables import Profile

# An override of one column's kind, or of a key of one lookup, corrects what has been guessed.
_TABLE = r"(?:events|users|labels|more_events\.[^.=]+)"
_KIND = re.compile(rf"({_TABLE}(?:\.lookups\.\d+)?)\.(?:features|columns)\.([^=]+)=")
_ANY = "VALUE"
_OF_LOOKUP = re.compile(rf"{_TABLE}\.lookups\.\d+\.")


def init(
    tables: Mapping[str, Path],
    as_of: str | None,
    overrides: Sequence[str],
    out: Path,
    more: Sequence[Path] = (),
) -> tuple[list[str], Profile]:
    """Write the project file. Return sentences on what each table is, and the data's profile."""
    if out.exists():
        raise bad_input(out, "this file exists", "Give -o another name, or remove it")
    if not os.access(out.absolute().parent, os.W_OK):
        raise bad_input(out, "cannot be written", "Give -o a file in a folder that exists")
    settings: dict[str, Any] = {name: {"path": str(path)} for name, path in tables.items()}
    titled = zip(titles_of(more), more, strict=True)
    settings["more_events"] = {title: {"path": str(path)} for title, path in titled}
    settings |= {"as_of": as_of} if as_of else {}
    try:
        with tempfile.TemporaryDirectory() as folder:
            run = Runner(Path(folder))  # one for both, so that a database is only read once
            found = _drafted(settings, list(tables), overrides, run.copies)
            whole = {"flow": "ads", **found.settings, **settings}
            project = validate_settings(AdsProject, whole, "the arguments", overrides)
            run.capacity = Capacity(project.scale.memory)
            pipeline = AdsPipeline(run, project)
            profile = Profile.read(pipeline.validate().folder / "profile.json")
            events = pipeline.ingest()["events"].folder
            hint = [] if project.questions else suggested_question(events)
            period = info_of(events).period
    except InputError as error:
        raise InputError(f"{error}{_how_to_answer(error)}") from None
    replace_text(out, project_text(found, settings, out.absolute().parent, hint))
    warnings = [*_stray_words(found), *profile.warnings]
    assert period
    span = f"The events run from {shown_time(period.first)} to {shown_time(period.last)} UTC."
    return [*_summary(project), span], profile.model_copy(update={"warnings": warnings})


def _drafted(
    settings: dict[str, Any], tables: list[str], overrides: Sequence[str], copies: Copies
) -> Draft:
    """Move the tables out of `settings` into a draft, and apply the overrides to both."""
    corrections = [each for each in overrides if _KIND.match(each) or _OF_LOOKUP.match(each)]
    for override in overrides:
        if override not in corrections:
            apply_override(override, settings)
    sections = {name: settings.pop(name) for name in (*tables, "more_events")}
    _check_sections(sections)
    found = draft(sections, copies)
    # One of the further tables may have become `users`.
    if "users" in found.settings and isinstance(settings.get("users"), dict):
        found.settings["users"] |= settings.pop("users")
    for override in corrections:
        drafted = override.partition(".")[0] in (*sections, *found.settings)
        apply_override(override, found.settings if drafted else settings)
        if kind := _KIND.match(override):
            found.reasons.pop((kind[1], kind[2]), None)
            found.stray_words = [each for each in found.stray_words if each[:2] != kind.groups()]
            found.left_out = [each for each in found.left_out if each[:2] != kind.groups()]
    return found


def _check_sections(sections: Mapping[str, Any]) -> None:
    """Refuse overrides that leave a table without a path, as a mistyped name does."""
    more = sections["more_events"]
    tables = {key: section for key, section in sections.items() if key != "more_events"}
    tables |= (
        {section_of(n): t for n, t in more.items()} if type(more) is dict else {"more_events": 0}
    )
    known = [key for key, table in tables.items() if isinstance(table, dict) and "path" in table]
    for key in sorted(tables.keys() - known):
        cure = f"The tables are {', '.join(f'`{key}`' for key in known)}"
        raise bad_input(
            "--set", f"`{key}` is not a table with a path", cure if known else "Give one"
        )


def _how_to_answer(error: InputError) -> str:
    """Say how to set the key that an error names, as there is no project file to put it in yet."""
    if isinstance(error, UnclearError):
        flags = (f"--set {shlex.quote(f'{k}={shown(v)}')}" for k, v in error.example.items())
        return f" For example, add {' '.join(flags)}"
    key = re.search(r"[Ss]et `([\w. -]+)`(?: to (\S+)\.|[^`]*)$", str(error))
    return f" Add --set {shlex.quote(f'{key[1]}={key[2] or _ANY}')}" if key else ""


def _stray_words(found: Draft) -> Iterator[str]:
    for section, column, word in found.stray_words:
        yield (
            f"{column!r} of `{section}` holds numbers, but is not numeric because of values such "
            f"as {excerpt(word)}. If they mean missing, list them in `{section}.nulls`, and make "
            "the column numeric."
        )


def _summary(project: AdsProject) -> Iterator[str]:
    for name, table in project.event_tables.items():
        user = " with ".join(map(repr, names_in(table.user)))
        time = " with ".join(map(repr, filter(None, (table.time, table.clock))))
        yield f"In `{section_of(name)}`, the user is {user} and the time is {time}."
        for lookup in table.lookups:
            yield f"  The lookup {lookup.title!r} is joined by {lookup.column or lookup.key!r}."
    if project.users:
        yield (
            "The columns of `users` are attributes, which the model reads. If one is an outcome to "
            "predict, give its table with --labels instead."
        )
