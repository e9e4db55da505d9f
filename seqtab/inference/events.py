"""A saved model of event logs, as `seqtab.load` and `seqtab embed` use it on new data.

The data goes through the same ingest and encode stages as in training, but with the model's own
vocabularies and scalers. Small frames take a faster path that gives the same arrays.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from seqtab.data import sql
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ids import original_ids, user_ids
from seqtab.data.model_folder import SavedModel
from seqtab.data.prepare.sources import locations_of, sources_of
from seqtab.data.prepare.validate import mismatch
from seqtab.data.prepare.warnings import data_warnings
from seqtab.data.read.files import file_warnings
from seqtab.data.read.frames import as_arrow, is_frame, scratch, section_of
from seqtab.data.read.small_frames import NotPlainError
from seqtab.data.scans import read
from seqtab.data.tables import Tables, info_of, shards_of
from seqtab.errors import bad_input
from seqtab.inference.applied import AppliedModel, IngestedEvents, LoadedModel
from seqtab.inference.drift import Drift
from seqtab.inference.in_memory import InMemoryEncoder
from seqtab.pipeline import ads_stages as stages
from seqtab.pipeline.runner import Runner
from seqtab.project.settings_text import apply_override
from seqtab.project.validation import validate_settings
from seqtab.schemas.features import DAY
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.project.sources import MomentTable
from seqtab.schemas.tables import Column, Source

Moment = str | date | None


class EventModel:
    """Embeds and scores the users of an event log.

    `events` and `users` are each a path, a Polars, pandas or Arrow frame, or a section of a project
    file. Only events before `as_of` are read, which by default is the `as_of` of training.
    `at` takes the place of `as_of`. It is a table with the user id column and `as_of`, and the
    output then has one row for each of its rows, in their order.
    """

    def __init__(self, saved: SavedModel) -> None:
        self._saved, self._loaded = saved, LoadedModel(saved)
        # A service repeats the same arguments, so the last ones need not be validated again.
        self._last_sources: tuple[object, dict[str, Source]] = None, {}

    def __reduce__(self) -> tuple[type["EventModel"], tuple[SavedModel]]:
        """Pickle the model's files, and not its network, which may have moved to a GPU."""
        return type(self), (self._saved,)

    def embed(
        self, events: object, users: object = None, as_of: Moment = None, *, at: object = None
    ) -> pl.DataFrame:
        """Return the id and `embedding` of everyone who has an event or a row of attributes."""
        with self._applied(events, users, as_of, at) as applied:
            applied.warn()
            return applied.embeddings()

    def score(
        self, events: object, users: object = None, as_of: Moment = None, *, at: object = None
    ) -> pl.DataFrame:
        """Return the id, and whichever the model has of probes, bot flags and predictions.

        Their columns are `probe_LABEL`; `cluster`, `score`, `flagged` and `reasons`; and
        `predicted_NAME` and `reasons_NAME` for each question and label.
        """
        self._check_scores()
        bots = self._saved.description.bots  # hiding events from it takes the full stages
        with self._applied(
            events, users, as_of, at, in_memory=not (bots and bots.hidden)
        ) as applied:
            applied.warn()
            return applied.frame(applied.score_columns())

    def drift(self, events: object, users: object = None, as_of: Moment = None) -> pl.DataFrame:
        """Compare each column, and the users' activity, with those of the training files."""
        schema = dict.fromkeys(Drift._fields, str) | {"training": float, "now": float}
        with self._applied(events, users, as_of) as applied:
            return pl.DataFrame(applied.drift(), schema, orient="row")

    def _check_scores(self) -> None:
        described = self._saved.description
        if not (described.probes or described.bots or described.predicted):
            problem = "it has neither a probe nor a bot rule, and answers no question"
            raise bad_input("the model", problem, "Train it with `questions`, `labels` or `bots`")

    @contextmanager
    def _applied(
        self,
        events: object,
        users: object,
        as_of: Moment,
        at: object = None,
        overrides: Sequence[str] = (),
        in_memory: bool = True,
    ) -> Iterator[AppliedModel]:
        """Encode the tables for this model. Any temporary files last until the block ends."""
        given = {"events": events} | ({} if users is None else {"users": users})
        if at is not None:
            if as_of is not None:
                raise bad_input("at", "its rows have their own moments", "Leave `as_of` out")
            given["at"] = at
        elif all(map(is_frame, given.values())):
            inputs = self._saved.description.inputs
            wanted = {
                "events": [inputs.user, inputs.time, inputs.clock, *inputs.event_features],
                "users": [inputs.static_user, *inputs.static_features],
            }
            given = {n: as_arrow(f, n, list(filter(None, wanted[n]))) for n, f in given.items()}
            if in_memory and (applied := self._in_memory(given, as_of)):
                yield applied
                return
        with scratch() as folder:
            sections = {name: section_of(table, name, folder) for name, table in given.items()}
            for override in overrides:
                apply_override(override, sections)
            yield self._on_disk(self._sources(sections, as_of, overrides), folder)

    def _on_disk(self, sources: dict[str, Source], folder: Path) -> AppliedModel:
        """Run the ingest and encode stages in `folder`."""
        run = Runner(folder)
        entries = stages.ingest_all(run, sources)
        tables = stages.folders_of(entries)
        encoded = stages.encode(run, entries, None, self._saved).folder
        attributes = list(self._saved.description.inputs.static_features)
        absent = {
            "events": info_of(tables.events).absent,
            "users": info_of(tables.users).absent if tables.users else attributes,
        }
        events = IngestedEvents(
            sources["events"],
            lambda: map(read, shards_of(tables.events)),
            lambda: user_ids(encoded),
        )
        arrays, notes = Arrays.open(encoded), _notes(sources, tables, folder)
        return AppliedModel(
            self._loaded, arrays, events, original_ids(encoded), absent, notes, encoded, tables
        )

    def _in_memory(self, frames: dict[str, Any], as_of: Moment) -> AppliedModel | None:
        """Encode frames without writing any file, or return None if they need the full stages."""
        arguments = len(frames), str(as_of)
        last_arguments, sources = self._last_sources
        if arguments != last_arguments or as_of == "today":
            sources = self._sources({name: {"path": name} for name in frames}, as_of, ())
            self._last_sources = arguments, sources
        try:
            arrays, table, ids, notes = self._encoder.encode(frames, sources)
        except NotPlainError:
            return None
        events = IngestedEvents(
            sources["events"], lambda: [table], lambda: pl.DataFrame({"id": ids.cast(pa.string())})
        )
        return AppliedModel(
            self._loaded, arrays, events, ids, {"events": [], "users": []}, notes, None
        )

    @cached_property
    def _encoder(self) -> InMemoryEncoder:
        return InMemoryEncoder(self._saved)

    def _sources(
        self, sections: dict[str, Any], as_of: Moment, overrides: Sequence[str]
    ) -> dict[str, Source]:
        """Complete the caller's sections with the settings that the model was trained with."""
        inputs, at = self._saved.description.inputs, sections.pop("at", None)
        trained: dict[str, dict[str, Any]] = {
            "events": inputs.model_dump(include={"user", "time", "clock", "anonymous"})
            | {"features": inputs.event_features},
            "users": {"user": inputs.static_user, "features": inputs.static_features},
        }
        if "users" in sections and not inputs.static_features:
            raise bad_input("users", "the model was trained without attributes", "Leave them out")
        settings: dict[str, Any] = {
            "flow": "ads",
            "timezone": inputs.timezone,
            "as_of": inputs.as_of if as_of is None and at is None else as_of,
            "lookback": inputs.lookback_seconds and timedelta(seconds=inputs.lookback_seconds),
        }
        for name, section in sections.items():
            if name in trained and isinstance(section, dict):
                settings[name] = {**trained[name], "nulls": inputs.nulls[name], **section}
                # The features are compared as text, because their order matters.
                if str(settings[name]["features"]) == str(trained[name]["features"]):
                    continue
            cure = "Set only how `events` and `users` are read, such as `events.dates`"
            raise bad_input(name, "the model fixes this", cure)
        project = validate_settings(AdsProject, settings, "the arguments", overrides)
        clock = {
            "own_clocks": inputs.own_clocks,
            "ends_with_log": not inputs.own_clocks and project.as_of is None,
            "inherited": as_of is None,
        }
        window = project.window.model_copy(update=clock)
        sources = {
            name: source.model_copy(
                update={
                    "lenient": True,
                    "usual": inputs.spellings[name],
                    "window": window if source.window else None,
                }
            )
            for name, source in sources_of(project).items()
        }
        if "users" in sources and self._saved.description.format_version == 1:
            # These models were trained on attribute dates that were read as UTC.
            sources["users"] = sources["users"].model_copy(update={"timezone": "UTC"})
        return (
            sources
            if at is None
            else sources | {"at": _rows_source(at, sources["events"], overrides)}
        )


def _notes(sources: dict[str, Source], tables: Tables, folder: Path) -> list[str]:
    """Return the warnings about the ingested tables, which the validate stage would give."""
    as_of = window.end if (window := sources["events"].window) else None
    with sql.database(folder) as db:
        notes = file_warnings(locations_of(sources)) + data_warnings(db, tables, as_of)
        if tables.users and (problem := mismatch(db, sql.table(tables.events), tables.users)):
            notes.append(f"`users`: {problem}.")
        if tables.at:
            notes += _row_notes(db, tables)
    return notes


def _rows_source(section: dict[str, Any], events: Source, overrides: Sequence[str]) -> Source:
    """Describe the table `at`, which lists users and moments to embed."""
    table = validate_settings(MomentTable, section, "at", overrides)
    user = Column(table.user or events.columns[0].name, "id", "id", "at.user")
    return Source(
        location=table.path,
        section="at",
        columns=[user, Column(table.time, "time", "time", "at.time")],
        reading=Reading.of(table),
        timezone=events.timezone,
        dated=True,
    )


def _row_notes(db: sql.Database, tables: Tables) -> Iterator[str]:
    """Warn of rows in `at` about which the other tables say nothing."""
    assert tables.at
    rows, period = sql.table(tables.at), info_of(tables.events).period
    known = " UNION ALL ".join(
        f"SELECT id FROM {sql.table(t)}" for t in (tables.events, tables.users) if t
    )
    if count := sql.count(db, f"{rows} ANTI JOIN ({known}) USING (id)"):
        if count == info_of(tables.at).rows:
            cure = "Write ids the same way in both: they match as text"
            raise bad_input("at", str(mismatch(db, sql.table(tables.events), tables.at)), cure)
        yield (
            f"In {_rows(count)} of `at`, the user is in no other table, and is embedded as one "
            "without events. Ids match as text."
        )
    if period and (count := sql.count(db, f"{rows} WHERE time > {period.last + DAY}")):
        yield f"In {_rows(count)} of `at`, the moment is over a day after the log's last event."


def _rows(count: int) -> str:
    return "one row" if count == 1 else f"{count:,} rows"
