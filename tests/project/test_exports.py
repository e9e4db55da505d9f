"""`seqtab init` on files laid out as real systems export them. All hold the same events."""

import gzip
import json
import shlex
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
from deltalake import write_deltalake
from made_up import ROWS, START, USERS, WHEN, WHO, ids, later, only, pick, times, unix, written
from support import pipeline_of

from seqtab.cli import main
from seqtab.data.tables import shards_of
from seqtab.project.loading import load_project

C, N = "categorical", "numeric"
ACTS, SUMS = pick(["look", "pay", "ask"]), pick([1.25, 30.5, 7.75, 120.0], 1)
ITEMS, CODES = pick(range(1, 45), 2), pick([200, 301, 404], 3)
SIZES = pick(range(50, 90_000), 4)
ADDRESSES = ids("198.51.100.{}")


def lines(file, top, layout, *columns, bottom=""):
    body = "".join(layout.format(*row) + "\n" for row in zip(*columns, strict=True))
    content = (top + body + bottom).encode()
    Path(file).write_bytes(gzip.compress(content) if file.endswith(".gz") else content)
    return file


def upload_time():
    columns = {"ingested": later(90), "device_id": ids("d{}", 2 * WHO + pick([0, 1]))}
    columns |= {"received_at": later(2), "occurred_at": WHEN, "user_id": ids(), "act": ACTS}
    return written("e.csv", columns), "user_id", "occurred_at", {"act": C, "ingested": None}


def footer():
    note = '\n"Past results are no promise."\n"Printed on 2 August"\n'
    rows = times(), ids("A{}"), SUMS
    file = lines("e.csv", "\nBooked,Account,Amount\n", "{},{},{}", *rows, bottom=note)
    return file, "Account", "Booked", {"Amount": N}


def title_that_names_a_column():
    top = "Kunde;alle\n\nDatum;Kunde;Betrag\n"
    sums = [f"{amount:.2f}".replace(".", ",") for amount in SUMS]
    file = lines("e.csv", top, "{};{};{}", times("%d.%m.%Y %H:%M"), ids(), sums)
    return f"{file} --set events.user=Kunde", "Kunde", "Datum", {"Betrag": N}


def aligned_spaces():
    rows = ids("{:05}"), times("%Y%m%d%H%M%S"), ITEMS
    file = lines("e.txt", " member  date no_of_books\n", " {} {} {:3}", *rows)
    return file, "member", "date", {"no_of_books": N}


def w3c_log():
    top = "#Version: 1.0\n#Fields: date time s-ip c-ip sc-status sc-bytes time-taken\n"
    rows = times(), pick(["10.0.0.1", "10.0.0.2"]), ADDRESSES, CODES, SIZES, ITEMS
    file = lines("web.gz", top, "{} {} {} {} {} {}", *rows)
    return file, "c-ip", "date", {"sc-status": C, "sc-bytes": N, "time-taken": N}


def delta_table():
    frame = pl.DataFrame({"member": ids(), "at": WHEN, "sum": SUMS}).to_arrow()
    for _ in range(2):
        write_deltalake("lake", frame, mode="overwrite")
    return "lake", "member", "at", {"sum": N}


def id_only_after_login():
    rows = zip(only(0.3, ids()), ids("7{}.16"), unix(10**6), times("%Y%m%d"), ACTS, strict=True)
    records = (
        {"event_date": day, "user_id": user, "user_pseudo_id": pseudo, "event_timestamp": str(at)}
        | {"user_first_touch_timestamp": str(unix(10**6)[0]), "app": {"screen": act}}
        for user, pseudo, at, day, act in rows
    )
    file = lines("e.json", "", "{}", list(map(json.dumps, records)))
    return file, "user_pseudo_id", "event_timestamp", {"app.screen": C}


def hive_partitions():
    frame = pl.DataFrame({"member": ids(), "at": WHEN, "sum": SUMS, "act": ACTS})
    for (act,), part in frame.group_by("act"):
        Path(f"lake/act={act}").mkdir(parents=True)
        part.drop("act").write_parquet(f"lake/act={act}/0.parquet")
    return "lake", "member", "at", {"act": C, "sum": N}


def colons_without_header():
    file = lines("e.dat", "", "{}::{}::{}::{}", WHO, ITEMS, pick(range(1, 6)), unix())
    arguments = f"{file} --set events.user=column1"
    return arguments, "column1", "column4", {"column2": C, "column3": N}


def combined_log():
    layout = '{} - - [{} +0000] "GET /{} HTTP/2" {} {} "-" "Moth/3 (a; b)"'
    file = lines("e.log", "", layout, ADDRESSES, times("%d/%b/%Y:%H:%M:%S"), ACTS, CODES, SIZES)
    return file, "ip", "time", {"path": C, "status": C, "bytes": N}


def packed_minutes():
    columns = {"player": WHO, "ts": times("%Y%m%d%H%M"), "act": ACTS}
    return written("e.csv", columns), "player", "ts", {"act": C}


def types_in_the_header():
    columns = {"user_id:token": WHO, "tune:token": ITEMS, "plays:float": CODES}
    file = written("e.inter", columns | {"timestamp:float": unix()}, separator="\t")
    return file, "user_id:token", "timestamp:float", {"tune:token": C, "plays:float": N}


def names_that_end_in_id():
    columns = {"ts": unix(1000), "shopperid": WHO, "gizmoid": ITEMS, "paid": SIZES}
    return written("e.csv", columns), "shopperid", "ts", {"gizmoid": C, "paid": N}


def day_and_clock():
    spelled = [f"{(time - datetime(1970, 1, 1)).days} {time:%H:%M:%S}" for time in WHEN]
    file = written("e.csv", {"client_id": WHO, "op_time": spelled, "mcc": CODES})
    return f"{file} --set events.epoch=days", "client_id", "op_time", {"mcc": C}


def two_units():
    mixed = [count * unit for count, unit in zip(unix(), pick([1, 1000]), strict=True)]
    return written("e.csv", {"uid": WHO, "time": mixed, "act": ACTS}), "uid", "time", {"act": C}


def space_before_the_offset():
    spelling = "%Y-%m-%d %H:%M:%S +0000"
    columns = {"Email": ids("b{}@example.org"), "Paid at": times(spelling, later(5))}
    file = written("e.csv", columns | {"Created at": times(spelling), "Total": SUMS})
    return file, "Email", "Created at", {"Paid at": "datetime", "Total": N}


def phone_model():
    columns = {"device": pick([1, 2, 77, 900], p=[0.8, 0.1, 0.05, 0.05]), "ip": 7919 * WHO}
    columns |= {"app": ITEMS, "os": pick([3, 8, 19], 5), "click_time": WHEN}
    return written("e.csv", columns), "ip", "click_time", {"device": C, "app": C, "os": C}


@pytest.mark.parametrize(
    "export",
    [
        *(upload_time, footer, title_that_names_a_column, aligned_spaces, w3c_log, delta_table),
        *(id_only_after_login, hive_partitions, colons_without_header, combined_log),
        *(packed_minutes, types_in_the_header, names_that_end_in_id, day_and_clock, two_units),
        *(space_before_the_offset, phone_model),
    ],
)
def test_an_export_gives_the_right_roles_kinds_and_events(export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments, user, time, kinds = export()
    assert main(["init", *arguments.split()]) == 0
    events = load_project(project := tmp_path / "project.yaml").events
    assert (events.user, events.time) == (user, time)
    assert {name: events.features.get(name) for name in kinds} == kinds
    read = pl.read_parquet(shards_of(pipeline_of(project).ingest()["events"].folder))
    assert read["id"].n_unique() == USERS
    assert pl.from_epoch(read["time"], "us").sort().to_list() == WHEN


def test_a_file_without_a_header_is_asked_about(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["init", colons_without_header()[0].split()[0]]) == 2
    error = capsys.readouterr().err
    assert "has no header" in error and "'::'" in error
    assert error.endswith("add --set events.user=column1\n")


def test_parts_of_a_time_are_no_time_and_the_offered_answer_works(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    columns = {"user_id": WHO, "visit no": [int(sum(WHO[:i] == WHO[i])) for i in range(ROWS)]}
    columns |= {"hour_of_day": pick(range(24)), "day_of_week": pick(range(7))}
    file = written("e.csv", columns | {"days_since_last_time": pick(range(30))})
    for arguments in ([], ["--set=events.epoch=days"]):
        assert main(["init", file, *arguments]) == 2
        assert "no column holds times" in (error := capsys.readouterr().err)
    assert main(["init", file, *shlex.split(error.partition("For example, add")[2])]) == 0
    assert load_project(tmp_path / "project.yaml").events.time == "visit no"


def test_codes_with_underscores_are_no_text_but_titles_are(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = [f"{a}{b}_{c}{d}" for a in "bdfgh" for b in "aeiou" for c in "klmnp" for d in "aeiou"]
    columns = {"title": 2 * parts, "stay": [f"web_visit_{i // 2}" for i in range(2 * len(parts))]}
    columns |= {"user": [i % 9 for i in range(2 * len(parts))], "time": START}
    assert main(["init", written("e.csv", columns)]) == 0
    assert load_project(tmp_path / "project.yaml").events.features == {"title": "text", "stay": C}
