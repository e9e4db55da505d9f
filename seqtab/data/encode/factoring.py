"""Factorises a shard's columns: finds the distinct values, and each row's index among them.

This is all the work on rows that needs no vocabulary, so fitting and coding share it.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from seqtab.data.encode.arrays import signed_log
from seqtab.data.ragged import Ints, offsets_of, spans
from seqtab.data.tables import aliases
from seqtab.schemas.features import GAP, Features

MOST_WORDS = 64  # of one text; the rest are not read
_WORTH_THREADS, _THREADS = 100_000, 2  # each thread holds copies of a column


class Factor(NamedTuple):
    values: pa.Array  # distinct, in the order in which they come up
    which: np.ndarray  # [rows] the index of each among them; one past the last if missing


class Words(NamedTuple):
    words: Factor  # of all distinct texts, one after the other
    counts: Ints  # [texts]
    characters: np.ndarray  # [texts]


class FactoredSymbols(NamedTuple):
    factor: Factor
    seen: np.ndarray  # [rows] how often the user had this value before
    back: np.ndarray  # [rows] how many rows ago it last had it; 0 if never
    first: np.ndarray  # [rows] the row in which it first had it
    words: Words | None


class Factored(NamedTuple):
    users: np.ndarray  # [rows] numbered from 0
    times: Ints | None  # [rows], for events
    symbols: dict[str, FactoredSymbols]  # by feature
    logs: dict[str, np.ndarray]  # the signed logarithms of numbers; NaN where missing
    dates: dict[str, np.ndarray]  # microseconds; NaN where missing
    vectors: dict[str, pl.Series]


def factored(rows: pl.DataFrame, features: Features) -> Factored:
    """Factorise rows that are sorted by user. Their columns are `id` and the features' aliases."""
    users = rows["id"].rle_id().to_numpy()
    columns = {name: rows[alias] for name, alias in zip(features, aliases(features), strict=True)}
    names = [name for name, kind in features.items() if kind in ("categorical", "text")]

    def symbols(name: str) -> FactoredSymbols:
        factor = _factor(columns[name])
        words = _words(factor.values) if features[name] == "text" else None
        return FactoredSymbols(factor, *_repeats(users, factor.which), words)

    if len(rows) > _WORTH_THREADS:
        with ThreadPoolExecutor(_THREADS) as pool:
            found = list(pool.map(symbols, names))
    else:
        found = list(map(symbols, names))

    def of_kind(kind: str) -> dict[str, pl.Series]:
        return {name: column for name, column in columns.items() if features[name] == kind}

    return Factored(
        users,
        rows["time"].to_numpy() if GAP in features else None,
        dict(zip(names, found, strict=True)),
        {name: signed_log(column.to_numpy()) for name, column in of_kind("numeric").items()},
        {
            name: column.to_numpy().astype(np.float64)
            for name, column in of_kind("datetime").items()
        },
        of_kind("vector"),
    )


def counts_of(shard: Factored, name: str) -> pa.Table:
    """Count the `rows` and `users` of each `value`, which in a text is a word."""
    factor, seen, *_, texts = shard.symbols[name]
    size, firsts = len(factor.values), seen == 0
    rows = np.bincount(factor.which, minlength=size)[:size]
    if not texts:
        users = np.bincount(factor.which[firsts], minlength=size)[:size]
        return pa.table({"value": factor.values, "rows": rows, "users": users})
    firsts &= factor.which < size
    values, which = texts.words
    own, lengths = factor.which[firsts], texts.counts[factor.which[firsts]]
    pairs = shard.users[firsts].astype(np.int64).repeat(lengths) << 32
    pairs |= which[spans(offsets_of(texts.counts)[own], lengths)]
    pairs.sort()
    users = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] & 0xFFFFFFFF, minlength=len(values))
    rows = np.bincount(which, rows.repeat(texts.counts), len(values)).astype(np.int64)
    return pa.table({"value": values, "rows": rows, "users": users})


def first_uses(shard: Factored, name: str) -> pa.Table:
    """List the `time` at which each user first had each `value`."""
    assert shard.times is not None
    (values, which), seen, *_ = shard.symbols[name]
    firsts = (seen == 0) & (which < len(values))
    return pa.table({"value": values.take(which[firsts]), "time": shard.times[firsts]})


def _factor(values: pl.Series) -> Factor:
    coded = values.to_arrow().dictionary_encode()
    which = coded.indices.fill_null(len(coded.dictionary)) if coded.null_count else coded.indices
    return Factor(coded.dictionary, which.to_numpy())


def _words(texts: pa.Array) -> Words:
    text = pl.col("text")
    words = text.str.to_lowercase().str.extract_all(r"\w+").list.head(MOST_WORDS)
    found = pl.Series("text", texts).to_frame().select(words, characters=text.str.len_chars())
    counts = found["text"].list.len().to_numpy().astype(np.int64)
    return Words(
        _factor(found["text"].explode().drop_nulls()), counts, found["characters"].to_numpy()
    )


def _repeats(users: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `seen`, `back` and `first` of `FactoredSymbols`."""
    pairs = users.astype(np.int64) << 32 | values
    order = np.argsort(pairs, kind="stable")
    ordered, places = pairs[order], np.arange(len(order), dtype=np.int32)
    again = np.zeros(len(order), bool)
    again[1:] = ordered[1:] == ordered[:-1]
    seen, back, first = np.zeros((3, len(order)), np.int32)
    run_starts = np.maximum.accumulate(places * ~again)
    seen[order], first[order] = places - run_starts, order[run_starts]
    back[order[1:]] = (order[1:] - order[:-1]) * again[1:]
    return seen, back, first
