"""`seqtab api`, as a real process on loopback."""

import asyncio
import json
import os
import re
import signal
import socket
import warnings
from concurrent.futures import ThreadPoolExecutor

import httpx
import polars as pl
import psutil
import pytest
from support import BIN, STORED, wait_for

import seqtab
from seqtab.service import server
from seqtab.service.answering import MOST_USERS
from seqtab.tasks.launch.processes import child_process

DATA = STORED.with_name("format-2")
MODEL = DATA / "questions/model"
EVENT = {"user_id": 7, "time": "2024-03-05T14:17:43Z", "placement": "search", "price": 1.125}
EVENT |= {"query": "boots"}
pytestmark = pytest.mark.filterwarnings("ignore::seqtab.InputWarning")


@pytest.fixture(scope="module")
def model():
    return seqtab.load(MODEL)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    log = tmp_path_factory.mktemp("api") / "api.log"
    with child_process([BIN / "seqtab", "api", MODEL, "--port=0"], os.environ, log) as process:
        wait_for(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None, 240)
        (address,) = [each.laddr for each in psutil.Process(process.pid).net_connections()]
        assert address.ip == "127.0.0.1"
        url = f"http://127.0.0.1:{address.port}"
        assert url in log.read_text()
        with httpx.Client(base_url=url, trust_env=False, timeout=120) as opened:
            yield opened
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert "Traceback" not in log.read_text()


def tables(count):
    """Return the typed events and attributes of some users, and a request with the same rows."""
    users = pl.read_csv(DATA / "users.csv", try_parse_dates=True)[:count]
    events = pl.read_csv(DATA / "events.csv", try_parse_dates=True).join(users, "user_id", "semi")
    body = {"events": json.loads(events.write_json()), "users": json.loads(users.write_json())}
    return events, users, body


def rows_of(response):
    assert response.status_code == 200, response.text
    return response.json()["rows"]


@pytest.mark.parametrize("route", ["embed", "score"])
def test_it_answers_as_the_model_does_with_its_warnings(client, model, route):
    events, users, body = tables(5)
    with warnings.catch_warnings(record=True, action="always") as said:
        expected = getattr(model, route)(events.drop("query"), users, "2024-03-15")
    for row in body["events"]:
        del row["query"]
    answer = client.post(f"/{route}", json=body | {"as_of": "2024-03-15"}).json()
    assert answer == {"rows": expected.to_dicts(), "warnings": [str(w.message) for w in said]}
    assert "no column 'query'" in answer["warnings"][0]


@pytest.mark.parametrize(
    "spelled",
    [
        EVENT | {"time": "2024-03-05T15:17:43.000+01:00", "price": "1.125"},
        EVENT | {"time": 1709648263000, "unused": {"a": [1]}},
        EVENT | {"time": "Tue, 05 Mar 2024 14:17:43 GMT", "user_id": 7.0},
        {key.upper(): value for key, value in EVENT.items()},
    ],
)
def test_an_event_may_be_spelled_in_several_ways(client, spelled):
    plain = client.post("/embed", json={"events": [EVENT], "as_of": "2024-03-09"})
    other = client.post("/embed", json={"events": [spelled], "as_of": 1709942400})
    assert rows_of(other) == rows_of(plain)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"events": [EVENT, EVENT | {"time": "soon"}]}, "events, column 'time', row 2: .*Write t"),
        ({"events": [EVENT, EVENT | {"price": "a"}]}, "events, column 'price', row 2: .*Write it"),
        ({"events": [EVENT, EVENT | {"user_id": None}]}, "events, column 'user_id', row 2: .*Fill"),
        ({"events": [EVENT, EVENT | {"price": {"a": 1}}]}, "events, column 'price', row 2: .*Send"),
        ({"events": [{"user_id": 7}]}, "events, column 'time', row 1: this key is missing. Add"),
        ({"events": [EVENT, 3]}, "events, row 2: found '3'. Send an object"),
        ({"events": [EVENT], "users": [{"user_id": 7}] * 2}, "users, .*row 2: duplicate user"),
        ({"events": [EVENT | {"time": "2030-01-01"}]}, "events: .*Give `as_of`"),
        ({"events": [EVENT], "as_of": "soon"}, "the arguments: `as_of` is .*2024-03-01"),
        ({"events": [EVENT], "more": {"visits": []}}, "more: the model has no table 'visits'"),
        ({"events": [], "users": [{"user_id": 7, "joined": "a"}]}, "users, column 'joined', row 1"),
        ({"events": []}, "events: there are no rows"),
        ('{"events": [', "the body: this is not valid JSON"),
        # The library would read each of these places.
        ({"events": str(DATA / "events.csv")}, "events: .*Send the rows themselves"),
        ({"events": [EVENT], "users": {"path": str(DATA / "users.csv")}}, "users: .*Send the rows"),
        ({"events": [EVENT], "more": {"at": str(DATA / "users.csv")}}, "more.at: .*Send the rows"),
        ({"events": [EVENT], "at": str(DATA / "users.csv")}, "at: this key is unknown"),
    ],
)
def test_bad_input_is_named_with_its_cure(client, body, message):
    response = client.post("/score", content=body if isinstance(body, str) else json.dumps(body))
    assert response.status_code == 422
    assert re.match(message, response.json()["detail"]), response.text


def test_a_byte_order_mark_is_no_mistake(client):
    content = json.dumps({"events": [EVENT]}).encode("utf-8-sig")
    assert len(rows_of(client.post("/embed", content=content))) == 1


def test_a_large_request_is_refused_before_its_body_is_sent(client):
    head = f"POST /embed HTTP/1.1\r\nHost: localhost\r\nContent-Length: {server.LARGEST_BODY + 1}"
    with socket.create_connection((client.base_url.host, client.base_url.port), 60) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"
    of_unknown_length = (b" " * 100_000 for _ in range(server.LARGEST_BODY // 100_000 + 1))
    assert client.post("/embed", content=of_unknown_length).status_code == 413
    users = [{"user_id": i} for i in range(MOST_USERS + 1)]
    crowd = client.post("/embed", json={"events": [], "users": users})
    assert (crowd.status_code, f"limit is {MOST_USERS:,}" in crowd.text) == (413, True)


def test_eight_clients_get_the_answers_of_one(client):
    def score(count):
        return rows_of(
            client.post("/score", json=tables(count)[2] | {"as_of": f"2024-03-2{count}"})
        )

    alone = [score(count) for count in range(1, 5)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(score, [1, 2, 3, 4] * 3)) == alone * 3


def test_the_page_loads_only_from_the_service_and_its_example_works(client):
    assert client.get("/health").json() == {"status": "ok"}
    links = re.findall(r'(?:src|href)="([^"]*)"', client.get("/docs").text)
    assert len(links) == 3
    assert all(re.match(r"/\w", link) and client.get(link).is_success for link in links)
    described = client.get("/openapi.json").json()["paths"]["/score"]["post"]
    example = described["requestBody"]["content"]["application/json"]["example"]
    assert "predicted_spend" in rows_of(client.post("/score", json=example))[0]
    assert client.get("/health", headers={"Host": "other.example"}).status_code == 400


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_another_address_needs_a_token(host, monkeypatch):
    monkeypatch.setattr(server, "listen", lambda *_: pytest.fail("It went on to open the port."))
    monkeypatch.setenv(server.TOKEN, " ")
    with pytest.raises(seqtab.InputError, match="Set SEQTAB_API_TOKEN"):
        server.serve(MODEL, host, 0)


def test_with_a_token_only_its_bearer_is_answered(model):
    transport = httpx.ASGITransport(server.application(model, "127.0.0.1", "sesame"))

    def ask(method, route, header=""):
        client = httpx.AsyncClient(transport=transport, headers={"Authorization": header})
        url = f"http://127.0.0.1{route}"
        return asyncio.run(client.request(method, url, json={"events": [EVENT]}))

    for route in ("/embed", "/score"):
        for header, status in (("", 401), ("Bearer sesam", 401), ("Bearer sesame", 200)):
            assert ask("POST", route, header).status_code == status
    assert ask("GET", "/health").is_success
    assert "placement" not in ask("GET", "/openapi.json").raise_for_status().text
