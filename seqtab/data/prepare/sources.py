"""Works out from a project which files and columns are read, and in which form."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from seqtab.data.tables import Tables, aliases, info_of
from seqtab.schemas.features import MAIN, Features
from seqtab.schemas.model_folder import InputSchema, SavedEvents
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.bots import ByEvent
from seqtab.schemas.project.events import Events, merged_features, section_of
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.project.sources import ByLabel, Labels, UserTable, names_in
from seqtab.schemas.tables import Column, EventTable, Form, JoinedLookup, Source

_LABEL_FORMS: dict[str, Form] = {"binary": "label", "multiclass": "text", "numeric": "number"}
_FORMS: dict[str, Form] = {"numeric": "number", "datetime": "datetime", "vector": "vector"}


def sources_of(project: AdsProject) -> dict[str, Source]:
    """Return the source of each table, keyed by the fields of `seqtab.data.tables.Tables`."""
    users, labels, bots = project.users, project.labels, project.bots

    source = partial(_source, project)
    sources = {"events": _log_source(project)}
    if users:
        columns = columns_of(users.features, "users.features")
        sources["users"] = source("users", users, columns, features=users.features)
    if labels and labels.path:
        kinds = labels.columns
        columns = [
            Column(name, alias, _LABEL_FORMS[kinds[name]], "labels.columns")
            for name, alias in zip(kinds, aliases(kinds), strict=True)
        ]
        if labels.fold:
            columns.append(Column(labels.fold, "fold", "id", "labels.fold"))
        features: Features = dict.fromkeys(kinds, "numeric")
        more: dict[str, Any] = {"features": features, "label_kinds": kinds}
        if labels.time:
            columns.insert(0, Column(labels.time, "time", "time", "labels.time"))
            more |= {"dated": True, "until": project.window.end}
        sources["labels"] = source("labels", labels, columns, **more)
    if labels and labels.derived:
        changes = {"outcomes": labels.derived, "features": dict.fromkeys(labels.derived, "numeric")}
        sources["outcomes"] = sources["events"].model_copy(update=changes)
    if own := project.compare:
        features = dict(own.features or {})
        columns = columns_of(features, "compare.features")
        sources["compare"] = source(
            "compare", own, columns, features=features, all_numeric=not features
        )
    for name in ("humans", "known_bots"):
        members = getattr(bots, name, None)
        if isinstance(members, ByLabel) and labels:
            label = Column(members.label, "label", "text", f"bots.{name}")
            sources[name] = source("labels", labels, [label], select=members)
        elif isinstance(members, ByEvent):
            sources[name] = sources["events"].model_copy(update={"having": members.where})
        elif members:
            table = UserTable(path=members) if isinstance(members, Path) else members
            sources[name] = source(f"bots.{name}", table, [])
    return sources


def _source(
    project: AdsProject,
    section: str,
    table: Events | UserTable | Labels,
    columns: list[Column],
    **more: Any,
) -> Source:
    assert table.path
    first, *others = id_columns(table.user or project.events.user, section)
    anonymous = (table if isinstance(table, Events) else project.events).anonymous
    return Source(
        location=table.path,
        section=section,
        columns=[first, *columns],
        more_ids=others,
        reading=Reading.of(table),
        timezone=project.timezone,
        skips_anonymous=anonymous == "skip",
        **more,
    )


def id_columns(user: str | list[str], section: str) -> list[Column]:
    """Return the columns that identify a user. Only the first may not be empty."""
    first, *others = names_in(user)
    key = f"{section}.user"
    more = (Column(name, f"id{i}", "text", key) for i, name in enumerate(others, 1))
    return [Column(first, "id", "id", key), *more]


def _log_source(project: AdsProject) -> Source:
    """Describe the log: the one event table, or what several tables and lookups merge into."""
    tables = [_event_table(project, name) for name in project.event_tables]
    first = tables[0].source
    if len(tables) == 1 and not tables[0].lookups:
        return first
    features = project.event_features
    columns = [*first.columns[:2], *columns_of(features, "events.features")]
    return first.model_copy(update={"columns": columns, "features": features, "tables": tables})


def _event_table(project: AdsProject, name: str) -> EventTable:
    events, section = project.event_tables[name], section_of(name)
    columns = [Column(events.time, "time", "time", f"{section}.time")]
    every = columns_of(events.all_features, f"{section}.features")
    columns += every[: len(events.features)]
    joined, lookups = dict[str, Column](), []
    for i, (lookup, features) in enumerate(zip(events.lookups, events.looked_up, strict=True)):
        key, on = f"{section}.lookups.{i}", lookup.column or lookup.key
        # An earlier lookup may supply the key, as products give the key of their brands.
        if not (column := joined.get(on)) or column.form != "text":
            named = f"{key}.{'column' if lookup.column else 'key'}"
            columns.append(column := Column(on, f"key{i}", "text", named))
        own = columns_of(lookup.features, f"{key}.features")
        source = Source(
            location=lookup.path,
            section=key,
            columns=[Column(lookup.key, "id", "text", f"{key}.key"), *own],
            features=lookup.features,
            reading=Reading.of(lookup),
            timezone=project.timezone,
        )
        added = list(zip(own, (c for c in every if c.name in features), strict=True))
        lookups.append(JoinedLookup(name=lookup.title, source=source, on=column.alias, added=added))
        joined |= {as_joined.name: as_joined for _, as_joined in added}
    more = {"features": events.features, "window": project.window, "clock": events.clock}
    merged = merged_features(project.event_tables)
    return EventTable(
        name=name,
        source=_source(project, section, events, columns, **more),
        lookups=lookups,
        features={each: its.origins[name] for each, its in merged.items() if name in its.origins},
    )


def locations_of(sources: Mapping[str, Source]) -> dict[str, Path]:
    """Return the location of each section of the project. One section may feed several tables."""
    return {part.section: part.location for source in sources.values() for part in source.parts}


def input_schema(project: AdsProject, tables: Tables) -> InputSchema:
    """Return what a model has to remember of its training files in order to read new ones."""
    users, lookback, events = project.users, project.lookback, info_of(tables.events)
    spellings = {MAIN: events.spelling, **events.spellings}
    if tables.users:
        spellings["users"] = info_of(tables.users).spelling
    read = {**project.event_tables, "users": users}
    return InputSchema(
        user=project.events.user,
        time=project.events.time,
        clock=project.events.clock,
        anonymous=project.events.anonymous,
        event_features=project.event_features,
        static_user=(users.user or project.events.user) if users else None,
        static_features=users.features if users else {},
        timezone=project.timezone,
        as_of=project.as_of,
        ends_with_log=project.window.ends_with_log,
        lookback_seconds=int(lookback.total_seconds()) if lookback else None,
        text_model=project.text_model,
        spellings=spellings,
        nulls={name: table.nulls for name, table in read.items() if table},
        merged={name: SavedEvents.of(project.event_tables[name]) for name in events.spellings},
    )


def columns_of(features: Features, key: str) -> list[Column]:
    return [
        Column(name, alias, _FORMS.get(kind, "text"), key)
        for (name, kind), alias in zip(features.items(), aliases(features), strict=True)
    ]
