"""The encode stage: valid tables to the arrays of `seqtab.data.arrays`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.lib.format import open_memmap

from seqtab.data.arrays import TableName, array_path, layout_path
from seqtab.data.fitting import Fitted, fit, restore, save_projections, signed_log, words_of
from seqtab.data.ids import write_ids
from seqtab.data.popularity import popularity_of, save_shared
from seqtab.data.saved import POPULARITY, PROJECTIONS, VOCABULARIES, SavedModel
from seqtab.data.scans import aligned, all_ids, read, scan
from seqtab.data.tables import aliases, info_of, shards_of
from seqtab.nn.ragged import offsets_of, owners_of
from seqtab.schemas.features import GAP, MISSING, RESERVED, UNKNOWN, Clock, Features, Vocabularies

_DAY = 86_400e6
_EMPTY: dict[str, Any] = {
    "numeric": pl.Float64,
    "datetime": pl.Int64,
    "vector": pl.List(pl.Float32),
}


def encode(
    events: Path,
    users: Path | None,
    out: Path,
    text_model: str | None = None,
    saved: SavedModel | None = None,
) -> None:
    """With `saved`, nothing is fitted: the arrays are those that this model expects."""
    ids, info = all_ids(events, users), info_of(events)
    write_ids(ids, events, users, out)
    _write_clock(ids, events, info.rows, out)

    def fitted_on(table: pl.LazyFrame, features: Features, name: TableName) -> Fitted:
        if saved:
            return restore(table, features, saved, name)
        return fit(table, features, len(ids), text_model)

    # The gap takes the next free alias. Shards are sorted by user, then time.
    same_user = pl.col("id") == pl.col("id").shift()
    gap = pl.when(same_user).then(pl.col("time").diff() / 1e6).alias(f"f{len(info.features)}")
    derived = [gap, *_ages(info.features, info.as_of)]
    features: Features = {**info.features, GAP: "numeric"}
    fitted = fitted_on(scan(events).with_columns(derived), features, "events")
    shards = (read(shard).with_columns(derived) for shard in shards_of(events))
    _write_table(shards, info.rows, fitted, out, "events")

    features = saved.description.inputs.static_features if saved else {}
    features = info_of(users).features if users else features
    rows = _static_rows(ids, events, users, features).with_columns(_ages(features, info.as_of))
    static = fitted_on(rows.lazy(), features, "static")
    _write_table([rows], len(rows), static, out, "static")

    if saved:
        saved.write(out, VOCABULARIES, POPULARITY, PROJECTIONS)
    else:
        save_shared(fitted.shared, out / POPULARITY)
        save_projections({"events": fitted, "static": static}, out)
        Vocabularies(events=fitted.vocabularies, static=static.vocabularies).write(
            out / VOCABULARIES
        )


def _ages(features: Features, as_of: int | None) -> list[pl.Expr]:
    """In days. Without `as_of`, at the row's `time`: a later moment would tell what follows it."""
    now = pl.col("time") if as_of is None else pl.lit(as_of)
    dated = (
        a for a, k in zip(aliases(features), features.values(), strict=True) if k == "datetime"
    )
    return [((now - pl.col(alias)) / _DAY).alias(alias) for alias in dated]


def _static_rows(
    ids: pl.DataFrame, events: Path, users: Path | None, features: Features
) -> pl.DataFrame:
    """A row a user. Where it is needed, `time` is that of the first event."""
    nothing = {
        alias: pl.lit(None, _EMPTY.get(kind, pl.String))
        for alias, kind in zip(aliases(features), features.values(), strict=True)
    }
    rows = aligned(ids, users) if users else ids.with_columns(**nothing)
    if "datetime" in features.values():
        firsts = scan(events).group_by("id").agg(pl.col("time").min()).collect()
        rows = rows.join(firsts, "id", "left", maintain_order="left")
    return rows


def _write_clock(ids: pl.DataFrame, events: Path, rows: int, out: Path) -> None:
    counts = scan(events).group_by("id").len()
    lengths = ids.lazy().join(counts, "id", "left", maintain_order="left").collect()["len"]
    np.save(array_path(out, "offsets"), offsets_of(lengths.fill_null(0).to_numpy()))
    times, start = open_memmap(array_path(out, "times"), "w+", np.int64, (rows,)), 0
    for shard in shards_of(events):
        part = read(shard, ["time"])["time"].to_numpy()
        times[start : start + len(part)] = part
        start += len(part)
    times.flush()
    as_of = info_of(events).as_of
    end = int(times.max()) + 1 if as_of is None else as_of
    Clock(as_of=as_of, start=int(times.min()), end=end).write(out / "clock.json")


def _write_table(
    shards: Iterable[pl.DataFrame], rows: int, fitted: Fitted, out: Path, name: TableName
) -> None:
    symbolic, numeric = fitted.layout.symbolic, fitted.layout.numeric
    codes, seen, back = (
        open_memmap(array_path(out, name, part), "w+", np.int32, (rows, len(symbolic)))
        for part in ("codes", "seen", "back")
    )
    popularity = open_memmap(array_path(out, name, "popularity"), "w+", np.float16, codes.shape)
    numbers = open_memmap(array_path(out, name, "numbers"), "w+", np.float32, (rows, len(numeric)))
    bags = {i: _BagWriter() for i, column in enumerate(symbolic) if column.kind == "text"}
    start = 0
    for shard in shards:
        here = slice(start, start := start + len(shard))
        for i, (column, vocabulary) in enumerate(zip(symbolic, fitted.vocabularies, strict=True)):
            values = shard[fitted.aliases[column.name]]
            coded = bags[i].add(values, vocabulary) if i in bags else _codes(values, vocabulary)
            codes[here, i] = coded.to_numpy()
            seen[here, i], back[here, i] = _repeats(shard["id"], values)
            popularity[here, i] = popularity_of(values, fitted.shared[i])
        for i, scaler in enumerate(numeric):
            if not scaler.of_vector:
                logs = signed_log(pl.col(fitted.aliases[scaler.name]))
                scaled = shard.select((logs - scaler.mean) / scaler.scale).to_series()
                numbers[here, i] = scaled.to_numpy()
        if fitted.projections:
            parts = [p.apply(shard[fitted.aliases[n]], n) for n, p in fitted.projections.items()]
            numbers[here, [column.of_vector for column in numeric]] = np.hstack(parts)
    fitted.layout.write(layout_path(out, name))
    for array in (codes, seen, back, popularity, numbers):
        array.flush()
    for i, writer in bags.items():
        np.save(array_path(out, name, i, "words"), np.concatenate(writer.words))
        np.save(array_path(out, name, i, "bags"), offsets_of(np.concatenate(writer.lengths)))
        np.save(array_path(out, name, i, "traits"), np.concatenate(writer.traits))


def _repeats(ids: pl.Series, values: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """How often each row's user had its value before, and how many rows ago it last did."""
    keys = pl.DataFrame({"user": ids.rle_id(), "value": values.rank("dense").fill_null(0)})
    pairs = keys["user"].to_numpy().astype(np.int64) << 32 | keys["value"].to_numpy()
    order = np.argsort(pairs, kind="stable")
    again, places = np.diff(pairs[order], prepend=-1) == 0, np.arange(len(order))
    seen, back = np.empty((2, len(order)), np.int32)
    seen[order] = places - np.maximum.accumulate(places * ~again)
    back[order] = np.diff(order, prepend=0) * again
    return seen, back


def _codes(
    values: pl.Series, vocabulary: list[str] | pl.Series, first: int = RESERVED
) -> pl.Series:
    index = values.cast(pl.Enum(vocabulary), strict=False).to_physical().cast(pl.Int32)
    code = pl.when(values.is_null()).then(MISSING).otherwise((index + first).fill_null(UNKNOWN))
    return pl.select(code.cast(pl.Int32)).to_series()


class _BagWriter:
    """Numbers each shard's distinct texts, after the reserved bags, and keeps their words."""

    def __init__(self) -> None:
        self.words: list[np.ndarray] = [np.arange(RESERVED, dtype=np.int32)]
        self.lengths: list[np.ndarray] = [np.ones(RESERVED, np.int64)]
        self.traits: list[np.ndarray] = [np.zeros((RESERVED, 2), np.float32)]

    def add(self, texts: pl.Series, vocabulary: list[str]) -> pl.Series:
        first = sum(map(len, self.lengths))
        distinct = texts.drop_nulls().unique().sort()
        words = distinct.to_frame("text").select(words_of(pl.col("text"))).to_series()
        self.words.append(_codes(words.explode().drop_nulls(), vocabulary).to_numpy())
        self.lengths.append(words.list.len().to_numpy())
        # ln of a word's rank by users. Unknown words rank well behind the last.
        codes, counts = self.words[-1], self.lengths[-1]
        rarities = np.log(np.where(codes == UNKNOWN, 3 * len(vocabulary) + 1, codes - RESERVED + 1))
        rarity = np.bincount(owners_of(counts), rarities, len(counts)) / counts.clip(min=1)
        self.traits.append(
            np.stack([distinct.str.len_chars().to_numpy(), rarity], 1, dtype=np.float32)
        )
        return _codes(texts, distinct, first)
