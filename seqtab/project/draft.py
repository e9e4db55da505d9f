"""Drafts the settings of a project from its files alone, for `seqtab init` and the estimator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seqtab.data import sql
from seqtab.data.read.formats.headers import find_column, listed
from seqtab.errors import InputError, bad_input
from seqtab.project import kinds
from seqtab.project.kinds import KindGuess
from seqtab.project.survey import SurveyedColumn, survey
from seqtab.project.validation import validate_settings
from seqtab.schemas.features import GAP, MOST_FEATURES
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.project.sources import TableSettings

_COLUMNS_KEY = {"events": "features", "users": "features", "labels": "columns"}

Sections = Mapping[str, Mapping[str, Any]]  # the settings of `events`, `users` and `labels`
Roles = dict[str, SurveyedColumn]  # a table's columns by role: user, time, clock or fold


@dataclass
class Draft:
    settings: dict[str, Any] = field(default_factory=dict)
    reasons: dict[tuple[str, str], str] = field(default_factory=dict)  # by section and column
    left_out: list[tuple[str, str, str]] = field(default_factory=list)  # section, column and why


def draft(sections: Sections) -> Draft:
    """Fill in the roles and kinds of each table's columns, and keep whatever is already set."""
    with sql.database() as db:
        paths, tables = {}, {}
        for name, section in sections.items():
            reading = {k: v for k, v in section.items() if k == "path" or k in Reading.model_fields}
            table = validate_settings(TableSettings, reading, name)
            known = [str(section[key]) for key in ("user", "time") if key in section]
            paths[name], tables[name] = table.path, survey(db, name, table, known)
        roles = _find_roles(sections, paths, tables)

        result = Draft()
        labels: list[SurveyedColumn] = []
        # Labels come first, so that a feature that copies one can be left out.
        for name in sorted(tables, key=lambda name: name != "labels"):
            free = [c for c in tables[name] if c not in roles[name].values()]
            guesses = {c.name: _guess_kind(c, roles, labels) for c in free}
            if name == "labels":
                labels = [c for c in free if guesses[c.name].kind]
            names = {role: column.name for role, column in roles[name].items()}
            _add_section(result, name, {**sections[name], **names}, guesses)
    return result


def _find_roles(
    sections: Sections, paths: Mapping[str, Path], tables: Mapping[str, list[SurveyedColumn]]
) -> dict[str, Roles]:
    """Find each table's columns with a role, from the settings or else by guessing."""

    def given(name: str, role: str) -> SurveyedColumn | None:
        if (wanted := sections[name].get(role)) is None:
            return None
        header = [column.name for column in tables[name]]
        return tables[name][find_column(paths[name], header, str(wanted), f"{name}.{role}")]

    def unclear(name: str, role: str) -> InputError:
        header = listed([column.name for column in tables[name]])
        problem = f"it is not clear which column is the {role} ({header})"
        return bad_input(paths[name], problem, f"Set `{name}.{role}`")

    time = given("events", "time") or kinds.guess_time(tables["events"])
    if time is None:
        raise unclear("events", "time")
    roles: dict[str, Roles] = {}
    for name, columns in tables.items():  # `events` comes first
        same_name = (c for c in columns if roles and c.words == roles["events"]["user"].words)
        elsewhere = [c for other in tables if other != name for c in tables[other]]
        free = [c for c in columns if c is not time]
        user = given(name, "user") or next(same_name, None) or kinds.guess_user(free, elsewhere)
        if user is None:
            raise unclear(name, "user")
        roles[name] = {"user": user}
    roles["events"]["time"] = time
    guessed = None if "clock" in sections["events"] else kinds.guess_clock(tables["events"], time)
    if clock := given("events", "clock") or guessed:
        roles["events"]["clock"] = clock
    if "labels" in tables:
        folds = (c for c in tables["labels"] if "fold" in c.words)
        if fold := given("labels", "fold") or next(folds, None):
            roles["labels"]["fold"] = fold
    return roles


def _guess_kind(
    column: SurveyedColumn, roles: Mapping[str, Roles], labels: list[SurveyedColumn]
) -> KindGuess:
    """Guess a column's kind, and leave out a feature that would leak a label or the user's id."""
    if column.table == "labels":
        return kinds.label_kind(column)
    if column.name == GAP:
        return KindGuess(None, "seqtab computes a feature of this name itself")
    guess, user = kinds.feature_kind(column), roles[column.table]["user"]
    for label in labels:
        if guess.kind and kinds.is_copy(column, user, label, roles["labels"]["user"]):
            return KindGuess(None, f"it is a copy of the label {label.name!r}")
    if guess.kind == "categorical" and kinds.is_copy(column, user, user, user):
        return KindGuess(None, "it is another id of the user")
    return guess


def _add_section(
    result: Draft, name: str, section: dict[str, Any], guesses: dict[str, KindGuess]
) -> None:
    key = _COLUMNS_KEY[name]
    if key not in section:
        section[key] = {}
        for column, (kind, why) in guesses.items():
            if kind and len(section[key]) < MOST_FEATURES:
                section[key][column] = kind
                result.reasons[name, column] = why
            else:
                too_many = f"a table may have at most {MOST_FEATURES:,} features"
                result.left_out.append((name, column, too_many if kind else why))
    if section[key] or name == "events":
        result.settings[name] = section
