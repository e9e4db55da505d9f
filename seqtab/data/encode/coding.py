"""One factored piece of a table as arrays, by what was fitted on the whole."""

import numpy as np
import polars as pl

from seqtab.data.encode.factoring import Factored, Words
from seqtab.data.encode.fitting import Fitted
from seqtab.data.encode.popularity import hashes_of
from seqtab.data.ragged import Ints, owners_of
from seqtab.schemas.features import MISSING, RESERVED, UNKNOWN, Symbolic


def coded(piece: Factored, fitted: Fitted) -> dict[str, np.ndarray]:
    """By the arrays' names. A text's code is the number of its bag within this piece."""
    symbolic, arrays = fitted.layout.symbolic, dict[str, np.ndarray]()
    codes, seen, back = np.empty((3, len(piece.users), len(symbolic)), np.int32)
    popularity = np.empty(codes.shape, np.float16)
    for i, (column, places) in enumerate(zip(symbolic, fitted.places, strict=True)):
        (distinct, which), seen[:, i], back[:, i], words = piece.symbols[column.name]
        values, counted = distinct.to_pylist(), fitted.popularity[i]
        hashes = hashes_of(values) if len(counted.hashes) or column.buckets else None
        if words:
            known = np.arange(len(values)) + RESERVED
            arrays |= {f"{i}.{part}": x for part, x in _bags(words, column, places).items()}
        else:
            known = _codes(values, column, places, hashes)
        codes[:, i] = np.append(known, MISSING).astype(np.int32)[which]
        logs = np.zeros(len(values)) if hashes is None else counted.logs(hashes)
        popularity[:, i] = np.append(logs, 0).astype(np.float16)[which]
    arrays.update(codes=codes, seen=seen, back=back, popularity=popularity)
    return arrays | {"numbers": _numbers(piece, fitted)}


def reserved_bags() -> dict[str, np.ndarray]:
    """What comes before the first piece's bags: one for each reserved code."""
    return {
        "words": np.arange(RESERVED, dtype=np.int32),
        "counts": np.ones(RESERVED, np.int64),
        "traits": np.zeros((RESERVED, 2), np.float32),
    }


def _numbers(piece: Factored, fitted: Fitted) -> np.ndarray:
    numeric, parts = fitted.layout.numeric, []
    numbers = np.empty((len(piece.users), len(numeric)), np.float32)
    for i, scaler in enumerate(numeric):
        if not scaler.of_vector:
            numbers[:, i] = (piece.logs[scaler.name] - scaler.mean) / scaler.scale
    for name, projection in fitted.projections.items():
        if name in piece.vectors:
            parts.append(projection.apply(piece.vectors[name], name))
        else:
            texts, which = piece.symbols[name].factor
            parts.append(projection.apply(pl.Series(texts).extend_constant(None, 1), name)[which])
    if parts:
        numbers[:, [column.of_vector for column in numeric]] = np.hstack(parts)
    return numbers


def _codes(
    values: list[str], column: Symbolic, places: dict[str, int], hashes: Ints | None = None
) -> np.ndarray:
    codes = np.array([places.get(value, UNKNOWN) for value in values], np.int32)
    if column.buckets:
        buckets = (hashes_of(values) if hashes is None else hashes) % column.buckets
        codes[codes == UNKNOWN] = column.size - column.buckets + buckets[codes == UNKNOWN]
    return codes


def _bags(texts: Words, column: Symbolic, places: dict[str, int]) -> dict[str, np.ndarray]:
    (words, which), counts, characters = texts
    codes = _codes(words.to_pylist(), column, places)[which]
    # ln of a word's rank by users. Unknown words rank well behind the last.
    ranks = np.where(column.is_unknown(codes), 3 * len(places) + 1, codes - RESERVED + 1)
    rarity = np.bincount(owners_of(counts), np.log(ranks), len(counts)) / counts.clip(min=1)
    return {
        "words": codes,
        "counts": counts,
        "traits": np.stack([characters, rarity], 1, dtype=np.float32),
    }
