"""The default model's inputs as a table with a row for each user, which the baselines read."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from seqtab.ads.features.aggregates import aggregate, attributes
from seqtab.ads.features.histories import Floats, HistoryWindow, in_chunks
from seqtab.ads.features.horizons import horizons_of
from seqtab.ads.features.value_counts import ValueCounts, counted_values
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints
from seqtab.schemas.features import MISSING

# Giving the trees all 32 events that the transformer reads lowered their AUC by up to 0.006.
LATEST_EVENTS = 3


class InputTables(NamedTuple):
    """The inputs of some rows, each table as [rows, columns]."""

    aggregates: Floats
    attributes: Floats
    latest: Floats  # the fields of the latest events
    value_counts: Floats


class ModelInputs(NamedTuple):
    statistics: Floats  # [users, columns] aggregates, attributes and the latest events; with NaN
    value_counts: sparse.csr_matrix  # [users, values] see `ValueCounts.features`

    def joined(self) -> sparse.csr_matrix:
        return sparse.hstack([sparse.csr_matrix(self.statistics), self.value_counts], "csr")


def model_inputs(folder: Path, rows: Ints, horizons: tuple[float, ...] = ()) -> ModelInputs:
    """Return the inputs of the users at `rows`. By default, `horizons` are those of the model."""
    arrays = Arrays.open(folder)
    horizons, statistics, counts = horizons or horizons_of(arrays), [], []
    for users in in_chunks(arrays, rows):
        *parts, value_counts = input_tables(HistoryWindow.final(arrays, users), horizons)
        statistics.append(np.hstack(parts))
        counts.append(sparse.csr_matrix(value_counts))
    return ModelInputs(np.concatenate(statistics), sparse.vstack(counts, "csr"))


def input_tables(past: HistoryWindow, horizons: Sequence[float]) -> InputTables:
    layout = past.arrays.layout.events
    counts = ValueCounts(layout, counted_values(layout), patterns=True).features(past, horizons)
    return InputTables(
        aggregate(past, horizons).values, attributes(past).values, _latest(past), counts
    )


def _latest(past: HistoryWindow) -> Floats:
    """Return the age and fields of the latest events. A category becomes its popularity rank."""
    latest, table = past.latest(LATEST_EVENTS), past.arrays.events
    codes = table.codes[latest.events]
    # A text's code only numbers its bag of words, which the value counts cover.
    categories = np.delete(np.where(codes == MISSING, np.nan, codes), list(table.bags), 1)
    fields = np.hstack([latest.ages[:, None], categories, latest.numbers])
    columns = np.full((len(past.users), LATEST_EVENTS, fields.shape[1]), np.nan, np.float32)
    columns[latest.owners, latest.from_end] = fields
    return columns.reshape(len(past.users), LATEST_EVENTS * fields.shape[1])
