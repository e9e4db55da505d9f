"""A saved model of event logs, as `seqtab.load` and `seqtab embed` use it on new data.

The data goes through the same ingest and encode stages as in training, but with the model's own
vocabularies and scalers. Small frames take a faster path that gives the same arrays.
"""

import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from seqtab.data import sql
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ids import original_ids, user_ids
from seqtab.data.model_folder import SavedModel
from seqtab.data.prepare.sources import locations_of
from seqtab.data.prepare.validate import mismatch
from seqtab.data.prepare.warnings import data_warnings
from seqtab.data.read.files import file_warnings
from seqtab.data.read.frames import as_arrow, is_frame, scratch, section_of
from seqtab.data.read.small_frames import NotPlainError
from seqtab.data.scans import read
from seqtab.data.tables import Tables, info_of, shards_of
from seqtab.errors import InputWarning, bad_input
from seqtab.inference.applied import AppliedModel, IngestedEvents, LoadedModel
from seqtab.inference.drift import Drift
from seqtab.inference.in_memory import MAX_ROWS, InMemoryEncoder
from seqtab.inference.sources import Moment, check_more, expected_columns, sources_for
from seqtab.pipeline import ads_stages as stages
from seqtab.pipeline.runner import Runner
from seqtab.schemas.features import DAY, Kind
from seqtab.schemas.tables import Source

More = Mapping[str, object] | None


class EventModel:
    """Embeds and scores the users of an event log.

    `events` and `users` are each a path, a Polars, pandas or Arrow frame, or a section of a project
    file. Only events before `as_of` are read, which by default is the `as_of` of training.
    `at` takes the place of `as_of`. It is a table with the user id column and `as_of`, and the
    output then has one row for each of its rows, in their order.
    `more` has the model's further event tables by name, and any lookup that has changed.
    """

    def __init__(self, saved: SavedModel) -> None:
        self._saved, self._loaded = saved, LoadedModel(saved)
        # A service repeats the same arguments, so the last ones need not be validated again.
        self._last_sources: tuple[object, dict[str, Source]] = None, {}

    def __reduce__(self) -> tuple[type["EventModel"], tuple[SavedModel]]:
        """Pickle the model's files, and not its network, which may have moved to a GPU."""
        return type(self), (self._saved,)

    def embed(
        self,
        events: object,
        users: object = None,
        as_of: Moment = None,
        *,
        at: object = None,
        more: More = None,
    ) -> pl.DataFrame:
        """Return the id and `embedding` of everyone who has an event or a row of attributes."""
        return _warned(*self._answer(False, events, users, as_of, at, more))

    def score(
        self,
        events: object,
        users: object = None,
        as_of: Moment = None,
        *,
        at: object = None,
        more: More = None,
    ) -> pl.DataFrame:
        """Return the id, and whichever the model has of probes, bot flags, segments and answers.

        Their columns are `probe_LABEL`; `cluster`, `score`, `flagged` and `reasons`; `segment` and
        `segment_name`; and `predicted_NAME` and `reasons_NAME` for each question and label.
        """
        return _warned(*self._answer(True, events, users, as_of, at, more))

    def drift(
        self, events: object, users: object = None, as_of: Moment = None, *, more: More = None
    ) -> pl.DataFrame:
        """Compare each column, and the users' activity, with those of the training files."""
        schema = dict.fromkeys(Drift._fields, str) | {"training": float, "now": float}
        with self._applied(events, users, as_of, more=more) as applied:
            return pl.DataFrame(applied.drift(), schema, orient="row")

    def _answer(
        self,
        scores: bool,
        events: object,
        users: object,
        as_of: Moment,
        at: object = None,
        more: More = None,
    ) -> tuple[pl.DataFrame, list[str]]:
        """Return the scores or the embeddings, and the warnings."""
        if scores:
            self._check_scores()
        with self._applied(events, users, as_of, at, more=more) as applied:
            table = applied.frame(applied.score_columns()) if scores else applied.embeddings()
            return table, applied.warnings

    def _check_scores(self) -> None:
        described = self._saved.description
        if not (described.probes or described.bots or described.predicted or described.segments):
            problem = "it has neither a probe nor a bot rule nor segments, and answers no question"
            cure = "Train it with `questions`, `labels`, `segments` or `bots`"
            raise bad_input("the model", problem, cure)

    @cached_property
    def _columns(self) -> dict[str, dict[str, Kind | None]]:
        return expected_columns(self._saved.inputs)

    @contextmanager
    def _applied(
        self,
        events: object,
        users: object,
        as_of: Moment,
        at: object = None,
        overrides: Sequence[str] = (),
        more: More = None,
    ) -> Iterator[AppliedModel]:
        """Encode the tables for this model. Any temporary files last until the block ends."""
        inputs, more = self._saved.inputs, {} if more is None else more
        if not isinstance(more, Mapping):
            raise bad_input("more", "expected tables by name", 'Write more={"visits": visits}')
        check_more(inputs, more)
        given = {"events": events, **more} | ({} if users is None else {"users": users})
        eventless = False
        if at is not None:
            if as_of is not None:
                raise bad_input("at", "its rows have their own moments", "Leave `as_of` out")
            given["at"] = at
        elif all(map(is_frame, given.values())):
            frames = {n: as_arrow(f, n, list(self._columns.get(n, ()))) for n, f in given.items()}
            given, eventless = frames, not any(len(frames[name]) for name in inputs.event_tables)
            own_lookups = given.keys() <= self._columns.keys()
            if own_lookups and (applied := self._in_memory(given, as_of)):
                yield applied
                return
        with scratch() as folder:
            sections = {name: section_of(table, name, folder) for name, table in given.items()}
            sources = sources_for(self._saved, sections, as_of, overrides, folder)
            if eventless and users is not None:
                stages.ingest(Runner(folder), "users", sources["users"])  # names any bad value
                cure = f"Then give at most {MAX_ROWS:,} users, with dates written as 2024-03-01"
                raise bad_input("events", "there are no rows", cure)
            yield self._on_disk(sources, folder)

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

        def without(where: str) -> tuple[Arrays, Path]:
            from seqtab.bots.hiding import encode_without

            out = Path(tempfile.mkdtemp(dir=encoded))
            encode_without(where, sources["events"], tables, encoded, self._saved, out)
            return Arrays.open(out), out

        arrays, notes = Arrays.open(encoded), _notes(sources, tables, run)
        ids = original_ids(encoded)
        return AppliedModel(
            self._loaded, arrays, events, ids, absent, notes, encoded, without, tables
        )

    def _in_memory(self, frames: dict[str, Any], as_of: Moment) -> AppliedModel | None:
        """Encode frames without writing any file, or return None if they need the full stages."""
        arguments = tuple(frames), str(as_of)
        last_arguments, sources = self._last_sources
        if arguments != last_arguments or as_of == "today":
            sections = {name: {"path": name} for name in frames}
            sources = sources_for(self._saved, sections, as_of, (), None)
            self._last_sources = arguments, sources
        try:
            encoded = self._encoder.encode(frames, sources)
        except NotPlainError:
            return None
        arrays, table, text_ids, ids, absent, notes = encoded
        events = IngestedEvents(sources["events"], lambda: [table], lambda: text_ids)

        def without(where: str) -> tuple[Arrays, None]:
            return self._encoder.without(encoded, sources["events"], where), None

        return AppliedModel(self._loaded, arrays, events, ids, absent, notes, None, without)

    @cached_property
    def _encoder(self) -> InMemoryEncoder:
        return InMemoryEncoder(self._saved)


def _warned(table: pl.DataFrame, notes: Sequence[str]) -> pl.DataFrame:
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=3)
    return table


def _notes(sources: dict[str, Source], tables: Tables, run: Runner) -> list[str]:
    """Return the warnings about the ingested tables, which the validate stage would give."""
    as_of = window.end if (window := sources["events"].window) else None
    with sql.database(run.folder) as db:
        notes = file_warnings(locations_of(sources), run.copies) + data_warnings(db, tables, as_of)
        if tables.users and (problem := mismatch(db, sql.table(tables.events), tables.users)):
            notes.append(f"`users`: {problem}.")
        if tables.at:
            notes += _row_notes(db, tables)
    return notes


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
