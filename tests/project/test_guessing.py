"""The evidence by which `seqtab init` chooses the user, the time and the kinds, or asks."""

from datetime import timedelta

import numpy as np
import pytest
from made_up import ROWS, START, WHEN, WHO, guessed, ids, later, only, pick, times, unix, written

from seqtab.cli import main
from seqtab.errors import InputError
from seqtab.project.guessing.words import words_of
from seqtab.project.loading import load_project

OTHER = pick(range(25), 7)  # other people, who meet the users at random
ADDRESSES = ids("203.0.113.{}")
MODELS = pick([f"Phone {n}" for n in range(22)])
SIGNED_UP = [START - timedelta(days=3 + int(user)) for user in WHO]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("OwnerUserId", "owner user id"),
        ("fullvisitorid", "full visitor id"),
        ("CUSTOMERID", "customer id"),
        ("Kundennummer", "kunden nummer"),
        ("videoid", "video id"),
        ("amountpaid", "amountpaid"),
        ("grid", "grid"),
        ("discount", "discount"),
        ("Heure créée", "heure creee"),
    ],
)
def test_names_are_split_into_words(name, words):
    assert words_of(name) == words.split()


@pytest.mark.parametrize(
    ("columns", "user"),
    [
        ({"user_agent": MODELS, "user_type": OTHER, "cust_no": WHO}, "cust_no"),
        ({"referrer_user_id": OTHER, "user_id": WHO}, "user_id"),
        ({"customer_id": range(ROWS), "customer_unique_id": WHO}, "customer_unique_id"),
        ({"client": pick(["ios", "web", "tv", "car"]), "account": ids()}, "account"),
        ({"device": MODELS, "phone": MODELS, "addr": ADDRESSES}, "addr"),
        ({"device_id": only(0.2, ids()), "device_ip": ids("f{}")}, "device_ip"),
        ({"device_id": [u if u < 6 else 99 for u in WHO], "device_ip": ids("f{}")}, "device_ip"),
        ({"user_id": only(0.6, ids()), "anonymous_id": ids("a{}")}, "anonymous_id"),
        ({"CustomerID": only(0.7, ids()), "ip": ADDRESSES}, "CustomerID"),
        ({"card_id": 2 * WHO + pick([0, 1]), "account_id": WHO}, "account_id"),
        ({"product_id": OTHER, "stay_id": WHO}, "stay_id"),
        ({"cashier_user": OTHER, "loyalty_card_no": WHO}, "loyalty_card_no"),
        ({"from": ids("p{}@example.org"), "size": OTHER}, "from"),
    ],
)
def test_the_user_is_found(columns, user, tmp_path):
    assert guessed(tmp_path / "e.csv", columns | {"time": WHEN})["user"] == user


@pytest.mark.parametrize(
    ("columns", "candidates"),
    [
        ({"from_account": WHO, "to_account": OTHER}, ["from_account", "to_account"]),
        ({"user_id": OTHER, "customer_id": WHO}, ["user_id", "customer_id"]),
        ({"product_id": OTHER, "who": ids()}, ["who"]),
        ({"gadget_id": OTHER, "who": ids()}, ["gadget_id", "who"]),
        ({"device": MODELS, "app": OTHER}, ["device"]),
        ({"mbr_id": WHO, "employee_id": OTHER}, ["employee_id", "mbr_id"]),
        ({"user_id": only(0.95, ids()), "cookie": ids("c{}")}, ["user_id", "cookie"]),
        ({"user_id": only(0.3, ids()), "acme_id": ids("a{}")}, ["acme_id", "user_id"]),
        ({"Auftragskonto": OTHER, "Konto/IBAN": WHO}, ["Auftragskonto", "Konto/IBAN"]),
        ({"ip": [f"10.0.0.{n}" for n in OTHER], "forwarded": ADDRESSES}, ["ip", "forwarded"]),
    ],
)
def test_a_doubtful_user_is_asked_for(columns, candidates, tmp_path):
    with pytest.raises(InputError, match=r"Set `events\.user`") as error:
        guessed(tmp_path / "e.csv", columns | {"time": WHEN})
    assert all(f"'{name}' (" in str(error.value) for name in candidates)


@pytest.mark.parametrize(
    ("agents", "user"),
    [
        ([u % 7 + 7 * (u < 8 and i % 2) for i, u in enumerate(WHO)], ["ip", "user_agent"]),
        (WHO % 7, "ip"),  # each address has one
        (pick(range(7)), "ip"),  # they belong to no address
    ],
)
def test_the_agent_joins_the_address_if_it_tells_clients_apart(agents, user, tmp_path):
    columns = {"ip": ADDRESSES, "user_agent": ids("Moth/{}", agents), "time": WHEN}
    assert guessed(tmp_path / "e.csv", columns)["user"] == user


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"loaded_at": later(50), "day": times("%Y-%m-%d")}, "day"),
        ({"created_at": later(3), "event_ts": unix()}, "event_ts"),
        ({"beta": later(50), "alpha": times("%m/%d/%Y %I:%M %p")}, "alpha"),
        ({"order_date": times("%d.%m.%Y"), "stempel": WHEN}, "stempel"),
        ({"date": SIGNED_UP, "moment": WHEN}, "moment"),
        ({"closed_at": later(90), "received_at": WHEN}, "received_at"),
        ({"client_event_time": later(9, 1), "event_time": later(9)}, "event_time"),
        ({"session_start": WHEN, "event_time": later(1)}, "event_time"),
        ({"serial": [1_500_000_000 + i for i in range(ROWS)], "wann": unix()}, "wann"),
        ({"created": WHEN, "created_gmt": later(5)}, "created_gmt"),
        ({"time_spent": pick(range(900)), "day": pick(range(400))}, "day"),
    ],
)
def test_the_time_of_the_event_is_found(columns, time, tmp_path):
    assert guessed(tmp_path / "e.csv", columns | {"user_id": WHO})["time"] == time


@pytest.mark.parametrize(
    "columns",
    [
        {"timestamp": later(40), "tapped": WHEN},  # the plain name always comes second
        {"alpha": WHEN, "beta": WHEN[::-1]},
        {"_synced": WHEN},
        {"signup_date": SIGNED_UP},
    ],
)
def test_a_doubtful_time_is_asked_for(columns, tmp_path):
    with pytest.raises(InputError, match=r"Set `events\.time`") as error:
        guessed(tmp_path / "e.csv", columns | {"user_id": WHO})
    assert all(f"'{name}' (" in str(error.value) for name in columns)


def test_a_clock_may_be_a_number_but_no_duration(tmp_path):
    columns = {"user_id": WHO, "date": times("%Y-%m-%d"), "duration": times("0:%M:%H")}
    assert "clock" not in guessed(tmp_path / "e.csv", columns | {"time": pick(range(2400))})
    assert guessed(tmp_path / "e.csv", columns | {"time": times("%H%M")})["clock"] == "time"


def test_whole_numbers_are_codes_or_amounts_by_name_and_spread(tmp_path):
    rng = np.random.default_rng(0)
    codes = {
        "browser": pick(range(6)),
        "invoice_number": pick(range(4000, 12_000)),
        "thingamy": pick(rng.integers(10**6, size=30)),
    }
    amounts = {
        "product_count": pick(range(6)),
        "items": rng.poisson(4, ROWS),
        "tariff": pick([99, 250, 499, 1000, 1999]),
        "wobble": rng.lognormal(7, 2, ROWS).astype(int),
        "written_price": pick(["$1,200.50", "$3.00", "N/A"]),
    }
    found = guessed(tmp_path / "e.csv", codes | amounts | {"user_id": WHO, "time": WHEN})
    assert found["features"] == dict.fromkeys(codes, "categorical") | dict.fromkeys(
        amounts, "numeric"
    )


def test_one_word_among_thousands_of_numbers_is_warned_of(tmp_path, capsys):
    columns = {"user": [i % 9 for i in range(9000)], "time": START}
    columns |= {name: [f"{i}.5" for i in range(8999)] + [name] for name in ("oops", "NA")}
    out = tmp_path / "p.yaml"
    assert main(["init", written(tmp_path / "e.csv", columns), "-o", str(out)]) == 0
    assert load_project(out).events.features == {"NA": "numeric"}
    assert "Warning: 'oops' of `events` holds numbers, but" in capsys.readouterr().out
