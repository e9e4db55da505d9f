"""An empty cell is no value: not a first or a last one, not a zero, and not a rare one."""

import numpy as np
import polars as pl
import pytest
from support import STORED, build_arrays, recipe_for, write_project

import seqtab
from seqtab.ads.features.aggregates import Aggregates, aggregate
from seqtab.ads.features.histories import HistoryWindow
from seqtab.ads.forecast.model import ForecastPretraining
from seqtab.bots.describe import Describer
from seqtab.bots.heuristics import HEURISTICS, behaviour
from seqtab.data.encode.arrays import Arrays
from seqtab.evaluate.features import feature_table
from seqtab.train.ranks import Ranks

SPARSE = """user_id,time,pulse,page,note
a,2024-01-01,,,
a,2024-01-02,70,home,hello
a,2024-01-03,0,,
a,2024-01-04,90,own,
a,2024-01-05,,,
b,2024-01-01,,,
b,2024-01-02,,,
c,2024-01-01,60,home,hello
d,2024-01-01,50,home,hello
"""


def arrays_of(folder, text, **features):
    events = {"path": "e.csv", "features": features}
    return build_arrays(write_project(folder, {"e.csv": text}, events=events))


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    kinds = {"pulse": "numeric", "page": "categorical", "note": "text"}
    return Arrays.open(arrays_of(tmp_path_factory.mktemp("sparse"), SPARSE, **kinds))


@pytest.mark.parametrize(
    ("name", "of_a", "of_b"),
    [
        ("first pulse", 70, np.nan),
        ("last pulse", 90, np.nan),
        ("observations of pulse", 3, 0),
        ("age of the first pulse in seconds", 3 * 86_400, np.nan),
        ("age of the last pulse in seconds", 86_400, np.nan),
        ("share of zeros in pulse", 1 / 3, np.nan),
        ("distinct values of page", 2, 0),
        ("share of the commonest page", 1 / 2, np.nan),
        ("entropy of page", np.log(2), np.nan),
        ("users sharing the first page", 3, np.nan),
        ("users sharing the last page", 1, np.nan),
        ("share of page that no other user has", 1 / 2, np.nan),
        ("share of page repeating the previous event's", 0, np.nan),
        ("share missing in page", 3 / 5, 1),
        ("length of note", 5, np.nan),
    ],
)
def test_a_sparse_column_is_described_by_the_values_that_it_has(sparse, name, of_a, of_b):
    names, values = aggregate(HistoryWindow.final(sparse, np.arange(4)), [60, 600, 6000])
    np.testing.assert_allclose(values[:2, names.index(name)], [of_a, of_b], rtol=2e-3)


@pytest.mark.parametrize("name", ["trend of pulse", "change in pulse"])
def test_a_column_rises_or_falls_whatever_is_empty_between(tmp_path, name):
    pulses = {"a": [60, "", 70, 80, ""], "b": ["", 80, 70, "", 60], "c": [70] * 5, "d": ["", 90]}
    rows = "".join(
        f"{user},2024-01-0{day},{pulse}\n"
        for user, own in pulses.items()
        for day, pulse in enumerate(own, 1)
    )
    data = Arrays.open(arrays_of(tmp_path, f"user_id,time,pulse\n{rows}", pulse="numeric"))
    names, values = aggregate(HistoryWindow.final(data, np.arange(4)), [60, 600, 86_400])
    assert np.sign(values[:, names.index(name)].round(4)).tolist() == [1, -1, 0, 0]


def test_the_default_model_is_given_those_aggregates(sparse):
    work = ForecastPretraining(sparse, recipe_for(sparse, size="tiny"), Ranks())
    names = aggregate(
        HistoryWindow.final(sparse, np.arange(4)), work.recipe.forecast.horizons
    ).names
    given = work.batcher.inputs(sparse.final_rows(np.arange(4))).aggregates
    assert given[0, names.index("last pulse")] == pytest.approx(90, rel=1e-3)


def test_a_cluster_of_empty_cells_is_not_called_unique(tmp_path):
    rows = "".join(
        f"{user:03},2024-01-0{day},{'' if user < 40 else ['css', 'png'][day % 2]}\n"
        for user in range(100)
        for day in (1, 2, 3)
    )
    folder = arrays_of(tmp_path, f"user_id,time,extension\n{rows}", extension="categorical")
    table, members = feature_table(folder, np.arange(100)), np.arange(100) < 40
    unique = table.values[:, table.names.index("share of extension that no other user has")]
    assert not (unique > 0).any()
    assert "no other user" not in Describer(table).traits(members)


def test_users_without_a_value_make_no_trait_of_those_who_have_an_ordinary_one():
    values = np.tile([[1.0], [2.0]], (50, 1))
    values[30:] = np.where(np.arange(70)[:, None] < 10, values[30:], np.nan)
    assert "price" not in Describer(Aggregates(["price"], values)).traits(np.arange(100) < 30)


def test_a_few_values_of_a_sparse_column_do_not_make_the_known_humans_look_biased():
    users = np.arange(100.0)
    table = Aggregates(
        ["events", "discount"], np.stack([users % 2, np.where(users % 10, np.nan, users)], 1)
    )
    assert not list(Describer(table).doubts(users < 50))


def test_neither_rare_values_nor_empty_cells_count_as_repetition(tmp_path):
    pages = {0: "xyz", 1: ["", "", ""], 2: "rrr"}
    rows = "".join(
        f"{user:03},2024-01-0{day + 1},{page}\n"
        for user in range(600)
        for day, page in enumerate(pages.get(user, "aba"))
    )
    data = Arrays.open(arrays_of(tmp_path, f"user_id,time,page\n{rows}", page="categorical"))
    assert behaviour(data, np.arange(3))[:, HEURISTICS.index("repetition")].tolist() == [0, 0, 1]


@pytest.mark.filterwarnings("ignore::seqtab.InputWarning")
def test_a_model_of_format_1_reads_empty_cells_as_it_always_did():
    """The stored files have no empty cells, so these figures were taken from that release."""
    row = pl.int_range(pl.len())
    every = {"placement": 3, "price": 2, "query": 5}
    holes = {name: pl.when(row % n != 0).then(name) for name, n in every.items()}
    events = pl.read_csv(STORED / "events.csv").with_columns(**holes)
    found = seqtab.load(STORED / "seqtab/model").embed(events, STORED / "users.csv")
    expected = [35.112, 53.9023, 16.0846, 34.5898, 34.273, 41.69, 34.7639, 49.3757]
    np.testing.assert_allclose(found["embedding"].to_numpy()[:8].sum(1), expected, atol=1e-3)
