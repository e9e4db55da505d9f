"""Using a model of event logs on new files."""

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
from seqtab.data.prepare.warnings import suspicions
from seqtab.data.read.files import file_warnings
from seqtab.data.read.frames import as_arrow, is_frame, scratch, section_of
from seqtab.data.read.small_frames import NotPlainError
from seqtab.data.tables import Tables, info_of
from seqtab.errors import InputWarning, bad_input
from seqtab.inference.drift import Drift, drift_of
from seqtab.inference.in_memory import Quick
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
    """A table is a path, a Polars, pandas or Arrow frame, or a section of a project file."""

    def __init__(self, saved: SavedModel) -> None:
        self._saved, self._model = saved, model_named(saved.description.recipe.name)
        self._network = self._model.load_saved(saved)
        self._last: tuple[object, dict[str, Source]] = None, {}  # a service asks alike each time

    def embed(self, events: object, users: object = None, as_of: Moment = None) -> pl.DataFrame:
        """The id column and `embedding`, for everyone with an event or a row of attributes."""
        with self._applied(events, users, as_of) as applied:
            applied.warn()
            return applied.embeddings()

    def score(self, events: object, users: object = None, as_of: Moment = None) -> pl.DataFrame:
        """The id column, `probe_LABEL` for each label, and `cluster`, `score` and `flagged`."""
        self._check_scores()
        with self._applied(events, users, as_of) as applied:
            applied.warn()
            return applied.scores()

    def drift(self, events: object, users: object = None, as_of: Moment = None) -> pl.DataFrame:
        """How each column compares with the training files'."""
        kinds = [pl.String] * 3 + [pl.Float64] * 2 + [pl.String]
        with self._applied(events, users, as_of) as applied:
            return pl.DataFrame(
                applied.drift(), dict(zip(Drift._fields, kinds, strict=True)), orient="row"
            )

    def _check_scores(self) -> None:
        if not (self._saved.description.probes or self._saved.description.bots):
            cure = "Train it with `labels` or `bots`"
            raise bad_input("the model", "it has neither a probe nor a bot rule", cure)

    @contextmanager
    def _applied(
        self, events: object, users: object, as_of: Moment, overrides: Sequence[str] = ()
    ) -> Iterator["Applied"]:
        given = {"events": events} | ({} if users is None else {"users": users})
        if all(map(is_frame, given.values())):
            inputs = self._saved.description.inputs
            wanted = {
                "events": [inputs.user, inputs.time, inputs.clock, *inputs.event_features],
                "users": [inputs.static_user, *inputs.static_features],
            }
            given = {n: as_arrow(f, n, list(filter(None, wanted[n]))) for n, f in given.items()}
            if quickly := self._quickly(given, as_of):
                yield quickly
                return
        with scratch() as folder:
            sections = {name: section_of(table, name, folder) for name, table in given.items()}
            for override in overrides:
                apply_override(override, sections)
            sources = self._sources(sections, as_of, overrides)
            run = Runner(folder)
            entries = stages.ingest_all(run, sources)
            tables = stages.folders_of(entries)
            encoded = stages.encode(run, entries, None, self._saved).folder
            user, every = (
                sources["events"].columns[0].name,
                self._saved.description.inputs.static_features,
            )
            absent = {
                "events": info_of(tables.events).absent,
                "users": info_of(tables.users).absent if tables.users else list(every),
            }
            ids, notes = original_ids(encoded), _notes(sources, tables, folder)
            yield Applied(self, Arrays.open(encoded), user, ids, absent, notes, encoded)

    def _quickly(self, frames: dict[str, Any], as_of: Moment) -> "Applied | None":
        (before, sources), asked = self._last, (len(frames), str(as_of))
        if asked != before or as_of == "today":
            sources = self._sources({name: {"path": name} for name in frames}, as_of, ())
            self._last = asked, sources
        try:
            arrays, ids, notes = self._quick.arrays(frames, sources)
        except NotPlainError:
            return None
        user = sources["events"].columns[0].name
        return Applied(self, arrays, user, ids, {"events": [], "users": []}, notes, None)

    @cached_property
    def _quick(self) -> Quick:
        return Quick(self._saved)

    def _sources(
        self, sections: dict[str, Any], as_of: Moment, overrides: Sequence[str]
    ) -> dict[str, Source]:
        inputs = self._saved.description.inputs
        known: dict[str, dict[str, Any]] = {
            "events": inputs.model_dump(include={"user", "time", "clock", "anonymous"})
            | {"features": inputs.event_features},
            "users": {"user": inputs.static_user, "features": inputs.static_features},
        }
        if "users" in sections and not inputs.static_features:
            raise bad_input("users", "the model was trained without attributes", "Leave them out")
        for name, section in sections.items():
            own = known.get(name) if isinstance(section, dict) else None
            if own is None or str(section.get("features", own["features"])) != str(own["features"]):
                cure = "Set only how `events` and `users` are read, such as `events.dates`"
                raise bad_input(name, "the model fixes this", cure)
        settings: dict[str, Any] = {
            name: {**known[name], "nulls": inputs.nulls[name], **given}
            for name, given in sections.items()
        }
        settings |= {
            "flow": "ads",
            "timezone": inputs.timezone,
            "as_of": inputs.as_of if as_of is None else as_of,
            "lookback": inputs.lookback_seconds and timedelta(seconds=inputs.lookback_seconds),
        }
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
    as_of = window.end if (window := sources["events"].window) else None
    with sql.database(folder) as db:
        notes = file_warnings(locations_of(sources)) + suspicions(db, tables, as_of)
        if tables.users and (problem := mismatch(db, sql.table(tables.events), tables.users)):
            notes.append(f"`users`: {problem}.")
    return notes


@dataclass
class Applied:
    """A model, and new data as its arrays. Each result is computed when it is asked for."""

    model: EventModel
    arrays: Arrays
    user: str
    ids: pa.Array
    absent: dict[str, list[str]]  # the features that each table lacks
    notes: list[str]
    folder: Path | None  # of the arrays, unless they are few and in memory

    @property
    def saved(self) -> SavedModel:
        return self.model._saved

    @cached_property
    def vectors(self) -> np.ndarray:
        ranks = Ranks.alone()
        embed = self.model._model.embedder(
            self.model._network, self.arrays, self.saved.description.recipe, ranks
        )
        if not self.folder:
            return np.concatenate(list(embed_in_batches(embed, range(len(embed)))))
        export_share(embed, ranks, self.folder)
        return np.load(part_path(self.folder, 0), mmap_mode="r")

    def drift(self, brief: bool = False) -> list[Drift]:
        found = drift_of(self.arrays, self.absent, self.saved.description.activity, brief)
        reads_users = self.saved.description.recipe.static
        return [each for each in found if reads_users or each.table == "events"]

    @property
    def warnings(self) -> list[str]:
        return self.notes + [each.warning for each in self.drift(brief=True) if each.warning]

    def warn(self) -> None:
        for warning in self.warnings:
            warnings.warn(warning, InputWarning, stacklevel=3)

    def embeddings(self) -> pl.DataFrame:
        return self._frame({"embedding": np.array(self.vectors)})

    def scores(self) -> pl.DataFrame:
        # Late, as they load SciPy and scikit-learn.
        from scipy.special import expit

        from seqtab.bots.scoring import saved_flags

        described, vectors, columns = self.saved.description, self.vectors, {}
        probes = self.saved.tensors(PROBES)
        for i, (name, kind) in enumerate(zip(described.probes, described.probe_kinds, strict=True)):
            values = vectors @ probes["weights"][i] + probes["bias"][i]
            columns[f"probe_{name}"] = values if kind == "numeric" else expit(values)
        if described.bots:
            clusters = self.saved.tensors(CLUSTERS)
            columns |= saved_flags(vectors, self.arrays.lengths, clusters, described.bots)
        return self._frame(columns)

    def _frame(self, columns: dict[str, np.ndarray]) -> pl.DataFrame:
        return pl.DataFrame(
            [pl.Series(n, values) for n, values in ({self.user: self.ids} | columns).items()]
        )
