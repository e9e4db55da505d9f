"""Gathers what the segments stage has written, with each segment's mean predictions."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqtab.data.outputs import count_rows, read_rows, row_groups
from seqtab.data.ragged import Ints
from seqtab.evaluate.geometry import mapped_rows
from seqtab.schemas.results.questions import PREDICTIONS
from seqtab.schemas.results.segments import ASSIGNMENTS, DESCRIPTIONS, Segment, Segmentation

_PREDICTED = "predicted_"


class SegmentRun(NamedTuple):
    segments: list[Segment]
    warnings: list[str]
    mapped: Ints  # the segment of each user on the map

    @classmethod
    def read(cls, folder: Path, predicted: Path | None) -> Self:
        """Read the folders of the segments stage and, if there is one, of the predict stage."""
        found, file = Segmentation.read(folder / DESCRIPTIONS), folder / ASSIGNMENTS
        means = _mean_predictions(file, predicted / PREDICTIONS) if predicted else {}
        segments = [
            each.model_copy(update={"predictions": {n: own.get(i) for n, own in means.items()}})
            for i, each in enumerate(found.segments)
        ]
        mapped = read_rows(file, "segment", mapped_rows(count_rows(file)))
        return cls(segments, found.warnings, mapped)


def _mean_predictions(assignments: Path, predictions: Path) -> dict[str, dict[int, float]]:
    """Average each numeric prediction by segment, over the users who have it."""
    segments, means = read_rows(assignments, "segment"), {}
    for field in list(pq.read_schema(predictions))[1:]:
        if field.name.startswith(_PREDICTED) and pa.types.is_floating(field.type):
            sums = np.zeros((2, segments.max() + 1))
            for start, values in row_groups(predictions, field.name):
                own = segments[start : start + len(values)]
                for row, weights in enumerate((np.nan_to_num(values), ~np.isnan(values))):
                    sums[row] += np.bincount(own, weights, sums.shape[1])
            means[field.name.removeprefix(_PREDICTED)] = {
                i: total / users for i, (total, users) in enumerate(sums.T.tolist()) if users
            }
    return means
