"""A saved model of event logs, as `seqtab.load` and `seqtab embed` use it on new data.

The data goes through the same ingest and encode stages as in training, but with the model's own
vocabularies and scalers. Small frames take a faster path that gives the same arrays.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from seqtab.data import sql
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ids import original_ids
from seqtab.data.model_folder import CLUSTERS, PROBES, SavedModel
from seqtab.data.prepare.sources import locations_of, sources_of
from seqtab.data.prepare.validate import mismatch
from seqtab.data.prepare.warnings import data_warnings
from seqtab.data.read.files import file_warnings
from seqtab.data.read.frames import as_arrow, is_frame, scratch, section_of
from seqtab.data.read.small_frames import NotPlainError
from seqtab.data.tables import Tables, info_of
from seqtab.errors import InputWarning, bad_input
from seqtab.inference.drift import Drift, drift_of
from seqtab.inference.in_memory import InMemoryEncoder
from seqtab.pipeline import ads_stages as stages
from seqtab.pipeline.runner import Runner
from seqtab.project.settings_text import apply_override
from seqtab.project.validation import validate_settings
from seqtab.registry import model_named
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.tables import Source
from seqtab.train.export import embed_in_batches, export_share, part_path
from seqtab.train.ranks import Ranks

Moment = str | date | None


class EventModel:
    """Embeds and scores the users of an event log.

    `events` and `users` are each a path, a Polars, pandas or Arrow frame, or a section of a project
    file. Only events before `as_of` are read, which by default is the `as_of` of training.
    """

    def __init__(self, saved: SavedModel) -> None:
        self._saved, self._model = saved, model_named(saved.description.recipe.name)
        self._network = self._model.load_saved(saved)
        # A service repeats the same arguments, so the last ones need not be validated again.
        self._last_sources: tuple[object, dict[str, Source]] = None, {}

    def __reduce__(self) -> tuple[type["EventModel"], tuple[SavedModel]]:
        """Pickle the model's files, and not its network, which may have moved to a GPU."""
        return type(self), (self._saved,)

    def embed(self, events: object, users: object = None, as_of: Moment = None) -> pl.DataFrame:
        """Return the id and `embedding` of everyone who has an event or a row of attributes."""
        with self._applied(events, users, as_of) as applied:
            applied.warn()
            return applied.embeddings()

    def score(self, events: object, users: object = None, as_of: Moment = None) -> pl.DataFrame:
        """Return the id, `probe_LABEL` for each label, and `cluster`, `score` and `flagged`."""
        self._check_scores()
        with self._applied(events, users, as_of) as applied:
            applied.warn()
            return applied.scores()

    def drift(self, events: object, users: object = None, as_of: Moment = None) -> pl.DataFrame:
        """Compare each column, and the users' activity, with those of the training files."""
        schema = dict.fromkeys(Drift._fields, str) | {"training": float, "now": float}
        with self._applied(events, users, as_of) as applied:
            return pl.DataFrame(applied.drift(), schema, orient="row")

    def _check_scores(self) -> None:
        if not (self._saved.description.probes or self._saved.description.bots):
            cure = "Train it with `labels` or `bots`"
            raise bad_input("the model", "it has neither a probe nor a bot rule", cure)

    @contextmanager
    def _applied(
        self, events: object, users: object, as_of: Moment, overrides: Sequence[str] = ()
    ) -> Iterator["AppliedModel"]:
        """Encode the tables for this model. Any temporary files last until the block ends."""
        given = {"events": events} | ({} if users is None else {"users": users})
        if all(map(is_frame, given.values())):
            inputs = self._saved.description.inputs
            wanted = {
                "events": [inputs.user, inputs.time, inputs.clock, *inputs.event_features],
                "users": [inputs.static_user, *inputs.static_features],
            }
            given = {n: as_arrow(f, n, list(filter(None, wanted[n]))) for n, f in given.items()}
            if applied := self._in_memory(given, as_of):
                yield applied
                return
        with scratch() as folder:
            sections = {name: section_of(table, name, folder) for name, table in given.items()}
            for override in overrides:
                apply_override(override, sections)
            yield self._on_disk(self._sources(sections, as_of, overrides), folder)

    def _on_disk(self, sources: dict[str, Source], folder: Path) -> "AppliedModel":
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
        id_column, notes = sources["events"].columns[0].name, _notes(sources, tables, folder)
        arrays, ids = Arrays.open(encoded), original_ids(encoded)
        return AppliedModel(self, arrays, id_column, ids, absent, notes, encoded)

    def _in_memory(self, frames: dict[str, Any], as_of: Moment) -> "AppliedModel | None":
        """Encode frames without writing any file, or return None if they need the full stages."""
        arguments = len(frames), str(as_of)
        last_arguments, sources = self._last_sources
        if arguments != last_arguments or as_of == "today":
            sources = self._sources({name: {"path": name} for name in frames}, as_of, ())
            self._last_sources = arguments, sources
        try:
            arrays, ids, notes = self._encoder.encode(frames, sources)
        except NotPlainError:
            return None
        id_column = sources["events"].columns[0].name
        return AppliedModel(self, arrays, id_column, ids, {"events": [], "users": []}, notes, None)

    @cached_property
    def _encoder(self) -> InMemoryEncoder:
        return InMemoryEncoder(self._saved)

    def _sources(
        self, sections: dict[str, Any], as_of: Moment, overrides: Sequence[str]
    ) -> dict[str, Source]:
        """Complete the caller's sections with the settings that the model was trained with."""
        inputs = self._saved.description.inputs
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
            "as_of": inputs.as_of if as_of is None else as_of,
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
        clock = {"own_clocks": inputs.as_of is None, "inherited": as_of is None}
        window = project.window.model_copy(update=clock)
        return {
            name: source.model_copy(
                update={
                    "lenient": True,
                    "usual": inputs.spellings[name],
                    "window": window if source.window else None,
                }
            )
            for name, source in sources_of(project).items()
        }


def _notes(sources: dict[str, Source], tables: Tables, folder: Path) -> list[str]:
    """Return the warnings about the ingested tables, which the validate stage would give."""
    as_of = window.end if (window := sources["events"].window) else None
    with sql.database(folder) as db:
        notes = file_warnings(locations_of(sources)) + data_warnings(db, tables, as_of)
        if tables.users and (problem := mismatch(db, sql.table(tables.events), tables.users)):
            notes.append(f"`users`: {problem}.")
    return notes


@dataclass
class AppliedModel:
    """A model together with new data as its arrays. Each result is computed on demand."""

    model: EventModel
    arrays: Arrays
    id_column: str
    ids: pa.Array
    absent: dict[str, list[str]]  # the features that each table lacks
    notes: list[str]  # warnings from reading the tables
    folder: Path | None  # where the arrays are, unless they are in memory

    @cached_property
    def vectors(self) -> np.ndarray:
        """The embeddings, [users, width]. They are kept on disk if the arrays are."""
        recipe, ranks = self.model._saved.description.recipe, Ranks.alone()
        embed = self.model._model.embedder(self.model._network, self.arrays, recipe, ranks)
        if not self.folder:
            return np.concatenate(list(embed_in_batches(embed, range(len(embed)))))
        export_share(embed, ranks, self.folder)
        return np.load(part_path(self.folder, 0), mmap_mode="r")

    def drift(self, brief: bool = False) -> list[Drift]:
        described = self.model._saved.description
        found = drift_of(self.arrays, self.absent, described.activity, brief)
        return [each for each in found if described.recipe.static or each.table == "events"]

    @property
    def warnings(self) -> list[str]:
        return self.notes + [each.warning for each in self.drift(brief=True) if each.warning]

    def warn(self) -> None:
        for warning in self.warnings:
            warnings.warn(warning, InputWarning, stacklevel=3)

    def embeddings(self) -> pl.DataFrame:
        return self._frame({"embedding": np.array(self.vectors)})

    def scores(self) -> pl.DataFrame:
        # Imported late, so that `embed` does not wait for SciPy and scikit-learn.
        from scipy.special import expit

        from seqtab.bots.scoring import saved_flags

        saved, vectors, columns = self.model._saved, self.vectors, {}
        described, probes = saved.description, saved.tensors(PROBES)
        for i, (name, kind) in enumerate(zip(described.probes, described.probe_kinds, strict=True)):
            values = vectors @ probes["weights"][i] + probes["bias"][i]
            columns[f"probe_{name}"] = values if kind == "numeric" else expit(values)
        if described.bots:
            clusters = saved.tensors(CLUSTERS)
            columns |= saved_flags(vectors, self.arrays.lengths, clusters, described.bots)
        return self._frame(columns)

    def _frame(self, columns: dict[str, np.ndarray]) -> pl.DataFrame:
        every = {self.id_column: self.ids} | columns
        return pl.DataFrame([pl.Series(name, values) for name, values in every.items()])
