"""A project for some files, from the files alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from seqtab.data import sql
from seqtab.data.read.formats.headers import find_column, listed
from seqtab.errors import InputError, bad_input
from seqtab.project.kinds import (
    Choice,
    copies,
    feature_kind,
    label_kind,
    likely_clock,
    likely_time,
    likely_user,
)
from seqtab.project.loading import validated
from seqtab.project.survey import Surveyed, survey
from seqtab.schemas.features import GAP, MOST_FEATURES
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.project.sources import TableSettings

_LISTS = {"events": "features", "users": "features", "labels": "columns"}


@dataclass
class Draft:
    settings: dict[str, Any] = field(default_factory=dict)
    reasons: dict[tuple[str, str], str] = field(default_factory=dict)  # by section and column
    left_out: list[tuple[str, str, str]] = field(default_factory=list)  # section, column and why


def draft(sections: Mapping[str, Mapping[str, Any]]) -> Draft:
    """Completes `events`, and maybe `users` and `labels`. What they say already is kept."""
    with sql.database() as db:
        paths, tables = {}, {}
        for name, section in sections.items():
            own = {k: v for k, v in section.items() if k == "path" or k in Reading.model_fields}
            table = validated(TableSettings, own, name)
            known = [str(section[key]) for key in ("user", "time") if key in section]
            paths[name], tables[name] = table.path, survey(db, name, table, known)

        def named(name: str, key: str) -> Surveyed | None:
            if sections[name].get(key) is None:
                return None
            header, column = [c.name for c in tables[name]], str(sections[name][key])
            return tables[name][find_column(paths[name], header, column, f"{name}.{key}")]

        def unclear(name: str, key: str) -> InputError:
            header = listed([column.name for column in tables[name]])
            problem = f"it is not clear which column is the {key} ({header})"
            return bad_input(paths[name], problem, f"Set `{name}.{key}`")

        if (time := named("events", "time") or likely_time(tables["events"])) is None:
            raise unclear("events", "time")
        ids: dict[str, Surveyed] = {}
        for name, columns in tables.items():
            same = (c for c in columns if ids and c.words == ids["events"].words)
            others = [c for other, own in tables.items() if other != name for c in own]
            candidates = [c for c in columns if c is not time]
            user = named(name, "user") or next(same, None) or likely_user(candidates, others)
            if user is None:
                raise unclear(name, "user")
            ids[name] = user

        result, roles = Draft(), {name: {"user": user} for name, user in ids.items()}
        roles["events"]["time"] = time
        guessed = None if "clock" in sections["events"] else likely_clock(tables["events"], time)
        if clock := named("events", "clock") or guessed:
            roles["events"]["clock"] = clock
        if "labels" in tables:
            folds = (c for c in tables["labels"] if "fold" in c.words)
            if fold := named("labels", "fold") or next(folds, None):
                roles["labels"]["fold"] = fold
        labels: list[Surveyed] = []
        for name in sorted(tables, key=lambda name: name != "labels"):
            free = [c for c in tables[name] if not any(c is own for own in roles[name].values())]
            choices = {c.name: _choice(c, ids, labels) for c in free}
            if name == "labels":
                labels = [c for c in free if choices[c.name].kind]
            given = {key: column.name for key, column in roles[name].items()}
            _add(result, name, {**sections[name], **given}, choices)
    return result


def _choice(column: Surveyed, ids: Mapping[str, Surveyed], labels: list[Surveyed]) -> Choice:
    if column.table == "labels":
        return label_kind(column)
    choice, user = feature_kind(column), ids[column.table]
    if column.name == GAP:
        return Choice(None, "seqtab derives it")
    for label in labels if choice.kind else ():
        if copies(column, user, label, ids["labels"]):
            return Choice(None, f"it is a copy of the label {label.name!r}")
    if choice.kind == "categorical" and copies(column, user, user, user):
        return Choice(None, "it is another id of the user")
    return choice


def _add(result: Draft, name: str, section: dict[str, Any], choices: dict[str, Choice]) -> None:
    if _LISTS[name] not in section:
        kinds: dict[str, str] = {}
        for column, (kind, why) in choices.items():
            if kind and len(kinds) < MOST_FEATURES:
                kinds[column], result.reasons[name, column] = kind, why
            else:
                over = f"a table may have {MOST_FEATURES:,} features"
                result.left_out.append((name, column, over if kind else why))
        section[_LISTS[name]] = kinds
    if section[_LISTS[name]] or name == "events":
        result.settings[name] = section
