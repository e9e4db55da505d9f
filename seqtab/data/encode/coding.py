"""Turns one factorised shard into arrays, with the vocabularies and scalers of the whole table."""

import numpy as np
import polars as pl

from seqtab.data.encode.arrays import EncodedTable
from seqtab.data.encode.factoring import Factored, Words
from seqtab.data.encode.fitting import TableEncoder
from seqtab.data.encode.popularity import hashes_of
from seqtab.data.ragged import Ints, offsets_of, row_indices_of
from seqtab.schemas.features import MISSING, RESERVED, UNKNOWN, Symbolic


def coded(shard: Factored, encoder: TableEncoder) -> dict[str, np.ndarray]:
    """Return the arrays by name. A text's code is the number of its bag within this shard."""
    symbolic, arrays = encoder.layout.symbolic, dict[str, np.ndarray]()
    codes, seen, back, popular, ties = np.zeros((5, len(shard.users), len(symbolic)), np.int32)
    popular[:] = -1
    for i, (column, code_of) in enumerate(zip(symbolic, encoder.code_of, strict=True)):
        (distinct, which), seen[:, i], back[:, i], first, words = shard.symbols[column.name]
        values, popularity = distinct.to_pylist(), encoder.popularity[i]
        hashes = hashes_of(values) if len(popularity.hashes) or column.buckets else None
        if words:
            known = np.arange(len(values)) + RESERVED
            arrays |= {f"{i}.{part}": x for part, x in _bags(words, column, code_of).items()}
        else:
            known = _codes(values, column, code_of, hashes)
        codes[:, i] = np.append(known, MISSING).astype(np.int32)[which]
        if hashes is not None and shard.times is not None:
            popular[:, i] = np.append(popularity.find(hashes), -1)[which]
            firsts = seen[:, i] == 0
            ties[firsts, i] = popularity.users_at(popular[firsts, i], shard.times[firsts])
            ties[:, i] = ties[first, i]
    arrays.update(codes=codes, seen=seen, back=back, popular=popular, ties=ties)
    for i, number in enumerate(encoder.layout.numeric):
        if number.name in shard.dates and not number.of_vector:
            arrays[f"{i}.dates"] = shard.dates[number.name]
    return arrays | {"numbers": _numbers(shard, encoder)}


def encoded_table(shard: Factored, encoder: TableEncoder) -> EncodedTable:
    """Encode a table that is a single shard, in memory."""
    parts = coded(shard, encoder)
    for i, column in enumerate(encoder.layout.symbolic):
        if column.kind == "text":
            for name, reserved in reserved_bags().items():
                parts[f"{i}.{name}"] = np.concatenate([reserved, parts[f"{i}.{name}"]])
            parts[f"{i}.bags"] = offsets_of(parts[f"{i}.counts"])
    return EncodedTable.of(parts, encoder.layout, encoder.popularity)


def reserved_bags() -> dict[str, np.ndarray]:
    """Return the bags that come before the first shard's: one for each reserved code."""
    return {
        "words": np.arange(RESERVED, dtype=np.int32),
        "counts": np.ones(RESERVED, np.int64),
        "stats": np.zeros((RESERVED, 2), np.float32),
    }


def _numbers(shard: Factored, encoder: TableEncoder) -> np.ndarray:
    numeric, parts = encoder.layout.numeric, []
    numbers = np.full((len(shard.users), len(numeric)), np.nan, np.float32)
    for i, scaler in enumerate(numeric):
        if scaler.name in shard.logs and not scaler.of_vector:
            numbers[:, i] = (shard.logs[scaler.name] - scaler.mean) / scaler.scale
    for name, projection in encoder.projections.items():
        if name in shard.vectors:
            parts.append(projection.apply(shard.vectors[name], name))
        else:
            texts, which = shard.symbols[name].factor
            parts.append(projection.apply(pl.Series(texts).extend_constant(None, 1), name)[which])
    if parts:
        numbers[:, [column.of_vector for column in numeric]] = np.hstack(parts)
    return numbers


def _codes(
    values: list[str], column: Symbolic, code_of: dict[str, int], hashes: Ints | None = None
) -> np.ndarray:
    codes = np.array([code_of.get(value, UNKNOWN) for value in values], np.int32)
    if column.buckets:
        buckets = (hashes_of(values) if hashes is None else hashes) % column.buckets
        codes[codes == UNKNOWN] = column.size - column.buckets + buckets[codes == UNKNOWN]
    return codes


def _bags(texts: Words, column: Symbolic, code_of: dict[str, int]) -> dict[str, np.ndarray]:
    (words, which), counts, characters = texts
    codes = _codes(words.to_pylist(), column, code_of)[which]
    # ln of a word's rank by users. Unknown words rank well behind the last.
    ranks = np.where(column.is_unknown(codes), 3 * len(code_of) + 1, codes - RESERVED + 1)
    rarity = np.bincount(row_indices_of(counts), np.log(ranks), len(counts)) / counts.clip(min=1)
    return {
        "words": codes,
        "counts": counts,
        "stats": np.stack([characters, rarity], 1, dtype=np.float32),
    }
