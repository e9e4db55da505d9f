"""Tables in a real Postgres server, which these tests start on loopback."""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from pathlib import Path

import httpx
import polars as pl
import pytest
from adbc_driver_postgresql import dbapi
from postgres_server import INITDB, PASSWORD, SECRET, postgres_server
from support import QUICK, STORED, ingested, wait_for, write_project

import seqtab
from seqtab.bertis.read.sequences import read_sequences
from seqtab.cli import main
from seqtab.data.prepare.sources import sources_of
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.places import postgres as reading
from seqtab.data.read.places.copies import Copies
from seqtab.data.scans import scan
from seqtab.errors import InputError, ServerError
from seqtab.project.loading import load_project
from seqtab.schemas.project.locations import location_of
from seqtab.schemas.project.reading import Reading
from seqtab.tasks.cache.store import Store
from seqtab.tasks.stages.inputs import StoredCopies

pytestmark = pytest.mark.skipif(not INITDB, reason="needs Postgres: see docs/development.md")
TABLES = {
    "events": "user_id bigint, time timestamp, placement text, price numeric(8, 2), query text",
    "users": "user_id bigint, tier varchar(9), joined date, photo text",
    "labels": "user_id bigint, subscribed boolean, human smallint",
}


@pytest.fixture(scope="module")
def postgres():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        with postgres_server() as server:
            patch.setenv("PGPASSFILE", str(server.folder / "absent"))
            for name, columns in TABLES.items():
                copy = f"CREATE TABLE {name} ({columns}); COPY {name} FROM STDIN CSV HEADER"
                server.run(copy, (STORED / f"{name}.csv").read_text())
            server.run("""ALTER TABLE users ALTER photo TYPE real[]
                USING translate(photo, '[]', '{}')::real[]""")
            yield server


@pytest.fixture
def read(tmp_path):
    def read(url, names=(), copies=None, **keys):
        wanted = Wanted("events", names, Reading(**keys))
        (file,) = (copies or Copies(tmp_path)).find(location_of(url), wanted)
        return file if copies else pl.read_parquet(file)

    return read


def test_embeddings_are_those_from_parquet(postgres, tmp_path):
    for name in ("events", "users"):
        pl.read_csv(STORED / f"{name}.csv", try_parse_dates=True).write_parquet(tmp_path / name)
    model, url = seqtab.load(STORED / "seqtab/model"), postgres.url_with_password
    expected = model.embed(tmp_path / "events", tmp_path / "users")
    assert len(expected) > 20
    # Each table is found by its columns.
    assert model.embed(url, url).equals(expected)
    shuffled = {"path": url, "query": "SELECT * FROM events ORDER BY random(); "}
    assert model.embed(shuffled, f"{url}?table=public.users").equals(expected)
    out = tmp_path / "out.parquet"
    arguments = [url, "--users", url, "--set=events.table=events", "-o", str(out)]
    assert main(["embed", str(STORED / "seqtab/model"), *arguments]) == 0
    assert pl.read_parquet(out).equals(expected)


def test_init_takes_the_tables_that_are_named_like_its_sections(postgres, tmp_path):
    url, file = postgres.url_with_password, tmp_path / "p.yaml"
    assert main(["init", url, "--users", url, "--labels", url, "-o", str(file)]) == 0
    project = load_project(file)
    assert project.events.features["price"] == "numeric" and "subscribed" in project.labels.columns
    assert project.users.features == {
        "tier": "categorical",
        "joined": "datetime",
        "photo": "vector",
    }
    assert "PGPASSWORD" in file.read_text() and SECRET not in file.read_text()


def test_sequences_keep_every_digit(postgres, tmp_path):
    query = "SELECT 'a' AS id, ARRAY[1, 2, 3, 1e25 + 1] AS sequence"
    wanted = Wanted("sequences", [], Reading(query=query))
    files = Copies(tmp_path).find(location_of(postgres.url_with_password), wanted)
    assert read_sequences(files, query=query).terms == [[1, 2, 3, 10**25 + 1]]


def test_usual_types(postgres, read):
    postgres.run("CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN age AS int")
    moment, uuid = datetime(2024, 3, 1, 8, 0, 0, 123456), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    expected = {
        "'2024-03-01 10:00:00.123456+02'::timestamptz": moment.replace(tzinfo=UTC),
        "'2024-03-01 08:00:00.123456'::timestamp": moment,
        "'infinity'::timestamptz": None,
        "'2024-03-01'::date": date(2024, 3, 1),
        "'14:30'::time": "14:30:00",
        "'1 day 2 seconds'::interval": 86402.0,
        "1.250::numeric(9, 3)": 1.25,
        "12345678901234567890123::numeric(38, 9)": "12345678901234567890123",
        "9007199254740993": 9007199254740993,
        "12.5::money": 12.5,
        "7::age": 7,
        "true": True,
        f"'{uuid}'::uuid": uuid,
        "'glad'::mood": "glad",
        "'é'::char(3)": "é",
        "'10.0.0.1'::inet": "10.0.0.1",
        """'{"a": 1}'::jsonb""": '{"a": 1}',
        "ARRAY[1.5, 2]": "[1.5,2]",
        "ARRAY[9007199254740993]": [9007199254740993],
        "ARRAY['a', 'b']": "{a,b}",
        "int4range(1, 3)": "[1,3)",
        "NULL": None,
    }
    select = ", ".join(f'{value} AS "c {i}"' for i, value in enumerate(expected))
    (row,) = read(postgres.url_with_password, query=f"SELECT {select} -- one row").rows()
    assert dict(zip(expected, row, strict=True)) == expected


def test_more_events_and_lookups_are_read_and_a_bad_value_names_its_table(postgres, tmp_path):
    postgres.run("""CREATE SCHEMA shop; CREATE TABLE shop."Big Orders" AS SELECT 100000 AS buyer,
        '2024-03-09 12:00+00'::timestamptz AS at, 7::numeric AS sku, 'dear' AS total""")
    url = postgres.url_with_password
    lookup = {"path": url, "query": "SELECT 7 sku, 2.5 weight", "key": "sku"}
    orders = {"path": url, "table": "shop.Big Orders", "user": "buyer", "time": "at"}
    orders |= {"lookups": [lookup | {"features": {"weight": "numeric"}}]}
    events = {"path": url, "query": "SELECT * FROM events LIMIT 5"}
    project = write_project(tmp_path, {}, events=events, more_events={"orders": orders})

    def log(*overrides):
        sources = sources_of(load_project(project, overrides))
        return scan(ingested(sources, Path(tempfile.mkdtemp(dir=tmp_path))).events).collect()

    assert len(table := log()) == 6 and sum(2.5 in row for row in table.rows()) == 1
    with pytest.raises(InputError) as error:
        log("more_events.orders.features={total: numeric}")
    assert str(error.value).startswith(f"{postgres.url}?table=shop.Big Orders, column 'total'")


def test_a_table_that_is_unclear_or_absent_is_answered_with_the_tables(postgres, read):
    for keys in ({"names": ["user_id", "tier", "human"]}, {"table": "events; DROP TABLE users"}):
        with pytest.raises(InputError, match=r"Set `events.table` to one of 'events', 'labels'"):
            read(postgres.url_with_password, **keys)


def test_the_usual_variables_and_the_password_file_work(postgres, read, monkeypatch, tmp_path):
    def works(url):
        return read(url, query="SELECT current_user::text").item() == "analyst"

    assert works(postgres.url.replace("@", f":{PASSWORD}@"))  # as it is typed, without escapes
    assert works(f"jdbc:{postgres.url}?password={PASSWORD}&sslmode=disable")
    with pytest.raises(InputError, match=r"no password supplied.*PGPASSWORD"):
        works(postgres.url)
    with monkeypatch.context() as patch:
        variables = {"HOST": "127.0.0.1", "PORT": postgres.port, "USER": "analyst"}
        for name, value in (variables | {"PASSWORD": PASSWORD, "DATABASE": "postgres"}).items():
            patch.setenv(f"PG{name}", str(value))
        assert works("postgresql://") and works("postgres:///postgres")
    (passwords := tmp_path / "pgpass").write_text(f"127.0.0.1:{postgres.port}:*:analyst:{PASSWORD}")
    passwords.chmod(0o600)
    assert works(f"{postgres.url}?passfile={passwords}")
    monkeypatch.setenv("PGPASSFILE", str(passwords))
    assert works(postgres.url)


def test_a_wrong_password_is_bad_input_and_is_not_shown(postgres, capsys, tmp_path):
    url = postgres.url.replace("@", f":wrong{SECRET}@")
    project = write_project(tmp_path, {}, events={"path": url})
    for arguments in (["init", url, "-o", str(tmp_path / "new.yaml")], ["run", str(project)]):
        assert main(arguments) == 2
        message = capsys.readouterr().err
        assert f"{postgres.url}: the connection failed (password authentication failed" in message
        assert SECRET not in message


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM users RETURNING *",
        "WITH gone AS (DELETE FROM users RETURNING *) SELECT * FROM gone",
        "SELECT 1) AS a; COMMIT; DELETE FROM users; SELECT * FROM (SELECT 1",
        "SELECT forget()",
        "SELECT set_config('transaction_read_only', 'off', true), forget()",
    ],
)
def test_a_query_cannot_write(postgres, read, query):
    postgres.run("""CREATE OR REPLACE FUNCTION forget() RETURNS int LANGUAGE sql
        AS 'DELETE FROM users; SELECT 1'""")
    with pytest.raises(InputError, match=r"`events.query`: it must be one SELECT that only reads"):
        read(postgres.url_with_password, query=query)
    assert int(postgres.run("SELECT count(*) FROM users")) == len(pl.read_csv(STORED / "users.csv"))


def test_the_cache_follows_the_rows_that_are_read(postgres, read, tmp_path):
    def snapshot(after, copies=None):
        postgres.run(after)
        copies = copies or StoredCopies(Store(tmp_path))
        return read(postgres.url_with_password, ["a", "b"], copies, table="pairs")

    rows = "(VALUES (1, 'x', 0), (2, 'y', 0)) AS t (a, b, unread)"
    run = StoredCopies(Store(tmp_path))
    first = snapshot(f"CREATE TABLE pairs AS SELECT * FROM {rows}", run)
    assert snapshot("UPDATE pairs SET unread = 1 WHERE a = 1") == first  # which moves that row
    swapped = snapshot("UPDATE pairs SET a = 3 - a")
    doubled = snapshot("INSERT INTO pairs SELECT * FROM pairs")
    assert len({first, swapped, doubled}) == 3 and len(pl.read_parquet(doubled)) == 4
    assert snapshot("DELETE FROM pairs", run) == first  # one run sees one version


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_server_killed_in_mid_read_gives_all_rows_or_none(
    postgres, read, monkeypatch, tmp_path, comes_back
):
    monkeypatch.setattr(reading, "RETRY_SECONDS", [0.2] * (300 if comes_back else 1))
    # The read stalls at a lock after 30 MB, by when its first batch has been written.
    query = """SELECT n, repeat('x', 1000) AS filling,
        CASE WHEN n = 30000 THEN pg_advisory_xact_lock_shared(1)::text END AS stall
        FROM generate_series(1, 31000) AS n"""
    holder = dbapi.connect(postgres.url_with_password, autocommit=True)
    with holder, holder.cursor() as cursor, ThreadPoolExecutor() as pool:
        cursor.execute("DO 'BEGIN PERFORM pg_advisory_lock(1); END'")
        rows = pool.submit(read, postgres.url_with_password, query=query)
        try:
            wait_for(lambda: postgres.run("SELECT 1 FROM pg_locks WHERE NOT granted"), 30)
        finally:
            postgres.kill()
            if not comes_back:
                rows.exception()
            postgres.start()
    if comes_back:
        assert rows.result()["n"].to_list() == list(range(1, 31001))
    else:
        with pytest.raises(ServerError, match="cannot be read, in 2 attempts"):
            rows.result()
        assert not list(tmp_path.iterdir())


def test_the_password_is_in_no_output(postgres, server, tmp_path, capsys):
    url, project = postgres.url_with_password, tmp_path / "project.yaml"
    assert main(["init", f"{url}?table=events", "-o", str(project)]) == 0
    shown = [*capsys.readouterr(), project.read_text()]
    assert load_project(project).events.path == location_of(f"{postgres.url}?table=events")

    # It is given both in a project file and on the command line.
    (given := tmp_path / "given.yaml").write_text(shown[-1].replace(postgres.url, url))
    users = f"--set=users={{path: '{url}', table: users, features: {{tier: categorical}}}}"
    done = server.call("seqtab", "run", given, users, *QUICK, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stdout + done.stderr
    shown += [done.stdout, done.stderr]
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert set(record["inputs"]) == {f"{postgres.url}?table={name}" for name in ("events", "users")}

    # Prefect stores a deployment's parameters, so it must refuse these.
    deployment = next(each for each in server.query("deployments") if each["name"] == "embed")
    answer = httpx.post(
        f"{server.url}/deployments/{deployment['id']}/create_flow_run",
        json={"parameters": {"model": "m", "out": "o.csv", "events": url}},
        trust_env=False,
    )
    assert answer.status_code == 409

    given.unlink()
    homes = tmp_path, server.folder, Path(os.environ["PREFECT_HOME"]).parent
    files = {file: file.read_bytes() for h in homes for file in h.rglob("*") if file.is_file()}
    naming = {file.suffix for file, held in files.items() if f":{postgres.port}/".encode() in held}
    assert {".json", ".wandb"} <= naming and naming & {".db", ".db-wal"}  # the search sees them
    assert not [file for file, held in files.items() if SECRET.encode() in held]
    assert not [text for text in shown if SECRET in text]
