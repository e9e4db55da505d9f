"""Several event tables, lookups and ids of several columns, from the files to a saved model."""

import shutil
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score
from support import build_arrays, pipeline_of, write_project

import seqtab
from seqtab.ads.features.aggregates import aggregate
from seqtab.ads.features.histories import HistoryWindow
from seqtab.cli import main
from seqtab.data.encode.arrays import Arrays
from seqtab.data.scans import scan
from seqtab.project.loading import load_project
from seqtab.project.preflight import check_run
from seqtab.schemas.tables import Profile, TableInfo

AS_OF = datetime(2024, 5, 1)
QUICK = "train.steps=2", "train.batch=16"
pytestmark = pytest.mark.filterwarnings("ignore::seqtab.InputWarning")

FILES = {
    "orders.csv": "customer,day,sku,price\nann,2024-03-01,1,5\nann,2024-03-03,2,7\n"
    "bob,2024-03-02,9,1\ncat,2024-03-02,,2\n",
    "visits.csv": "visitor;ts;sku;page\nann;02.03.2024 10:00;1;home\nann;02.03.2024 12:00;;cart\n"
    "dan;23.03.2024 09:00;2;home\n",
    "products.csv": "id,category,price,brand\n1,tea,4.5,x\n2,cups,6.5,y\n3,pots,9,y\n",
    "brands.csv": "brand,country\nx,KE\ny,CL\n",
}
PRODUCTS = {
    "path": "products.csv",
    "key": "id",
    "column": "sku",
    "features": {"category": "categorical", "price": "numeric", "brand": "categorical"},
}


def small(folder, files=None, **more):
    brands = {"path": "brands.csv", "key": "brand", "features": {"country": "categorical"}}
    orders = {"path": "orders.csv", "user": "customer", "time": "day"}
    orders |= {"features": {"sku": "categorical", "price": "numeric"}}
    visits = {"path": "visits.csv", "user": "visitor", "time": "ts"}
    visits |= {"features": {"sku": "categorical", "page": "categorical"}}
    tables = {"events": orders | {"lookups": [PRODUCTS, brands]}, "more_events": {"visits": visits}}
    return write_project(folder, FILES | (files or {}), **tables, as_of="2024-04-01", **more)


def log_of(pipeline):
    folder = pipeline.ingest()["events"].folder
    rows = scan(folder).collect()
    rows.columns = ["id", "time", *TableInfo.read(folder / "table.json").features]
    return rows


def warnings_of(pipeline):
    return "\n".join(Profile.read(pipeline.validate().folder / "profile.json").warnings)


def test_tables_and_lookups_merge_into_one_history_for_each_user(tmp_path):
    pipeline = pipeline_of(small(tmp_path))
    ann = log_of(pipeline).filter(id="ann").drop("id", "time").to_dict(as_series=False)
    assert ann == {
        "event table": ["events", "visits", "visits", "events"],
        "sku": ["1", None, None, "2"],
        "price": [5, None, None, 7],
        "category": ["tea", None, None, "cups"],
        "products.price": [4.5, None, None, 6.5],
        "brand": ["x", None, None, "y"],
        "country": ["KE", None, None, "CL"],
        "visits.sku": [None, "1", None, None],
        "visits.page": [None, "home", "cart", None],
        "sku in any table": ["1", "1", None, "2"],
    }
    assert "has no row for 1 of the events' keys, such as '9'" in warnings_of(pipeline)
    assert "missing in 1 of 3 rows" in warnings_of(pipeline)


def test_aggregates_are_made_for_each_table_and_overall(tmp_path):
    arrays = Arrays.open(build_arrays(small(tmp_path)))
    names, values = aggregate(HistoryWindow.final(arrays, np.arange(4)), [1, 10, 100])
    found = dict(zip(names, values.T.tolist(), strict=True))
    assert found["events"] == [4, 1, 1, 1]
    assert found["events in the table events"] == [2, 1, 1, 0]
    assert found["events in the table visits"] == [2, 0, 0, 1]
    assert found["active days in the table visits"] == [1, 0, 0, 1]
    assert found["mean gap in seconds in the table visits"][0] == 7200
    assert found["typical gap in seconds in the table events"][0] == pytest.approx(172_800, 1e-4)
    silence = found["seconds since the last event in the table events"]
    assert silence[0] == 29 * 86_400 and np.isnan(silence[3])


@pytest.mark.parametrize(
    ("files", "overrides", "message"),
    [
        (
            {"products.csv": FILES["products.csv"] + "2,mugs,1,y\n"},
            [],
            r"products.csv, column 'id', row 4 \(line 5\): repeated key '2', also in row 2",
        ),
        ({"brands.csv": "brand,country\nX,KE\n"}, [], "brands.csv.*no event has any of its keys"),
        ({"visits.csv": "visitor;ts;sku;page\n"}, [], "visits.csv: there are no rows"),
        ({"visits.csv": "visitor;ts;sku;page\nann;soon;1;a\n"}, [], "visits.csv, column 'ts'"),
        ({}, ["more_events.visits.path=gone.csv"], "gone.csv: no such file"),
        ({}, ["more_events.visits.time=when"], "more_events.visits.time"),
        ({}, ["more_events.visits.user=[a, b]"], "as many columns as `events.user`"),
        ({}, ["more_events.users={path: visits.csv}"], "Rename the table 'users'"),
        ({}, ["questions.q={ask: any, within: 7d, table: calls}"], "name one of events, visits"),
        ({}, ["questions.q={ask: any, within: 7d, where: page = 'a'}"], "condition on customer"),
        ({}, ["questions.q={ask: sum, of: price, within: 7d, table: visits}"], "visits.features"),
    ],
)
def test_mistakes_in_further_tables_are_named(tmp_path, files, overrides, message):
    project = small(tmp_path, files)
    with pytest.raises(seqtab.InputError, match=message):
        check_run(load_project(project, overrides), project, "report", [])
        pipeline_of(project, *overrides).validate()


def test_tables_about_other_users_or_a_shorter_period_are_warned_of(tmp_path):
    def table(prefix, days):
        return "user_id,time\n" + "".join(f"{prefix}{d},2024-03-{d:02}\n" for d in range(1, days))

    files = {"a.csv": table("u", 31), "b.csv": table("U-", 31), "c.csv": table("u", 13)}
    more = {"b": {"path": "b.csv"}, "c": {"path": "c.csv"}}
    project = write_project(tmp_path, files, events={"path": "a.csv"}, more_events=more)
    warnings = warnings_of(pipeline_of(project))
    assert "'events' and 'b' share almost no users: 0 of their 30 and 30" in warnings
    assert warnings.count("share almost no users") == 1
    assert "'c' ends at 2024-03-12" in warnings and "'b' ends" not in warnings


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Users who visit the help page go on to open tickets. Their orders say nothing of it."""
    folder, rng = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)

    def events(users, user, time, **columns):
        times = [AS_OF + timedelta(hours=int(h)) for h in rng.integers(-2400, 400, len(users))]
        return pl.DataFrame({user: users, time: times, **columns})

    buyers, visitors = rng.integers(0, 200, 1500), rng.integers(0, 220, 3000)
    complainers = rng.integers(0, 50, 500) * 4
    pages = np.where((visitors % 4 == 0) & (rng.random(3000) < 0.7), "help", "home")
    tables = {
        "orders": events(buyers, "customer", "day", sku=rng.integers(1, 4, 1500)),
        "visits": events(visitors, "visitor", "ts", page=pages),
        "tickets": events(complainers, "customer", "day", minutes=rng.integers(1, 30, 500)),
    }
    for name, table in tables.items():
        table.write_parquet(folder / f"{name}.parquet")
    visits = {"user": "visitor", "time": "ts", "features": {"page": "categorical"}}
    project = write_project(
        folder,
        {"products.csv": FILES["products.csv"]},
        events={"path": "orders.parquet", "user": "customer", "time": "day", "lookups": [PRODUCTS]},
        more_events={
            "visits": {"path": "visits.parquet", **visits},
            "tickets": {"path": "tickets.parquet", "features": {"minutes": "numeric"}},
        },
        as_of=f"{AS_OF:%F}",
        questions={
            "minutes": {
                **{"ask": "sum", "of": "minutes", "table": "tickets", "within": "14d"},
                **{"where": "minutes > 2", "among": {"table": "events"}},
            }
        },
    )
    pipeline = pipeline_of(project, *QUICK)
    pipeline.add_predictions()
    model = shutil.copytree(pipeline.bundle("seqtab").folder / "model", folder / "model")
    (folder / "products.csv").unlink()  # the model folder has its own copy
    return SimpleNamespace(pipeline=pipeline, folder=folder, model=seqtab.load(model), **tables)


def further(shop, **changes):
    return {"visits": shop.visits, "tickets": shop.tickets} | changes


def test_a_question_asks_about_one_table_among_the_users_of_another(shop):
    table = pl.read_parquet(shop.pipeline.predict("seqtab").folder / "predictions.parquet")
    asked = table.drop_nulls("predicted_minutes")
    assert set(asked["customer"]) == set(shop.orders.filter(pl.col("day") < AS_OF)["customer"])
    assert len(asked) < len(table)
    assert roc_auc_score(asked["customer"] % 4 == 0, asked["predicted_minutes"]) > 0.95
    reasons = " ".join(asked["reasons_minutes"].list.join(" "))
    assert "in the table tickets" in reasons and "events have no " not in reasons
    assert_frame_equal(shop.model.score(shop.orders, as_of=AS_OF, more=further(shop)), table)


def test_embed_takes_the_same_tables_and_gives_the_same_embeddings(shop, tmp_path, capsys):
    out = tmp_path / "out.parquet"
    command = ["embed", shop.folder / "model", shop.folder / "orders.parquet", "-o", out]
    command += ["--as-of", f"{AS_OF:%F}", f"--more=visits={shop.folder}/visits.parquet"]
    assert main(list(map(str, command))) == 2
    assert "--more tickets=FILE" in capsys.readouterr().err
    assert main([*map(str, command), f"--more=tickets={shop.folder}/tickets.parquet"]) == 0
    trained = shop.pipeline.export("seqtab").folder / "embeddings.parquet"
    assert out.read_bytes() == trained.read_bytes()
    with pytest.raises(seqtab.InputError, match=r"no further table 'calls'.*tickets, products"):
        shop.model.embed(shop.orders, as_of=AS_OF, more=further(shop, calls=shop.visits))


def test_drift_covers_a_further_table_and_a_changed_lookup(shop):
    products = pl.DataFrame({"id": [1, 2, 3], "category": "new", "price": 6.0, "brand": "y"})
    more = further(shop, products=products, visits=shop.visits.drop("page"))
    found = shop.model.drift(shop.orders, as_of=AS_OF, more=more).drop_nulls("warning")
    assert {("category", "unseen"), ("visits.page", "absent")} <= set(found[:, 1:3].rows())


def test_a_cut_table_is_warned_of_as_such_and_not_as_missing_values(shop):
    more = further(shop, tickets=shop.tickets[::4])
    found = shop.model.drift(shop.orders, as_of=AS_OF, more=more).drop_nulls("warning")
    assert found["table", "measure"].rows() == [("tickets", "history")]
    assert "`tickets` has 0.04" in found["warning"][0]
    more = further(shop, visits=shop.visits.with_columns(pl.col("page").replace("help", None)))
    found = shop.model.drift(shop.orders, as_of=AS_OF, more=more).drop_nulls("warning")
    assert found["column", "measure", "training"].rows() == [("visits.page", "missing", 0)]


def test_the_estimator_pretrains_on_several_tables(shop):
    products = pl.DataFrame({"sku": [1, 2, 3], "category": ["tea", "cups", "tea"]})
    more = {"visits": shop.visits, "products": products}
    embedder = seqtab.UserEmbedder(shop.orders, as_of=AS_OF, more=more, steps=2).fit()
    columns = embedder.model_.drift(shop.orders, more=more, as_of=AS_OF)["column"]
    assert {"visits.page", "category"} <= set(columns)
    assert len(embedder.transform([205, 3])) == 2  # the first has only visits


def test_a_user_may_have_no_rows_in_some_tables(shop):
    everyone = shop.model.embed(shop.orders, as_of=AS_OF, more=further(shop))
    more = {"visits": shop.visits.filter(visitor=205), "tickets": shop.tickets.clear()}
    with pytest.warns(seqtab.InputWarning, match="`more_events.tickets` has no rows"):
        alone = shop.model.embed(shop.orders.clear(), as_of=AS_OF, more=more)
    assert_frame_equal(alone, everyone.filter(customer=205), abs_tol=1e-5)


def test_several_columns_identify_a_user_and_come_back_in_their_types(tmp_path):
    users = [(1, "a|b"), (1, "a\\"), (1, "a\\/b"), (1, None), (2, "a|b"), (12, "")]
    rows = [(*user, datetime(2024, 3, day), "x") for user in users for day in (1, 2, 4)]
    events = pl.DataFrame(rows, ["shop", "agent", "time", "page"], orient="row")
    events.write_parquet(tmp_path / "events.parquet")
    project = write_project(
        tmp_path,
        {"users.csv": "shop,agent,age\n1,a|b,30\n3,c,40\n"},
        events={"path": "events.parquet", "user": ["shop", "agent"]},
        users={"path": "users.csv", "features": {"age": "numeric"}},
        bots={"humans": {"where": "shop = '1' AND day(time) = 1"}},
    )
    pipeline = pipeline_of(project, *QUICK)
    table = pl.read_parquet(pipeline.export("seqtab").folder / "embeddings.parquet")
    assert table.columns == ["shop+agent", "shop", "agent", "embedding"]
    assert set(table["shop", "agent"].rows()) == {*users[:-1], (12, None), (3, "c")}
    model = seqtab.load(pipeline.bundle("seqtab").folder / "model")
    assert_frame_equal(model.embed(events, tmp_path / "users.csv"), table)
    flags = pl.read_parquet(pipeline.bots("seqtab").folder / "bots.parquet")
    assert_frame_equal(flags[:, :3], table[:, :3])
    at = pl.DataFrame({"shop": [2], "agent": "a|b", "as_of": datetime(2024, 3, 3)})
    assert model.embed(events, at=at)[:, :3].row(0) == ("2|a\\/b", 2, "a|b")
