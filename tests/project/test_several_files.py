"""`seqtab init` with several tables: what each is, and how they refer to each other."""

import shlex

import numpy as np
import pytest
from made_up import ROWS, USERS, WHEN, WHO, ids, later, pick, times, written

from seqtab.cli import main
from seqtab.errors import InputError
from seqtab.project.draft import draft
from seqtab.project.loading import load_project
from seqtab.project.settings_text import apply_override

GOODS, EVERYONE = pick(range(100, 380, 7)), np.arange(USERS)
ORDERS = {"customer_id": ids(), "ordered": WHEN, "product_id": GOODS}
PRODUCTS = {"id": range(100, 450, 7), "colour": ["red", "blue"] * 25, "brand_id": [*range(5)] * 10}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drafted(first, **more):
    tables = {name: {"path": written(f"{name}.csv", own)} for name, own in more.items()}
    return draft({"events": {"path": written("e.csv", first)}, "more_events": tables}).settings


def test_tables_find_their_places_although_their_names_differ(tmp_path, capsys):
    visits = {"browser_key": ids("b{}"), "vref": ids(of=WHO[::-1]), "ts": later(9), "sku": GOODS}
    tickets = {"id": range(40), "raised_for": ids()[:40], "opened": WHEN[:40], "team": [*"ab"] * 20}
    files = [
        written("orders.csv", ORDERS),
        written("brands.csv", {"brand_id": range(5), "tier": [*"abbab"]}),
        written("visits.csv", visits),
        written("products.csv", PRODUCTS | {"created_at": times("0%m/02/2020")[:1] * 50}),
        written("all.csv", tickets),
        written("customers.csv", {"ref": ids(of=EVERYONE), "created_at": WHEN[:USERS]}),
    ]
    assert main(["init", *files, "--set=events.lookups.0.features.colour=text"]) == 0
    assert "In `more_events.visits`, the user is 'vref'" in capsys.readouterr().out
    project = load_project(tmp_path / "project.yaml")
    assert {name: (t.user, t.time) for name, t in project.event_tables.items()} == {
        "events": ("customer_id", "ordered"),
        "visits": ("vref", "ts"),
        "all_2": ("raised_for", "opened"),
    }
    joins = {
        n: [(j.title, j.key, j.column) for j in t.lookups] for n, t in project.event_tables.items()
    }
    assert joins == {
        "events": [("products", "id", "product_id"), ("brands", "brand_id", None)],
        "visits": [("products", "id", "sku"), ("brands", "brand_id", None)],
        "all_2": [],
    }
    assert project.events.lookups[0].features == {"colour": "text", "brand_id": "categorical"}
    assert (project.users.user, project.users.features) == ("ref", {"created_at": "datetime"})


def test_the_id_that_all_tables_have_is_the_user():
    tickets = {"from": ids("{}@example.org"), "at": WHEN}
    found = drafted(ORDERS | {"email": tickets["from"]}, tickets=tickets)
    assert (found["events"]["user"], found["more_events"]["tickets"]["user"]) == ("email", "from")


def test_small_numbers_match_by_their_range_and_not_by_a_few_common_values():
    calls = {"nr": range(ROWS), "line": pick(range(6)), "wer": WHO[::-1], "at": WHEN}
    found = drafted({"who": WHO, "at": WHEN, "shelf": pick(range(300, 340))}, calls=calls)
    assert (found["events"]["user"], found["more_events"]["calls"]["user"]) == ("who", "wer")


def test_a_column_has_one_kind_in_all_tables():
    returns = {"customer_id": ids()[:40], "at": WHEN[:40], "bay": [*range(1, 5)] * 10}
    found = drafted(ORDERS | {"bay": pick(["01", "02", "13"])}, returns=returns)
    assert found["more_events"]["returns"]["features"] == {"bay": "categorical"}


@pytest.mark.parametrize("owner", ["OwnerUserId", "Scribe"])
def test_the_ids_that_number_two_tables_are_not_the_user(owner):
    posts = {"Id": range(ROWS), "PostTypeId": pick([1, 2]), "CreationDate": WHEN, owner: WHO}
    users = {"AccountId": 3 * EVERYONE, "Id": EVERYONE, "Reputation": EVERYONE**2}
    tables = {"events": written("posts.csv", posts), "users": written("u.csv", users)}
    found = draft({name: {"path": path} for name, path in tables.items()}).settings
    assert (found["events"]["user"], found["users"]["user"]) == (owner, "Id")


def test_the_users_table_is_keyed_by_a_column_that_does_not_repeat():
    sparse = 37 * EVERYONE
    users = {"pin": sparse[EVERYONE % 8], "referring_user": sparse[EVERYONE // 2], "who": sparse}
    events = written("e.csv", {"customer": 37 * WHO, "at": WHEN})
    found = draft({"events": {"path": events}, "users": {"path": written("u.csv", users)}})
    assert found.settings["users"]["user"] == "who"


def test_a_lookup_with_small_numbers_as_keys_is_joined_by_their_range():
    shops = {"outlet_no": range(1, 21), "town": [*"abcd"] * 5}
    found = drafted(ORDERS | {"branch": pick(range(1, 19)), "floor": pick(range(3))}, shops=shops)
    assert [(j["key"], j["column"]) for j in found["events"]["lookups"]] == [
        ("outlet_no", "branch")
    ]


def test_labels_at_several_moments_get_their_time():
    labels = {
        "customer_id": ids(),
        "date": WHEN,
        "gone": pick([0, 1]),
        "set": pick(["train", "test"]),
    }
    tables = {"events": written("e.csv", ORDERS), "labels": written("l.csv", labels)}
    found = draft({name: {"path": path} for name, path in tables.items()}).settings["labels"]
    assert (found["time"], found["columns"]) == ("date", {"gone": "binary"})


def test_tables_that_share_no_users_get_a_warning(capsys):
    visits = written("visits.csv", {"visitor": ids("v{}"), "at": WHEN})
    assert main(["init", written("orders.csv", ORDERS), visits]) == 0
    assert "Warning: The tables 'events' and 'visits' share almost no" in capsys.readouterr().out


def test_each_question_has_an_answer_that_can_be_pasted(tmp_path, capsys):
    gifts = {"giver": ids(), "taker": ids(of=WHO[::-1]), "at": WHEN}
    orders = ORDERS | {"was": GOODS[::-1], "now": GOODS}
    del orders["product_id"]
    wares = {"ware": [f"{i}" for i in range(100, 450, 7)], "colour": PRODUCTS["colour"]}
    for table, names in ((orders, ["was", "now"]), (wares, ["ware"])):
        table |= {name: ids("w{}", table[name]) for name in names}
    arguments = ["init", *map(written, ("o.csv", "my gifts.csv", "w.csv"), (orders, gifts, wares))]
    for asked in ("`more_events.w.column`", "`more_events.my gifts.user`"):
        assert main(arguments) == 2
        error = capsys.readouterr().err
        assert asked in error
        arguments += shlex.split(error.partition("For example, add")[2])
    assert main(arguments) == 0
    project = load_project(tmp_path / "project.yaml")
    assert (project.events.lookups[0].column, project.more_events["my gifts"].user) == (
        "was",
        "giver",
    )


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("notes", {"topic": [*"abab"], "size": range(4)}, "no column holds the times of events"),
        ("goods", {"product_id": range(100, 450, 7)}, "no column to add"),
    ],
)
def test_a_table_without_a_place_is_refused(name, table, message):
    with pytest.raises(InputError, match=f"{name}.csv: .*{message}"):
        drafted(ORDERS, **{name: table})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("day1.csv day2.csv", "a glob in quotes: 'day*.csv'"),
        ("day1.csv day1.csv", "given twice"),
        ("day1.csv goods.csv", "repeated key '100'"),
        ("day1.csv --set more_events.typo.user=a", "`more_events.typo` is not a table"),
    ],
)
def test_mistakes_in_the_arguments_are_named(arguments, message, capsys):
    written("day1.csv", ORDERS), written("day2.csv", ORDERS)
    written("goods.csv", {"product_id": [100, *range(100, 443, 7)], "colour": PRODUCTS["colour"]})
    assert main(["init", *arguments.split()]) == 2 and message in capsys.readouterr().err


def test_an_override_reaches_into_lists_and_names_with_dots():
    settings = {"events": {"lookups": [{"key": "a"}]}}
    for override in ("events.lookups.0.dates=dmy", "events.features.geo.city=text"):
        apply_override(override, settings)
    lookups = [{"key": "a", "dates": "dmy"}]
    assert settings == {"events": {"lookups": lookups, "features": {"geo.city": "text"}}}
    with pytest.raises(InputError, match="`lookups` is a list that has no entry '1'"):
        apply_override("events.lookups.1.dates=dmy", settings)


def test_events_without_a_user_are_not_taken_for_a_lookup_with_repeated_keys():
    refunds = {"order_id": [*range(1000, 1039), 1000], "refunded_at": WHEN[:40]}
    with pytest.raises(InputError, match=r"Set `more_events\.refunds\.user`"):
        drafted(ORDERS | {"order_id": range(1000, 1000 + ROWS)}, refunds=refunds)


def test_the_tables_of_an_application_with_plain_ids_find_their_places():
    orders = {"id": range(ROWS), "user_id": WHO, "product_id": GOODS, "created_at": WHEN}
    reviews = {"author_id": WHO[::-1], "product_id": GOODS, "created_at": later(9)}
    users = {"id": EVERYONE, "plan": [*"ab"] * (USERS // 2), "created_at": WHEN[:USERS]}
    settings = drafted(orders, users_2=users, products=PRODUCTS, reviews=reviews)
    assert settings["users"]["user"] == "id"
    for table in (settings["events"], settings["more_events"]["reviews"]):
        assert [lookup["column"] for lookup in table["lookups"]] == ["product_id"]
