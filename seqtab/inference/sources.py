"""Works out how new tables are read for a saved model, from what it remembers of its own."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from seqtab.data.model_folder import SavedModel
from seqtab.data.prepare.sources import id_columns, sources_of
from seqtab.data.tables import lookup_file
from seqtab.errors import bad_input
from seqtab.project.settings_text import apply_override
from seqtab.project.validation import validate_settings
from seqtab.schemas.features import MAIN, Kind
from seqtab.schemas.model_folder import InputSchema
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.project.sources import MomentTable, names_in
from seqtab.schemas.tables import Column, Source

Moment = str | date | None
# The caller's tables, each as a section of a project file. Their names are `events`, `users`, `at`,
# and those of further event tables and of lookups.
Sections = Mapping[str, Mapping[str, Any]]
_FIXED_CURE = "Set only how the tables are read, such as `events.dates`"


def expected_columns(inputs: InputSchema) -> dict[str, dict[str, Kind | None]]:
    """Return the columns of each table that a caller gives. Only features have a kind."""
    tables: dict[str, dict[str, Kind | None]] = {}
    for name, events in inputs.event_tables.items():
        added = {feature for lookup in events.lookups for feature in lookup.features}
        keys = (lookup.column or lookup.key for lookup in events.lookups)
        roles = (
            *names_in(events.user),
            events.time,
            events.clock,
            *(k for k in keys if k not in added),
        )
        tables[name] = {**dict.fromkeys(filter(None, roles)), **events.features}
    if inputs.static_user:
        tables["users"] = {**dict.fromkeys(names_in(inputs.static_user)), **inputs.static_features}
    return tables


def check_more(inputs: InputSchema, given: Collection[str]) -> None:
    """Refuse further tables that the model does not know, and the lack of one that it needs."""
    needed = [name for name in inputs.event_tables if name != MAIN]
    known = [*needed, *dict.fromkeys(lookup.name for lookup in inputs.lookups)]
    for name in given:
        if name not in known:
            cure = f"Name one of {', '.join(known)}" if known else "Leave it out"
            raise bad_input("more", f"the model has no further table {name!r}", cure)
    for name in needed:
        if name not in given:
            cure = (
                f"Give it as --more {name}=FILE, or from Python in `more`. If these users have no "
                "such events, give a table without rows"
            )
            raise bad_input("more", f"the model was trained with the table {name!r}", cure)


def sources_for(
    saved: SavedModel,
    sections: Sections,
    as_of: Moment,
    overrides: Sequence[str],
    folder: Path | None,
) -> dict[str, Source]:
    """Complete the caller's sections with the settings that the model was trained with.

    The model's own copy of each lookup that is not among them is written to `folder`, if any.
    """
    inputs = saved.inputs
    if "users" in sections and not inputs.static_features:
        raise bad_input("users", "the model was trained without attributes", "Leave them out")
    tables = _completed(saved, sections, folder)
    for override in overrides:
        if (name := override.partition("=")[0].partition(".")[0]) not in tables:
            raise bad_input(name, "the model fixes this", _FIXED_CURE)
        apply_override(override, tables)
    at = tables.pop("at", None)
    settings = tables | {
        "flow": "ads",
        "timezone": inputs.timezone,
        "as_of": inputs.as_of if as_of is None and at is None else as_of,
        "lookback": inputs.lookback_seconds and timedelta(seconds=inputs.lookback_seconds),
    }
    project = validate_settings(AdsProject, settings, "the arguments", overrides)
    # The features are compared as lists, because their order matters.
    attributes = project.users.features if project.users else inputs.static_features
    for name, ours, theirs in (
        ("events", project.event_features, inputs.event_features),
        ("users", attributes, inputs.static_features),
    ):
        if list(ours.items()) != list(theirs.items()):
            raise bad_input(name, "the model fixes this", _FIXED_CURE)
    sources = {
        name: _as_in_training(source, name, inputs, project, as_of)
        for name, source in sources_of(project).items()
    }
    if saved.description.format_version == 1:
        sources = {name: s.model_copy(update={"format_1": True}) for name, s in sources.items()}
        if "users" in sources:  # these models were trained on attribute dates that were read as UTC
            sources["users"] = sources["users"].model_copy(update={"timezone": "UTC"})
    return sources if at is None else sources | {"at": _rows_source(at, project, overrides)}


def _completed(saved: SavedModel, sections: Sections, folder: Path | None) -> dict[str, Any]:
    """Return the tables' part of a project file."""
    inputs, tables, number = saved.inputs, dict[str, Any](), 0
    for name, events in inputs.event_tables.items():
        trained: dict[str, Any] = events.model_dump() | {"nulls": inputs.nulls[name]}
        for lookup in trained["lookups"]:
            if lookup["name"] in sections:
                lookup |= sections[lookup["name"]]
            else:
                lookup |= {"path": (copy := lookup_file(folder or Path(), number)), "nulls": []}
                if folder:
                    saved.write(folder, copy.name)
            number += 1
        place = tables if name == MAIN else tables.setdefault("more_events", {})
        place[name] = trained | dict(sections[name])
    if "users" in sections:
        trained = {"user": inputs.static_user, "features": dict(inputs.static_features)}
        tables["users"] = {**trained, "nulls": inputs.nulls["users"], **sections["users"]}
    return tables | ({"at": dict(sections["at"])} if "at" in sections else {})


def _as_in_training(
    source: Source, name: str, inputs: InputSchema, project: AdsProject, as_of: Moment
) -> Source:
    """Give a source, and the tables that merge into it, the model's spellings and clock."""
    clock = {
        "own_clocks": inputs.own_clocks,
        "ends_with_log": not inputs.own_clocks and project.as_of is None,
        "inherited": as_of is None,
    }
    tables = [
        table.model_copy(
            update={"source": _as_in_training(table.source, table.name, inputs, project, as_of)}
        )
        for table in source.tables
    ]
    window = source.window and source.window.model_copy(update=clock)
    changes = {"lenient": True, "usual": inputs.spellings[name], "window": window}
    return source.model_copy(update=changes | {"tables": tables})


def _rows_source(section: dict[str, Any], project: AdsProject, overrides: Sequence[str]) -> Source:
    """Describe the table `at`, which lists users and moments to embed."""
    table = validate_settings(MomentTable, section, "at", overrides)
    user, *others = id_columns(table.user or project.events.user, "at")
    return Source(
        location=table.path,
        section="at",
        columns=[user, Column(table.time, "time", "time", "at.time")],
        more_ids=others,
        reading=Reading.of(table),
        timezone=project.timezone,
        dated=True,
    )
