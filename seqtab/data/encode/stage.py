"""The encode stage: turns validated tables into arrays, one shard at a time."""

import pickle
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from seqtab.data.capacity import DEFAULT, Capacity
from seqtab.data.encode.arrays import TableName, array_path, layout_of, layout_path
from seqtab.data.encode.coding import coded, reserved_bags
from seqtab.data.encode.factoring import factored
from seqtab.data.encode.fitting import (
    ColumnSummary,
    TableEncoder,
    fit,
    restore,
    save_projections,
    summarise,
    write_first_uses,
)
from seqtab.data.encode.popularity import tensors_of
from seqtab.data.encode.shards import EventShard, Shard, UserShard
from seqtab.data.ids import IDS, count_ids, write_ids, write_row_ids
from seqtab.data.model_folder import ENCODING, POPULARITY, VOCABULARIES, SavedEncoding
from seqtab.data.npy import save_array
from seqtab.data.tables import LOOKUPS, clock_of, info_of, shards_of
from seqtab.schemas.features import GAP, RESERVED, Features, TableLayout, Vocabularies
from seqtab.schemas.model_folder import InputSchema


def encode(
    events: Path,
    users: Path | None,
    out: Path,
    text_model: str | None = None,
    saved: SavedEncoding | None = None,
    capacity: Capacity = DEFAULT,
    at: Path | None = None,
    users_of: Path | None = None,
) -> None:
    """Write the arrays of the ingested events and attributes to `out`.

    Vocabularies and scalers are fitted on the events within `lookback`, or taken from `saved`.
    `at` is a table of users and moments, which then become the rows that the arrays embed.
    `users_of` is the folder of other arrays, whose users these must have even if they lack events.
    """
    if users_of:
        shutil.copy(users_of / IDS, out)
    else:
        write_ids(events, users, at, out, capacity.memory)
    info, clock, count = info_of(events), clock_of(events), count_ids(out)

    def table(
        name: TableName, folder: Path | None, shards: Sequence[Shard], features: Features
    ) -> TableEncoder:
        with tempfile.TemporaryDirectory(dir=out) as temporary:
            work = Path(temporary)
            factor = partial(factor_shard, features, work, saved is None)
            summaries = capacity.each(factor, list(enumerate(shards)))
            if saved:
                fitted = restore(features, saved, name)
            else:
                fitted = fit(folder, summaries, features, count, text_model, work, capacity.memory)
            capacity.each(partial(encode_shard, fitted, work), range(len(shards)))
            _join(_Parts(work, len(shards)), fitted.layout, out, name)
        return fitted

    shards = [EventShard(out, file, info.features, clock) for file in shards_of(events)]
    fitted = table("events", events, shards, {**info.features, GAP: "numeric"})
    features = saved.inputs.static_features if saved else {}
    features = info_of(users).features if users else features
    size = capacity.shard_rows(features)
    runs = [
        UserShard(out, start, size, events, users, features, clock)
        for start in range(0, count, size)
    ]
    static = table("static", users, runs, features)

    clock.write(out / "clock.json")
    if at:
        np.save(array_path(out, "rows"), np.stack(write_row_ids(at, out)))
    if saved:
        saved.write(out, *ENCODING)
    else:
        save_file(tensors_of(fitted.popularity), out / POPULARITY)
        for file in events.glob(LOOKUPS):  # for the model folder
            shutil.copy(file, out)
        save_projections({"events": fitted, "static": static}, out)
        Vocabularies(events=fitted.vocabularies, static=static.vocabularies).write(
            out / VOCABULARIES
        )


def encoding_in(arrays: Path, inputs: InputSchema) -> SavedEncoding:
    """Return what `encode` has fitted for the arrays in a folder."""
    files = {name: (arrays / name).read_bytes() for name in ENCODING if (arrays / name).exists()}
    return SavedEncoding(files, arrays, layout_of(arrays), inputs)


def factor_shard(
    features: Features, work: Path, fits: bool, numbered: tuple[int, Shard]
) -> list[ColumnSummary]:
    """Factorise a shard and keep it in `work`. If it `fits`, return its summary too."""
    number, shard = numbered
    rows = shard.read()
    if isinstance(shard, EventShard):
        _save_part(work, number, "times", rows["time"].to_numpy())
    else:
        _save_part(work, number, "lengths", shard.lengths())
    parts = factored(rows, features)
    with (work / f"{number}.factored").open("wb") as file:
        pickle.dump(parts, file, protocol=5)  # read back within this stage, and never shared
    if not fits:
        return []
    if isinstance(shard, EventShard):
        write_first_uses(parts, features, work, number)
        if shard.clock.lookback:
            parts = factored(rows := shard.within_lookback(rows), features)
    # Without `as_of`, an age counts to the row's `time`: a later one would tell what follows it.
    moments = (
        rows["time"].to_numpy() if parts.dates and shard.clock.as_of is None else shard.clock.end
    )
    return summarise(parts, features, moments, work, number)


def encode_shard(fitted: TableEncoder, work: Path, number: int) -> None:
    with (file := work / f"{number}.factored").open("rb") as content:
        parts = pickle.load(content)
    for name, array in coded(parts, fitted).items():
        _save_part(work, number, name, array)
    file.unlink()


def _save_part(work: Path, shard: int, name: str, array: np.ndarray) -> None:
    save_array(_part_path(work, shard, name), [array], array.shape)


def _part_path(work: Path, shard: int, name: str) -> Path:
    return work / f"{shard}.{name}.npy"


class _Parts:
    """The arrays that the shards wrote, which are joined into those of the whole table."""

    def __init__(self, work: Path, count: int) -> None:
        self.work, self.count = work, count

    def files(self, name: str) -> list[Path]:
        return [_part_path(self.work, shard, name) for shard in range(self.count)]

    def lengths(self, name: str) -> list[int]:
        return [len(np.load(file, mmap_mode="r")) for file in self.files(name)]

    def taken(self, name: str) -> Iterator[np.ndarray]:
        """Yield each part and delete it, so that the disk never holds the arrays twice."""
        for file in self.files(name):
            yield np.load(file)
            file.unlink()

    def join(self, name: str, file: Path) -> None:
        first, *others = self.files(name)
        if others:
            shape = (sum(self.lengths(name)), *np.load(first, mmap_mode="r").shape[1:])
            save_array(file, self.taken(name), shape)
        else:
            first.rename(file)


def _join(parts: _Parts, layout: TableLayout, out: Path, name: TableName) -> None:
    layout.write(layout_path(out, name))
    rows = sum(parts.lengths("codes"))
    # Bags are numbered through all shards, after one for each reserved code.
    earlier = np.zeros((parts.count, len(layout.symbolic)), np.int32)
    for i, column in enumerate(layout.symbolic):
        if column.kind == "text":
            bags, words = parts.lengths(f"{i}.counts"), sum(parts.lengths(f"{i}.words"))
            earlier[1:, i] = np.cumsum(bags)[:-1]
            own = {
                p: chain([first], parts.taken(f"{i}.{p}")) for p, first in reserved_bags().items()
            }
            save_array(array_path(out, name, i, "words"), own["words"], (RESERVED + words,))
            save_array(array_path(out, name, i, "stats"), own["stats"], (RESERVED + sum(bags), 2))
            save_array(
                array_path(out, name, i, "bags"),
                _offsets(own["counts"]),
                (RESERVED + sum(bags) + 1,),
            )
    shards = zip(parts.taken("codes"), earlier, strict=True)
    codes = (own + shift * (own >= RESERVED) if shift.any() else own for own, shift in shards)
    save_array(array_path(out, name, "codes"), codes, (rows, len(layout.symbolic)))
    dates = [file.stem.partition(".")[2] for file in parts.work.glob("0.*.dates.npy")]
    for part in ("seen", "back", "popular", "ties", "numbers", *dates):
        parts.join(part, array_path(out, name, part))
    if name == "events":
        parts.join("times", array_path(out, "times"))
    else:
        save_array(array_path(out, "offsets"), _offsets(parts.taken("lengths")), (rows + 1,))


def _offsets(lengths: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    yield (ends := np.zeros(1, np.int64))
    for some in filter(len, lengths):
        yield (ends := ends[-1] + some.cumsum())
