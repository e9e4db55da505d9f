"""How many training users have each value. Unlike a vocabulary, this knows the rare ones too."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import save_file

MOST_VALUES = 1_000_000


def shared_values(table: pl.LazyFrame, alias: str) -> pl.DataFrame:
    """`value` and `users`, for the values that two or more users have."""
    counts = table.group_by(value=alias).agg(users=pl.col("id").n_unique()).drop_nulls()
    shared = counts.filter(pl.col("users") > 1).sort("users", "value", descending=[True, False])
    return shared.head(MOST_VALUES).collect(engine="streaming")


def popularity_of(values: pl.Series, shared: pl.DataFrame) -> np.ndarray:
    """ln of the users with each value; 0 for a value that is missing, or one user's own."""
    found = values.to_frame("value").join(shared, "value", "left", maintain_order="left")
    return np.log(found["users"].fill_null(1).to_numpy())


def save_shared(columns: Sequence[pl.DataFrame], file: Path) -> None:
    """By hash, since a value that two users share may well be private."""
    tensors = {}
    for index, shared in enumerate(columns):
        hashes = _hashes(shared["value"])
        order = hashes.argsort()
        tensors[f"hashes.{index}"] = hashes[order]
        tensors[f"users.{index}"] = shared["users"].to_numpy().astype(np.int32)[order]
    save_file(tensors, file)


def saved_shared(
    table: pl.LazyFrame, alias: str, tensors: Mapping[str, np.ndarray], index: int
) -> pl.DataFrame:
    """As `shared_values`, but with the counts that `save_shared` kept of the training users."""
    values = table.select(value=alias).drop_nulls().unique().collect(engine="streaming")
    known = pl.DataFrame(
        {name: tensors.get(f"{name}.{index}", []) for name in ("hashes", "users")},
        {"hashes": pl.Int64, "users": pl.Int32},
    )
    return values.with_columns(hashes=_hashes(values["value"])).join(known, "hashes").drop("hashes")


def _hashes(values: pl.Series) -> np.ndarray:
    digests = (hashlib.blake2b(value.encode(), digest_size=8).digest() for value in values)
    return np.frombuffer(b"".join(digests), "<i8")
