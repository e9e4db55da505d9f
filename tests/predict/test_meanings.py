"""Every column of a feature table has a topic, and every fact a value and a sentence."""

import numpy as np
import pytest
from support import STORED, build_arrays

from seqtab.ads.features.aggregates import aggregate
from seqtab.ads.features.histories import HistoryWindow
from seqtab.ads.features.horizons import horizons_of
from seqtab.data.encode.arrays import Arrays
from seqtab.evaluate.baselines.inputs import input_tables
from seqtab.predict.reasons.meanings import fact_values, meanings_of
from seqtab.predict.reasons.phrases import Observed
from seqtab.schemas.features import Vocabularies


@pytest.mark.parametrize("overrides", [(), ("as_of=null",)])
def test_the_meanings_line_up_with_the_table_for_every_kind_of_column(tmp_path, overrides):
    for file in (*STORED.glob("*.csv"), STORED / "ads.yaml"):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    arrays = Arrays.open(folder := build_arrays(tmp_path / "ads.yaml", *overrides))
    past, horizons = HistoryWindow.final(arrays, np.arange(arrays.users)), horizons_of(arrays)
    tables, aggregates = input_tables(past, horizons), aggregate(past, horizons)
    meanings = meanings_of(past, horizons, Vocabularies.read(folder / "vocabularies.json"))
    table, values = np.hstack(tables), fact_values(past, horizons, aggregates, tables.attributes)
    assert len(meanings.topics) == table.shape[1]
    assert set(meanings.keys) - {None} <= meanings.facts.keys() <= values.keys()
    for column, key in enumerate(meanings.keys):
        if isinstance(key, tuple) and key[0] in ("value", "attribute"):
            assert (np.nan_to_num(values[key]) != 0).tolist() == (
                np.nan_to_num(table[:, column]) != 0
            ).tolist()
    for key, fact in meanings.facts.items():
        for row in np.flatnonzero(~np.isnan(values[key]))[:2]:
            second = values[fact.second][row] if fact.second else np.nan
            assert "nan" not in fact.phrase(Observed(values[key][row], 0.5, second)).split()
