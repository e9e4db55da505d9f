"""What the review page shows of the users: their scores, reasons, timelines and raw rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from seqtab.bots.scoring import AppliedRule
from seqtab.data.ids import user_ids
from seqtab.data.model_folder import SavedModel
from seqtab.data.prepare.sources import sources_of
from seqtab.data.read.frames import scratch
from seqtab.data.scans import aligned, scan
from seqtab.data.tables import Tables, shards_of
from seqtab.errors import bad_input
from seqtab.inference.events import EventModel
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.tables import Column, Source

_ROWS, _MARKS, _LONGEST_CELL = 200, 3000, 300  # the most that the page shows of one user
_ROW_GROUP = 8192  # small, so that one user's rows are quick to read


@dataclass(frozen=True)
class ReviewedUsers:
    """The project's users, as the model of its last run sees them."""

    ids: pl.DataFrame
    rule: AppliedRule
    vectors: np.ndarray  # [users, width] standardised
    scores: np.ndarray  # [users] without the event limit
    flagged: np.ndarray
    known: np.ndarray  # [users] the known humans
    tables: Tables
    sources: dict[str, Source]

    @classmethod
    @contextmanager
    def open(cls, project: AdsProject, model: Path) -> Iterator[Self]:
        """Read the project's files with the model. Temporary files last until the block ends."""
        saved = SavedModel.open(model)
        inputs, users = saved.inputs, project.users.features if project.users else {}
        same = [*inputs.event_features.items(), *inputs.static_features.items()] == [
            *project.event_features.items(),
            *users.items(),
        ]
        rule = saved.description.bots
        if not (same and rule and saved.description.format_version > 1):
            raise bad_input(
                model,
                "this model does not belong to the project as it is now",
                "Run the project again",
            )
        wanted = ("events", "users", "humans")
        sources = {name: each for name, each in sources_of(project).items() if name in wanted}
        with scratch() as folder:
            applied = EventModel(saved)._on_disk(sources, folder)
            assert applied.folder and applied.tables
            (scoring, vectors), ids, tables = (
                applied.bot_rule(),
                user_ids(applied.folder),
                applied.tables,
            )
            everyone = np.arange(len(ids))
            flagged = scoring.flags(everyone, vectors)["flagged"]
            unlimited = replace(scoring, rule=rule.model_copy(update={"limit": None}))
            scores = unlimited.flags(everyone, vectors)["score"]
            standard = (vectors - scoring.tensors["mean"]) / scoring.tensors["scale"]
            known = (
                aligned(ids, tables.humans)["present"].to_numpy()
                if tables.humans
                else np.zeros(len(ids), bool)
            )
            for shard in shards_of(tables.events):
                pl.read_parquet(shard, glob=False).write_parquet(shard, row_group_size=_ROW_GROUP)
            yield cls(ids, scoring, standard, scores, flagged, known, tables, sources)

    @cached_property
    def events(self) -> np.ndarray:
        """[users] how many events the score reads of each."""
        return self.rule.arrays.lengths

    @cached_property
    def typical_human(self) -> int:
        """A known human, or else any user, with a lowish score and a middling number of events."""
        users = np.flatnonzero((self.known | ~self.known.any()) & (self.events > 0))
        users = users if len(users) else np.arange(len(self.events))
        ranks = [
            np.argsort(np.argsort(x[users], kind="stable")) / len(users)
            for x in (self.scores, self.events)
        ]
        return int(users[np.argmin(np.abs(ranks[0] - 0.4) + np.abs(ranks[1] - 0.5))])

    def card(self, user: int) -> dict[str, Any]:
        """Return what the page shows of one user. Every value from the files is text."""
        id_, source, attributes = self.ids["id"][user], self.sources["events"], {}
        events = scan(self.tables.events).filter(pl.col("id") == id_).collect()
        if self.tables.users:
            row = scan(self.tables.users).filter(pl.col("id") == id_).collect()
            columns = self.sources["users"].columns[1:]
            attributes = {c.name: text for c in columns for text in _texts(row, c, source.timezone)}
        latest = events.tail(_ROWS).reverse()
        cells = [_texts(latest, column, source.timezone) for column in source.columns[1:]]
        return {
            "id": id_,
            "events": len(events),
            "reasons": self.rule.reasons(np.array([user]))[0] if self.events[user] else [],
            "times": (events["time"].tail(_MARKS) / 1000).to_list(),  # milliseconds
            "attributes": list(attributes.items()),
            "columns": [column.name for column in source.columns[1:]],
            "rows": list(zip(*cells, strict=True)),
        }


def _texts(rows: pl.DataFrame, column: Column, timezone: str) -> list[str]:
    values = rows[column.alias]
    if column.form in ("time", "datetime"):
        times = values.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(timezone)
        values = times.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    texts = ("" if cell is None else str(cell) for cell in values.to_list())
    texts = (text.removesuffix(".0") if column.form == "number" else text for text in texts)
    return [text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…" for text in texts]
