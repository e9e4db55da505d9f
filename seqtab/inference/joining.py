"""Joins the ids and the lookups of small frames, and merges them into one log, in memory.

It gives the rows and the warnings that `seqtab.data.prepare.merging` gives for files.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from seqtab.data.ids import join_id
from seqtab.data.model_folder import SavedModel
from seqtab.data.prepare.merging import empty_warning, unmatched_warning
from seqtab.data.read.formats.headers import matching
from seqtab.data.read.small_frames import TEXT_TYPES, Row, require, typed_columns
from seqtab.data.tables import lookup_file
from seqtab.schemas.features import TABLE
from seqtab.schemas.tables import JoinedLookup, Source

Columns = dict[str, list[Any]]  # by alias


def lookups_of(saved: SavedModel) -> list[pl.DataFrame]:
    """Return the model's copies of its lookups, each of which is sorted by its first column."""
    names = (lookup_file(Path(), i).name for i in range(len(saved.inputs.lookups)))
    return [pl.read_parquet(saved.files[name]).rechunk() for name in names]


class JoinedFrames:
    """The typed rows of one call's frames, and what reading them has shown."""

    def __init__(
        self,
        frames: Mapping[str, pa.Table],
        sources: Mapping[str, Source],
        lookups: list[pl.DataFrame],
    ) -> None:
        self.notes: list[str] = []
        self.absent: dict[str, list[str]] = {}  # the features that `events` and `users` lack
        self._id_names = sources["events"].id_names
        self._id_cells: dict[str, Row] = {}  # what each joined id was made of
        self._id_types: list[list[pa.DataType]] = []  # of each table that has rows
        self.rows: dict[str, list[Row]] = {}
        for name, source in sources.items():
            if source.tables:
                self.absent[name] = []
                self.rows[name] = list(self._merged(frames, source, iter(lookups)))
            else:
                self.absent[name] = _absent(frames[name], source)
                self.rows[name] = list(zip(*self._read(frames[name], source).values(), strict=True))

    def original_ids(self, ids: list[str]) -> pa.Array:
        """Return the ids as `seqtab.data.ids.write_ids` stores them for outputs."""
        if len(self._id_names) == 1:
            # The attributes come last, and count only if there are no events.
            tables = self._id_types[: -1 if self.rows.get("users") else None] or self._id_types
            return _typed(ids, [types[0] for types in tables])
        columns = zip(*(self._id_cells[id_] for id_ in ids), strict=True)
        parts = [_typed(list(c), [t]) for c, t in zip(columns, self._id_types[0], strict=True)]
        names = ["+".join(self._id_names), *self._id_names]
        return pa.StructArray.from_arrays([pa.array(ids), *parts], names)

    def _read(self, frame: pa.Table, source: Source) -> Columns:
        """Type one table. If several columns identify a user, `id` becomes their joined text."""
        columns = typed_columns(frame, source.with_id_columns)
        if len(frame):
            self._id_types.append([frame[name].type for name in source.id_names])
        if source.more_ids:
            parts = [columns["id"], *(columns.pop(column.alias) for column in source.more_ids)]
            cells = [tuple(cell or None for cell in row) for row in zip(*parts, strict=True)]
            columns["id"] = list(map(join_id, cells))
            self._id_cells.update(zip(columns["id"], cells, strict=True))
        return columns

    def _merged(
        self, frames: Mapping[str, pa.Table], log: Source, lookups: Iterator[pl.DataFrame]
    ) -> Iterator[Row]:
        for table in log.tables:
            frame = frames[table.name]
            columns, absent = self._read(frame, table.source), _absent(frame, table.source)
            self.absent["events"] += [name for name, own in table.features.items() if own in absent]
            if not len(frame):
                self.notes.append(empty_warning(table.source))
            for lookup in table.lookups:
                columns |= self._looked_up(columns, lookup, next(lookups), table.source)
            alias_of = {column.name: column.alias for column in table.columns[2:]}
            features = (
                columns[alias_of[table.features[column.name]]]
                if column.name in table.features
                else repeat(table.name if column.name == TABLE else None, len(frame))
                for column in log.columns[2:]
            )
            yield from zip(columns["id"], columns["time"], *features, strict=True)

    def _looked_up(
        self, events: Columns, lookup: JoinedLookup, copy: pl.DataFrame, source: Source
    ) -> Columns:
        """Return the columns that a lookup adds to the events, and note the keys that it lacks."""
        keys = events[lookup.on]
        asked = pl.Series(list(set(filter(None, keys))), dtype=pl.String)
        nearest = copy[copy.to_series().search_sorted(asked).clip(upper_bound=len(copy) - 1)]
        found = typed_columns(nearest.to_arrow(), lookup.source)
        row_of = {key: row for row, key in enumerate(found["id"])}

        end = source.window.end if source.window else None
        timed = zip(keys, events["time"], strict=True)
        read = [key for key, time in timed if key and (end is None or time < end)]
        if lacking := [key for key in read if key not in row_of]:
            figures = len(read), len(lacking), len(set(lacking)), min(lacking)
            self.notes.append(unmatched_warning(lookup, source, *figures))
        return {
            joined.alias: [found[own.alias][row_of[key]] if key in row_of else None for key in keys]
            for own, joined in lookup.added
        }


def _absent(frame: pa.Table, source: Source) -> list[str]:
    header = frame.column_names
    return [name for name in source.features if not matching(name, header)]


def _typed(texts: list[Any], types: list[pa.DataType]) -> pa.Array:
    """Return ids as integers if some table has them so and that changes none, or else as text."""
    integers = {type_ for type_ in types if type_ not in TEXT_TYPES}
    require(len(integers) <= 1 and all(map(pa.types.is_integer, integers)))
    ids = pa.array(texts, pa.string())
    for type_ in integers:
        with suppress(pa.ArrowInvalid):
            if (typed := ids.cast(type_)).cast(pa.string()) == ids:
                return typed
    return ids
