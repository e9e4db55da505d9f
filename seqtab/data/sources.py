"""Which files a project reads, and which of their columns."""

from pathlib import Path

from seqtab.data.tables import aliases
from seqtab.schemas.features import Features
from seqtab.schemas.model_folder import InputSchema
from seqtab.schemas.project import AdsProject
from seqtab.schemas.sources import ByLabel
from seqtab.schemas.tables import Column, Form, Source

_LABEL_FORMS: dict[str, Form] = {"binary": "label", "multiclass": "text", "numeric": "number"}


def sources_of(project: AdsProject) -> dict[str, Source]:
    """By the names of `seqtab.data.tables.Tables`."""
    events, users, labels, bots = project.events, project.users, project.labels, project.bots

    def user(column: str | None, table: str) -> Column:
        return Column(column or events.user, "id", "id", f"{table}.user")

    sources = {
        "events": Source(
            location=events.path,
            columns=[
                user(None, "events"),
                Column(events.time, "time", "time", "events.time"),
                *columns_of(events.features, "events.features"),
            ],
            features=events.features,
            window=project.window,
        )
    }
    if users:
        columns = [user(users.user, "users"), *columns_of(users.features, "users.features")]
        sources["users"] = Source(location=users.path, columns=columns, features=users.features)
    if labels and labels.path:
        columns = [user(labels.user, "labels")]
        for (name, kind), alias in zip(
            labels.columns.items(), aliases(labels.columns), strict=True
        ):
            columns.append(Column(name, alias, _LABEL_FORMS[kind], "labels.columns"))
        if labels.fold:
            columns.append(Column(labels.fold, "fold", "id", "labels.fold"))
        features: Features = dict.fromkeys(labels.columns, "numeric")
        sources["labels"] = Source(
            location=labels.path, columns=columns, features=features, label_kinds=labels.columns
        )
    if labels and labels.derived:
        changes = {"outcomes": labels.derived, "features": dict.fromkeys(labels.derived, "numeric")}
        sources["outcomes"] = sources["events"].model_copy(update=changes)
    if own := project.compare:
        features = dict(own.features or {})
        columns = [user(own.user, "compare"), *columns_of(features, "compare.features")]
        sources["compare"] = Source(
            location=own.path, columns=columns, features=features, all_numeric=not features
        )
    for name in ("humans", "known_bots"):
        members = getattr(bots, name, None)
        if isinstance(members, Path):
            sources[name] = Source(location=members, columns=[user(None, "events")])
        elif isinstance(members, ByLabel) and labels and labels.path:
            label = Column(members.label, "label", "text", f"bots.{name}")
            columns = [user(labels.user, "labels"), label]
            sources[name] = Source(location=labels.path, columns=columns, select=members)
    return sources


def input_schema(project: AdsProject) -> InputSchema:
    users, lookback = project.users, project.lookback
    return InputSchema(
        user=project.events.user,
        time=project.events.time,
        event_features=project.events.features,
        static_user=(users.user or project.events.user) if users else None,
        static_features=users.features if users else {},
        timezone=project.timezone,
        as_of=project.as_of,
        lookback_seconds=int(lookback.total_seconds()) if lookback else None,
    )


def columns_of(features: Features, key: str) -> list[Column]:
    return [
        Column(name, alias, "number" if kind == "numeric" else "text", key)
        for (name, kind), alias in zip(features.items(), aliases(features), strict=True)
    ]
