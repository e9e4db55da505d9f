"""Drafts the settings of a project from its files alone, for `seqtab init` and the estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seqtab.data import sql
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.places.copies import Copies
from seqtab.errors import bad_input
from seqtab.project.guessing import kinds, times, words
from seqtab.project.guessing.columns import SurveyedColumn
from seqtab.project.guessing.kinds import KindGuess
from seqtab.project.guessing.roles import Arrangement, Part, find_roles
from seqtab.project.guessing.survey import survey
from seqtab.project.guessing.titles import title_of
from seqtab.project.validation import validate_settings
from seqtab.schemas.features import GAP, MOST_FEATURES
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.project.sources import TableSettings

Section = Mapping[str, Any]


@dataclass
class Draft:
    """Settings, and the reasons for them. A section is named by its key, as `events.lookups.0`."""

    settings: dict[str, Any] = field(default_factory=dict)
    reasons: dict[tuple[str, str], str] = field(default_factory=dict)  # by section and column
    role_reasons: dict[tuple[str, str], str] = field(default_factory=dict)  # by section and role
    left_out: list[tuple[str, str, str]] = field(default_factory=list)  # section, column and why
    # The section, the column and the value that keeps a column of numbers from being numeric.
    stray_words: list[tuple[str, str, str]] = field(default_factory=list)


def draft(sections: Mapping[str, Section], copies: Copies | None = None) -> Draft:
    """Fill in the roles and kinds of each table's columns, and keep whatever is already set.

    `sections` has `events`, and may have `users`, `labels` and `more_events`. A table of
    `more_events` that turns out to be a lookup, or the users' attributes, moves to its place.
    `copies` keeps what has to be fetched, such as a database's table, for the caller to read again.
    """
    with sql.database() as db:
        fetched = copies or Copies(Path(sql.spill_of(db)))

        def part(key: str, section: Section, title: str | None = None) -> Part:
            reading = {k: v for k, v in section.items() if k == "path" or k in Reading.model_fields}
            table = validate_settings(TableSettings, reading, key)
            named = [section.get(role) or [] for role in ("user", "time")]
            known = [str(n) for names in named for n in (names if type(names) is list else [names])]
            wanted = Wanted(key, known, Reading.of(table), every_column=True)
            title = title or title_of(table.path, table.table)
            return Part(survey(db, fetched, table, wanted, title), section)

        parts = {key: part(key, own) for key, own in sections.items() if key != "more_events"}
        more = sections.get("more_events", {})
        layout = Arrangement([parts["events"]], parts.get("users"), parts.get("labels"))
        find_roles(layout, [part(f"more_events.{name}", own, name) for name, own in more.items()])
        return _Drafter(layout).draft()


class _Drafter:
    """Guesses the kinds of the columns that have no role, and turns a layout into settings."""

    def __init__(self, layout: Arrangement) -> None:
        self.layout, self.result = layout, Draft()
        self.labels: list[SurveyedColumn] = []

    def draft(self) -> Draft:
        layout, settings = self.layout, self.result.settings
        # Labels come first, so that a feature that copies one can be left out.
        if labels := layout.labels:
            guesses = {c: kinds.label_kind(c) for c in labels.without_role(labels.table.columns)}
            self.labels = [column for column, guess in guesses.items() if guess.kind]
            if (section := self._section("labels", labels, guesses, "columns"))["columns"]:
                settings["labels"] = section
        settings["events"] = self._events(layout.events[0])
        if more := {part.table.title: self._events(part) for part in layout.events[1:]}:
            settings["more_events"] = more
        if users := layout.users:
            section = self._section("users", users, self._features(users))
            if section["features"]:
                settings["users"] = section
        return self.result

    def _events(self, part: Part) -> dict[str, Any]:
        key, joined = part.table.section, [pair.column for _, pair in part.lookups]
        section = self._section(key, part, self._features(part, joined))
        for lookup, (column, its_key) in part.lookups:
            guesses = {c: g for c, g in self._features(lookup, joined).items() if c is not its_key}
            section["lookups"] = earlier = list(section.get("lookups") or [])
            own = self._section(f"{key}.lookups.{len(earlier)}", lookup, guesses)
            if not own["features"]:
                problem = f"it has no column to add to the events, beside its key {its_key.name!r}"
                raise bad_input(lookup.table.location, problem, "Leave this table out")
            own["key"] = its_key.name
            earlier.append(own | ({"column": column.name} if column.name != its_key.name else {}))
        return section

    def _features(
        self, part: Part, joined: Sequence[SurveyedColumn] = ()
    ) -> dict[SurveyedColumn, KindGuess]:
        guesses = {c: self._feature(c, part) for c in part.without_role(part.table.columns)}
        for column in joined:
            if column in guesses and guesses[column].kind:
                guesses[column] = KindGuess("categorical", "it holds the key of a lookup")
        return guesses

    def _feature(self, column: SurveyedColumn, part: Part) -> KindGuess:
        """Guess a column's kind, and leave out one that would leak a label or the user's id."""
        if column.name == GAP:
            return KindGuess(None, "seqtab computes a feature of this name itself")
        guess = kinds.feature_kind(column)
        if part in self.layout.events:  # a column is only read across tables if its kinds agree
            tables = (each.table for each in self.layout.events)
            namesakes = [c for table in tables for c in table.columns if c.name == column.name]
            if (fullest := max(namesakes, key=lambda c: c.values.present)) is not column:
                guess = kinds.as_elsewhere(column, guess, fullest)
        if guess.kind == "datetime" and times.meaning_of(column) == times.Meaning.LOADED:
            return KindGuess(None, "it seems to tell when the row was uploaded or copied")
        if not (guess.kind and (user := part.first("user"))):
            return guess
        for label in self.labels:
            its_user = self.layout.labels and self.layout.labels.first("user")
            if its_user and kinds.is_copy(column, user, label, its_user):
                return KindGuess(None, f"it is a copy of the label {label.name!r}")
        if guess.kind == "categorical" and kinds.is_copy(column, user, user, user):
            return KindGuess(None, "it is another id of the user")
        return guess

    def _section(
        self,
        key: str,
        part: Part,
        guesses: Mapping[SurveyedColumn, KindGuess],
        kinds_key: str = "features",
    ) -> dict[str, Any]:
        section, result = dict(part.given), self.result
        for role, found in part.roles.items():
            names = [guess.column.name for guess in found]
            section[role] = names[0] if len(names) == 1 else names
            result.role_reasons[key, role] = found[0].why if found else ""
        if kinds_key not in section:
            section[kinds_key] = {}
            for column, (kind, why) in guesses.items():
                if column.non_number and not column.has_word(words.IDS | words.CODES):
                    result.stray_words.append((key, column.name, column.non_number))
                if kind and len(section[kinds_key]) < MOST_FEATURES:
                    section[kinds_key][column.name] = kind
                    result.reasons[key, column.name] = why
                else:
                    too_many = f"a table may have at most {MOST_FEATURES:,} features"
                    result.left_out.append((key, column.name, too_many if kind else why))
        return section
