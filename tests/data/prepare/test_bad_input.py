"""Each mistake is named with its place and its cure."""

import gzip

import polars as pl
import pytest
from support import build_tables, write_project

from seqtab.cli import main
from seqtab.errors import InputError
from seqtab.project.loading import load_project

EVENTS = "user_id,time,price,note\n" + "".join(f"{u},2024-01-0{u},1.5,x\n" for u in range(1, 7))
USERS = "user_id,tier\n1,a\n2,b\n3,a\n"
LABELS = "user_id,label,fold\n1,0,a\n2,1,a\n3,0,b\n4,1,b\n5,1,b\n"


def project_with(folder, **files):
    files = {"events": EVENTS, "users": USERS, "labels": LABELS} | files
    return write_project(
        folder,
        {f"{name}.csv": content for name, content in files.items()},
        events={"path": "events.csv", "features": {"price": "numeric", "note": "text"}},
        users={"path": "users.csv", "features": {"tier": "categorical"}},
        labels={"path": "labels.csv", "fold": "fold"},
        bots={"humans": {"label": "label"}},
    )


def message_of(project, *overrides):
    with pytest.raises(InputError) as raised:
        build_tables(project, *overrides)
    return str(raised.value)


def test_the_project_that_the_others_break_is_valid(tmp_path):
    tables, _ = build_tables(project_with(tmp_path))
    assert pl.read_parquet(tables.humans / "shard-00000.parquet")["id"].to_list() == ["2", "4", "5"]


@pytest.mark.parametrize(
    ("row", "parts"),
    [
        ("7,2024-01-01,cheap,x", ["'price'", "row 7 (line 8)", "'cheap'", "Write it as"]),
        ('7,2024-01-01,"1,5",x', ["'price'", "'1,5'"]),
        ("7,2024-01-01,1_0,x", ["'price'", "'1_0'"]),
        ("7,2024-01-01,inf,x", ["'price'", "finite", "`events.nulls` to [inf]"]),
        ("7,01/02/24,1,x", ["'time'", "row 7", "'01/02/24'", "ambiguous", "`events.dates`"]),
        ("7,2024-02-30,1,x", ["'time'", "'2024-02-30'"]),
        ("7,1704067200,1,x", ["'time'", "'1704067200'"]),
        ("7,,1,x", ["'time'", "nothing", "a row of totals"]),
        (",2024-01-01,1,x", ["'user_id'", "row 7", "Fill it in"]),
        ('7,2024-01-01,1,"a\nb"\n\n8,2024-01-01,?,x', ["row 8 (line 11)"]),
        ("7,2024-01-01,?,x\n8,2024-01-01,?,x", ["row 7", "2 rows"]),
        ("7,2024-01-01,1", ["line 8", "Give each row"]),
        ("7,2024-01-01,1,x,y", ["line 8", "Give each row"]),
        ('7,2024-01-01,1,"x\n8,2024-01-01,1,x', ["line 8"]),
    ],
)
def test_a_bad_event(tmp_path, row, parts):
    message = message_of(project_with(tmp_path, events=f"{EVENTS}{row}\n"))
    for part in ["events.csv", *parts]:
        assert part in message


@pytest.mark.parametrize(
    ("file", "content", "parts"),
    [
        ("events", "", ["empty"]),
        ("events", "user_id,time,price,note\n", ["no rows"]),
        ("events", EVENTS.replace("price", "prize"), ["'price'", "Did you mean 'prize'"]),
        ("events", EVENTS.replace("note", "price"), ["'price'", "twice"]),
        ("events", "\n".join(EVENTS.split("\n")[:3]), ["only 2 users"]),
        ("users", USERS + "2,c\n", ["'user_id'", "row 4", "duplicate user '2'", "row 2", "Keep"]),
        ("users", "user_id,tier\n1.0,a\n", ["'1.0'", "match as text"]),
        ("labels", LABELS.replace(",0,", ",1,"), ["'label'", "one class"]),
        ("labels", LABELS.replace("3,0,b", "3,0,a"), ["'label'", "fold 'b' has one class"]),
        ("labels", LABELS.replace("5,1", "5,2"), ["'label'", "row 5", "'2'", "0 or 1"]),
        ("labels", LABELS + "5,1,b\n", ["duplicate user '5'"]),
        ("labels", LABELS.replace("5,1", "5,0"), ["only 2 known humans"]),
    ],
)
def test_a_bad_table(tmp_path, file, content, parts):
    message = message_of(project_with(tmp_path, **{file: content}))
    for part in [f"{file}.csv", *parts]:
        assert part in message


@pytest.mark.parametrize(
    ("override", "parts"),
    [
        ("events.path=absent.csv", ["absent.csv", "no such file"]),
        ("events.path=project.yaml", ["not a kind of file"]),
        ("as_of=2020-01-01", ["events.csv", "'time'", "no events before `as_of`", "2024-01-06"]),
        ("as_of=03/04/2024", ["--set as_of", "2024-03-01"]),
        ("lookback=90", ["such as 90d"]),
        ("timezone=Mars", ["Europe/Berlin"]),
        ("train.step=3", ["unknown key `train.step`", "`steps`"]),
        ("train.steps=0", ["`train.steps`", "greater than or equal to 1"]),
        ("bots.fpr=5", ["`bots.fpr`", "less than 1"]),
        ("bots.humans.value=9", ["labels.csv", "no row holds 9"]),
        ("bots.humans.labl=x", ["unknown key `bots.humans.labl`"]),
        ("labels=null", ["add `labels"]),
        ("events.features.price=number", ["'number'", "'numeric'"]),
        ("models=[bert]", ["'bert'", "sequence-mlm"]),
        ("version=2", ["`version`"]),
        ("fpr", ["key.path=value"]),
    ],
)
def test_a_bad_setting(tmp_path, override, parts):
    message = message_of(project_with(tmp_path), override)
    for part in parts:
        assert part in message


def test_blank_lines_in_a_list_of_ids_are_no_users(tmp_path):
    project = project_with(tmp_path, humans="user_id\n1\n\n2\n  \n3\n\n")
    tables, _ = build_tables(project, "bots.humans=humans.csv")
    assert pl.read_parquet(tables.humans / "shard-00000.parquet")["id"].to_list() == ["1", "2", "3"]


def test_a_bad_value_is_found_in_the_right_one_of_several_files(tmp_path):
    project = project_with(tmp_path)
    rows = {"user_id": [1, 2], "time": ["2024-01-01", "soon"], "price": 1.0, "note": "x"}
    pl.DataFrame(rows).write_parquet(tmp_path / "events.parquet")
    assert "events.parquet, column 'time', row 2:" in message_of(project, "events.path=events.*")


@pytest.mark.parametrize(
    ("name", "content", "part"),
    [
        (
            "e.csv",
            f"{EVENTS}7,2024-01-01,1,é\n".encode() + b"8,2024-01-01,1,\xe9",
            "line 9: this is not utf-8",
        ),
        (
            "e.csv",
            f"{EVENTS}7,2024-01-01,1,\ufffd\n".encode() + b"8,2024-01-01,1,\xe9\n",
            "line 9: this is not utf-8",
        ),
        ("e.csv", b"\x00\x00\x01\x00", "not text"),
        ("e.csv.gz", gzip.compress(EVENTS.encode(), mtime=0)[:-9], "cannot be read"),
        ("e.xlsx", b"PK cut short", "cannot be read"),
        ("e.jsonl", b'{"user_id": 1}\n{"user_id": ', "line 2: this is not valid JSON"),
        ("e.parquet", b"PAR1 cut short", "cannot be read"),
    ],
)
def test_an_unreadable_file(tmp_path, name, content, part):
    (tmp_path / name).write_bytes(content)
    message = message_of(project_with(tmp_path), f"events.path={name}")
    assert name in message and part in message


@pytest.mark.parametrize(
    ("content", "part"),
    [
        ("flow: ads\nevents: {path: e.csv}\nlables: {}", "line 3: unknown key `lables`"),
        ("flow: ads\nevents: {path: e.csv}\nflow: ads", "line 3: the key 'flow' comes twice"),
        ("flow: ads\nevents: {path: e.csv\n", "line 3"),
        ("flow: ads\nevents:\n  path: e.csv\n\tuser: u", "line 4: found character '\\t'"),
        ("flow: ads", "`events` is missing"),
        ("", "expected keys"),
    ],
)
def test_a_bad_project_file(tmp_path, content, part):
    (tmp_path / "p.yaml").write_text(content)
    message = message_of(tmp_path / "p.yaml")
    assert "p.yaml" in message and part in message


def test_yaml_does_not_guess_at_column_names(tmp_path):
    features = "{no: numeric, 007: text, 2024: numeric, null: text}"
    (tmp_path / "p.yaml").write_text(
        f"flow: ads\nevents: {{path: e, time: on, features: {features}}}"
    )
    events = load_project(tmp_path / "p.yaml").events
    assert (events.time, list(events.features)) == ("on", ["no", "007", "2024", "null"])


@pytest.mark.parametrize(
    "arguments",
    [["--set=events.user=who"], ["--stage=bots", "--set=bots=null"], ["--out=events.csv"]],
)
def test_what_headers_show_is_refused_before_anything_starts(
    tmp_path, arguments, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(["run", str(project_with(tmp_path)), *arguments]) == 2
    assert capsys.readouterr().err.startswith("seqtab: ")
    assert not (tmp_path / ".seqtab").exists()


def test_a_row_of_sums_is_pointed_out_and_a_quoted_number_has_its_cure(tmp_path):
    events = "user_id,time\n" + "".join(f"{user},2024-01-01\n" for user in "abcd")
    files = {"e.csv": events, "u.csv": "user_id,spend\na,1\nb,2\nTotal,3\n"}
    users = {"path": "u.csv", "features": {"spend": "numeric"}}
    project = write_project(tmp_path, files, events={"path": "e.csv"}, users=users)
    assert (
        "'Total' of `users` is read as a user"
        in (build_tables(project)[1] / "profile.json").read_text()
    )
    with pytest.raises(InputError, match="without quotes"):
        build_tables(project, "train.steps='20'")
