"""Puts users into fitted segments by their embeddings, in a run and for a saved model alike."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from seqtab.data.ids import ROW_GROUP
from seqtab.data.ragged import Ints


def assign(tensors: Mapping[str, np.ndarray], vectors: np.ndarray) -> Ints:
    """Return each embedding's segment, which is the one with the highest linear score."""
    weights, bias = tensors["weights"], tensors["bias"]  # [segments, width], [segments]
    groups = (vectors[start : start + ROW_GROUP] for start in range(0, len(vectors), ROW_GROUP))
    return np.concatenate([(group @ weights.T + bias).argmax(1) for group in groups])


def segment_columns(
    names: Sequence[str],
    tensors: Mapping[str, np.ndarray],
    vectors: np.ndarray,
    name_column: str = "segment_name",
) -> dict[str, pa.Array]:
    """Return the number and the name of each embedding's segment."""
    segments = pa.array(assign(tensors, vectors))
    return {"segment": segments, name_column: pa.array(names).take(segments)}
