"""Reads a table of embeddings in blocks, so that a search never holds all of them in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from seqtab.data.ragged import Ints
from seqtab.data.read.files import find_files
from seqtab.data.read.frames import as_arrow
from seqtab.errors import InputError, bad_input, excerpt
from seqtab.schemas.project.locations import location_of

_BLOCK, _READ_BUFFER = 8192, 2**20  # rows, and bytes
_CURE = "Give what `embed` returns, or the path of an embeddings.parquet"


class Survey(NamedTuple):
    """What one pass over the embeddings finds. Only those with finite numbers count."""

    usable: Ints  # their rows
    mean: np.ndarray  # [width]
    covariance: np.ndarray  # [width, width]
    asked: Ints  # the rows of those asked for, in their order
    vectors: np.ndarray  # [asked, width]
    warnings: list[str]

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal().clip(min=0))


@dataclass(frozen=True)
class EmbeddingTable:
    name: Path | str  # for errors
    keys: pl.DataFrame  # every column but `embedding`. The first is the id
    columns: Callable[[], Iterable[pa.Array]]  # reads the embeddings, a block at a time

    @classmethod
    def open(cls, embeddings: object) -> Self:
        """Open a frame, or the path of a Parquet file."""
        if not isinstance(embeddings, str | PathLike):
            table = as_arrow(embeddings, "embeddings")
            keys = table.select(_key_columns(table.schema, "embeddings"))
            blocks = table.select(["embedding"]).to_batches(_BLOCK)
            return cls("embeddings", pl.DataFrame(keys), lambda: (b[0] for b in blocks if len(b)))
        path = location_of(embeddings)
        files = find_files(path)

        def batches(embedding: bool) -> Iterator[pa.RecordBatch]:
            for file in files:
                try:
                    # With these options, even a file of one huge row group is read piecemeal.
                    with pq.ParquetFile(file, buffer_size=_READ_BUFFER, pre_buffer=False) as part:
                        keys = _key_columns(part.schema_arrow, file)
                        columns = ["embedding"] if embedding else keys
                        yield from part.iter_batches(_BLOCK, columns=columns)
                except (OSError, pa.ArrowException):
                    raise bad_input(file, "it cannot be read as Parquet", _CURE) from None

        parts = [pl.DataFrame(batch) for batch in batches(embedding=False)]
        if len({tuple(part.schema.items()) for part in parts}) > 1:
            raise bad_input(path, "its files have different columns", _CURE)
        return cls(
            path, pl.concat(parts or [pl.DataFrame()]), lambda: (b[0] for b in batches(True))
        )

    @property
    def ids(self) -> pl.Series:
        if self.keys.is_empty():
            raise bad_input(self.name, "it needs rows with an id and an `embedding`", _CURE)
        return self.keys.to_series(0)

    def blocks(self) -> Iterator[tuple[Ints, np.ndarray]]:
        """Yield rows and their vectors, leaving out those that are null or not finite."""
        done, width = 0, None
        for column in self.columns():
            rows = done + np.flatnonzero(column.is_valid())
            done += len(column)
            if not len(column := column.drop_null() if column.null_count else column):
                continue
            lengths = column.value_lengths().to_numpy()
            width = width or int(lengths[0])
            if len(odd := rows[(lengths != width) | (lengths == 0)]):
                problem = "the embeddings are empty, or differ in length"
                raise bad_input(self.name, problem, _CURE, row=f"row {odd[0] + 1}")
            values = column.flatten().to_numpy(zero_copy_only=False)
            vectors = values.astype(np.float32, copy=False).reshape(len(rows), width)
            if (finite := np.isfinite(vectors).all(1)).any():
                yield rows[finite], vectors[finite]

    def survey(self, users: Sequence[str], argument: Path | str) -> Survey:
        """Measure the embeddings, and fetch those of `users`. It warns of any that are left out."""
        row_of = rows_by_id(users, self.ids, argument)
        wanted = np.array(sorted(row_of.values()), np.int64)
        found: dict[int, np.ndarray] = {}
        usable, origin, sums, products = [], None, np.zeros(1), np.zeros((1, 1))
        for rows, vectors in self.blocks():
            # Sums around a point among the vectors keep their precision.
            origin = vectors.mean(0) if origin is None else origin
            centred = vectors - origin
            sums, products = sums + centred.sum(0, np.float64), products + centred.T @ centred
            usable.append(rows)
            some = np.isin(rows, wanted)
            found |= dict(zip(rows[some].tolist(), vectors[some], strict=True))
        if origin is None:
            raise bad_input(self.name, "no embedding consists of finite numbers", _CURE)
        kept = np.concatenate(usable)
        absent = [user for user in users if row_of.get(user) not in found]
        if len(absent) == len(users):
            raise no_embedding(absent, self.ids[int(kept[0])], argument)
        asked = [row for user in users if (row := row_of.get(user, -1)) in found]
        offset = sums / len(kept)
        return Survey(
            kept,
            (origin + offset).astype(np.float32),
            (products / len(kept) - np.outer(offset, offset)).astype(np.float32),
            np.array(asked),
            np.stack([found[row] for row in asked]),
            list(self._warnings(kept, absent, len(users))),
        )

    def _warnings(self, usable: Ints, absent: Sequence[str], given: int) -> Iterator[str]:
        if len(usable) < len(self.ids):
            rows = np.setdiff1d(np.arange(len(self.ids)), usable, assume_unique=True)
            yield (
                f"Of {len(self.ids):,} embeddings, {len(rows):,} had a missing or infinite number "
                f"and had to be left out, such as that of {excerpt(self.ids[int(rows[0])])}."
            )
        if self.keys.width == 1 and (twice := self.ids.filter(self.ids.is_duplicated())).len():
            yield f"The user {excerpt(twice[0])} has several embeddings, and may be found twice."
        if absent:
            yield (
                f"Of the {given:,} ids given, {len(absent):,} had no embedding and had to be left "
                f"out, such as {excerpt(absent[0])}. Ids match as text."
            )


def id_texts(users: object) -> list[str]:
    """Return one id, or several, as text."""
    several = isinstance(users, Iterable) and not isinstance(users, str)
    return [_text(user) for user in (users if several else [users])]  # type: ignore[attr-defined]


def _text(id_: object) -> str:
    """Write 17.0 as 17, since pandas turns whole numbers into floats if one is missing."""
    return str(int(id_) if isinstance(id_, float) and id_.is_integer() and id_ < 2**53 else id_)


def rows_by_id(users: Sequence[str], ids: pl.Series, argument: Path | str) -> dict[str, int]:
    """Return the position among `ids` of each of `users` that is there, comparing them as text."""
    if not (wanted := set(users)):
        raise bad_input(argument, "there are no ids", "Give at least one")
    return {text: row for row, id_ in enumerate(ids) if (text := _text(id_)) in wanted}


def no_embedding(absent: Sequence[str], example: object, argument: Path | str) -> InputError:
    problem = f"{excerpt(absent[0])} has no embedding"
    problem += f" (one of {len(absent):,} such ids)" * (len(absent) > 1)
    cure = (
        "Give ids from the first column of the embeddings. They match as text, and look like "
        f"{excerpt(example)}"
    )
    return bad_input(argument, problem, cure)


def check_count(k: object) -> None:
    if not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"`k` is {k!r}. Give a whole number of 1 or more.")


def _key_columns(schema: pa.Schema, name: Path | str) -> list[str]:
    keys = [column for column in schema.names if column != "embedding"]
    if not keys or len(schema) != len(keys) + 1:
        raise bad_input(name, "it needs rows with an id and an `embedding`", _CURE)
    kind = schema.field("embedding").type
    lists = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    if not (
        lists and (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type))
    ):
        raise bad_input(name, f"expected lists of numbers, found {kind}", _CURE, column="embedding")
    return keys
