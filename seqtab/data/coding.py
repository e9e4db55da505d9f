"""One piece of a table as arrays."""

from pathlib import Path

import numpy as np
import polars as pl

from seqtab.data.fitting import Fitted, signed_log, words_of
from seqtab.data.pieces import EventPiece, Piece
from seqtab.data.popularity import hashes_of
from seqtab.nn.npy import save_array
from seqtab.nn.ragged import Ints, owners_of
from seqtab.schemas.features import MISSING, RESERVED, UNKNOWN, Symbolic


def part_path(work: Path, piece: int, name: str) -> Path:
    return work / f"{piece}.{name}.npy"


def encode_shard(fitted: Fitted, work: Path, numbered: tuple[int, Piece]) -> None:
    """A text's code is the number of its bag within this piece."""
    number, piece = numbered
    rows, symbolic = piece.read(), fitted.layout.symbolic

    def save(name: str, array: np.ndarray) -> None:
        save_array(part_path(work, number, name), [array], array.shape)

    codes, seen, back = np.empty((3, len(rows), len(symbolic)), np.int32)
    popularity, users = np.empty(codes.shape, np.float16), rows["id"].rle_id().to_numpy()
    for i, (column, vocabulary) in enumerate(zip(symbolic, fitted.vocabularies, strict=True)):
        values = rows[fitted.aliases[column.name]]
        distinct = values.drop_nulls().unique().sort()
        which = _places(values, distinct) + 1  # 0 for a missing value
        if column.kind == "text":
            known = np.arange(len(distinct)) + RESERVED
            for part, array in _bags(distinct, column, vocabulary).items():
                save(f"{i}.{part}", array)
        else:
            known = _codes(distinct, column, vocabulary)
        codes[:, i] = np.append(MISSING, known)[which]
        popularity[:, i] = np.append(0, fitted.popularity[i].logs(distinct.to_list()))[which]
        seen[:, i], back[:, i] = _repeats(users, which)
    save("codes", codes)
    save("seen", seen)
    save("back", back)
    save("popularity", popularity)
    save("numbers", _numbers(rows, fitted))
    if isinstance(piece, EventPiece):
        save("times", rows["time"].to_numpy())
    else:
        save("lengths", piece.of_events(pl.len()).fill_null(0).to_numpy().astype(np.int64))


def _numbers(rows: pl.DataFrame, fitted: Fitted) -> np.ndarray:
    numeric = fitted.layout.numeric
    numbers = np.empty((len(rows), len(numeric)), np.float32)
    for i, scaler in enumerate(numeric):
        if not scaler.of_vector:
            logs = signed_log(pl.col(fitted.aliases[scaler.name]))
            numbers[:, i] = rows.select((logs - scaler.mean) / scaler.scale).to_series().to_numpy()
    if fitted.projections:
        parts = [p.apply(rows[fitted.aliases[n]], n) for n, p in fitted.projections.items()]
        numbers[:, [column.of_vector for column in numeric]] = np.hstack(parts)
    return numbers


def _places(values: pl.Series, among: pl.Series | list[str]) -> Ints:
    """-1 for a value that is missing, or not there."""
    places = values.cast(pl.Enum(among), strict=False).to_physical()
    return places.cast(pl.Int64).fill_null(-1).to_numpy()


def _codes(values: pl.Series, column: Symbolic, vocabulary: list[str]) -> np.ndarray:
    places = _places(values, vocabulary)
    codes = np.where(places < 0, UNKNOWN, places + RESERVED).astype(np.int32)
    if column.buckets:
        buckets = hashes_of(values.filter(places < 0)) % column.buckets
        codes[places < 0] = column.size - column.buckets + buckets
    return codes


def _repeats(users: np.ndarray, values: Ints) -> tuple[np.ndarray, np.ndarray]:
    """How often each row's user had its value before, and how many rows ago it last did."""
    pairs = users.astype(np.int64) << 32 | values
    order = np.argsort(pairs, kind="stable")
    again, places = np.diff(pairs[order], prepend=-1) == 0, np.arange(len(order))
    seen, back = np.empty((2, len(order)), np.int32)
    seen[order] = places - np.maximum.accumulate(places * ~again)
    back[order] = np.diff(order, prepend=0) * again
    return seen, back


def _bags(texts: pl.Series, column: Symbolic, vocabulary: list[str]) -> dict[str, np.ndarray]:
    words = texts.to_frame("text").select(words_of(pl.col("text"))).to_series()
    codes = _codes(words.explode().drop_nulls(), column, vocabulary)
    counts = words.list.len().to_numpy().astype(np.int64)
    # ln of a word's rank by users. Unknown words rank well behind the last.
    ranks = np.where(column.is_unknown(codes), 3 * len(vocabulary) + 1, codes - RESERVED + 1)
    rarity = np.bincount(owners_of(counts), np.log(ranks), len(counts)) / counts.clip(min=1)
    traits = np.stack([texts.str.len_chars().to_numpy(), rarity], 1, dtype=np.float32)
    return {"words": codes, "counts": counts, "traits": traits}
