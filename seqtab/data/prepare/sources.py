"""Works out from a project which files and columns are read, and in which form."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqtab.data.tables import Tables, aliases, info_of
from seqtab.schemas.features import Features
from seqtab.schemas.model_folder import InputSchema
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.bots import ByEvent
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.project.sources import ByLabel, Events, Labels, UserTable
from seqtab.schemas.tables import Column, Form, Source

_LABEL_FORMS: dict[str, Form] = {"binary": "label", "multiclass": "text", "numeric": "number"}
_FORMS: dict[str, Form] = {"numeric": "number", "datetime": "datetime", "vector": "vector"}


def sources_of(project: AdsProject) -> dict[str, Source]:
    """Return the source of each table, keyed by the fields of `seqtab.data.tables.Tables`."""
    events, users, labels, bots = project.events, project.users, project.labels, project.bots

    def source(
        section: str, table: Events | UserTable | Labels, columns: list[Column], **more: Any
    ) -> Source:
        assert table.path
        user = Column(table.user or events.user, "id", "id", f"{section}.user")
        return Source(
            location=table.path,
            section=section,
            columns=[user, *columns],
            reading=Reading.of(table),
            timezone=project.timezone,
            skips_anonymous=events.anonymous == "skip",
            **more,
        )

    columns = [Column(events.time, "time", "time", "events.time")]
    columns += columns_of(events.features, "events.features")
    more: dict[str, Any] = {
        "features": events.features,
        "window": project.window,
        "clock": events.clock,
    }
    sources = {"events": source("events", events, columns, **more)}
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
        more = {"features": features, "label_kinds": kinds}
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


def locations_of(sources: Mapping[str, Source]) -> dict[str, Path]:
    """Return the location of each section of the project. One section may feed several tables."""
    return {source.section: source.location for source in sources.values()}


def input_schema(project: AdsProject, tables: Tables) -> InputSchema:
    """Return what a model has to remember of its training files in order to read new ones."""
    users, lookback = project.users, project.lookback
    read = {"events": (project.events, tables.events), "users": (users, tables.users)}
    return InputSchema(
        user=project.events.user,
        time=project.events.time,
        clock=project.events.clock,
        anonymous=project.events.anonymous,
        event_features=project.events.features,
        static_user=(users.user or project.events.user) if users else None,
        static_features=users.features if users else {},
        timezone=project.timezone,
        as_of=project.as_of,
        ends_with_log=project.window.ends_with_log,
        lookback_seconds=int(lookback.total_seconds()) if lookback else None,
        text_model=project.text_model,
        spellings={name: info_of(folder).spelling for name, (_, folder) in read.items() if folder},
        nulls={name: table.nulls for name, (table, _) in read.items() if table},
    )


def columns_of(features: Features, key: str) -> list[Column]:
    return [
        Column(name, alias, _FORMS.get(kind, "text"), key)
        for (name, kind), alias in zip(features.items(), aliases(features), strict=True)
    ]
