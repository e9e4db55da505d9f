"""Input that can be read but may mislead: it is refused or warned of, by every command."""

import json
import shutil
import warnings
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from support import QUICK, STORED, build_arrays, build_tables, write_project

import seqtab
from seqtab.ads.features.activity import activity_of
from seqtab.ads.features.horizons import horizons_of
from seqtab.cli import main
from seqtab.data.encode.arrays import Arrays
from seqtab.data.scans import scan
from seqtab.errors import InputError

MODEL, USERS_FILE = STORED / "seqtab/model", STORED / "users.csv"
EVENTS = pl.read_csv(STORED / "events.csv", try_parse_dates=True, schema_overrides={"user_id": str})
USERS = pl.read_csv(USERS_FILE, try_parse_dates=True, schema_overrides={"user_id": str})
USERS = USERS.with_columns(pl.col("photo").str.json_decode(pl.List(pl.Float64)))
FEATURES = {"placement": "categorical", "price": "numeric"}


def project_for(folder, events=None, section=(), **settings):
    if events is not None:
        events.write_csv(folder / "e.csv")
    section = {"path": "e.csv", "features": FEATURES, **dict(section)}
    return write_project(folder, {}, events=section, **settings)


def warned(project, *overrides):
    profile = build_tables(project, *overrides)[1] / "profile.json"
    return " ".join(json.loads(profile.read_text())["warnings"])


def warned_by_embed(events, users=USERS, **options):
    with warnings.catch_warnings(record=True, action="always") as said:
        seqtab.load(MODEL).embed(events, users, **options)
    return " ".join(str(each.message) for each in said)


def with_dates(*dates):
    strays = EVENTS[: len(dates)].with_columns(time=pl.Series(map(datetime.fromisoformat, dates)))
    return pl.concat([EVENTS, strays])


def duplicated(folder, kind):
    """A folder of events, with a file or every row twice."""
    (folder / "days").mkdir()
    EVENTS[:580].write_csv(folder / "days/day4.csv")
    EVENTS[580:].write_csv(folder / "days/day5.csv")
    if kind == "files":
        shutil.copy(folder / "days/day5.csv", folder / "days/day5 (1).csv")
        return "duplicate files: 'day5 (1).csv' and 'day5.csv'"
    EVENTS.reverse().write_csv(folder / "days/again.csv")
    return "50% of the rows of `events` are duplicates"


@pytest.mark.parametrize("kind", ["files", "rows"])
@pytest.mark.parametrize("command", ["init days -o new.yaml", "check project.yaml", "embed"])
def test_duplicates_are_warned_of(tmp_path, monkeypatch, capsys, kind, command):
    monkeypatch.chdir(tmp_path)
    words = duplicated(tmp_path, kind)
    project_for(tmp_path, section={"path": "days"}, train={"size": "tiny"})
    more = [str(MODEL), "days", "-o", "out.parquet"] if command == "embed" else []
    assert main([*command.split(), *more]) == 0
    assert words in "".join(capsys.readouterr())


def test_a_run_warns_of_duplicates_by_the_names_that_they_have_now(tmp_path, server):
    of_files = duplicated(tmp_path, "files")
    EVENTS.reverse().write_csv(tmp_path / "days/again.csv")
    settings = {"wandb": {"mode": "disabled"}, "train": {"size": "tiny"}}
    project = project_for(tmp_path, section={"path": "days"}, **settings)
    output = " ".join(server.run(project, *QUICK).split())
    assert of_files in output and "rows of `events` are duplicates" in output
    (tmp_path / "days/day5 (1).csv").rename(tmp_path / "days/day5 copy.csv")
    server.run(project, *QUICK)
    assert "day5 copy.csv" in (tmp_path / "runs/project/report.html").read_text()


def test_duplicates_in_a_frame_and_of_one_day_are_found(tmp_path):
    assert "duplicates" not in warned_by_embed(EVENTS)
    assert "50% of the rows" in warned_by_embed(pl.concat([EVENTS, EVENTS]))
    assert "67% of the rows" in warned_by_embed(pl.concat([EVENTS] * 3))
    busiest = EVENTS["time"].dt.date().mode().min()
    day = EVENTS.filter(pl.col("time").dt.date() == busiest)
    assert f"They are dated {busiest}." in warned(project_for(tmp_path, pl.concat([EVENTS, day])))


@pytest.mark.parametrize("items", [1.5, 4, 20])
def test_the_equal_items_of_baskets_are_no_duplicates(tmp_path, items):
    rng = np.random.default_rng(0)
    baskets = np.arange(3000).repeat(rng.geometric(1 / items, 3000))
    events = pl.DataFrame(
        {
            "user_id": baskets % 100,
            "time": 1_700_000_000 + baskets // 100 * 86_400,
            "placement": rng.integers(3, size=len(baskets)),
            "price": 1,
        }
    )
    assert events.is_duplicated().mean() > 0.2
    assert "duplicates" not in warned(project_for(tmp_path, events))


def test_a_folder_that_is_passed_over_is_named_and_empty_parts_are_no_duplicates(tmp_path):
    (tmp_path / "days/_old").mkdir(parents=True)
    (tmp_path / "days/_SUCCESS").touch()
    EVENTS.write_csv(tmp_path / "days/a.csv")
    (tmp_path / "days/march").mkdir()
    EVENTS[:9].write_csv(tmp_path / "days/march/b.csv")
    for name in ("part-1.csv", "part-2.csv"):
        EVENTS[:0].write_csv(tmp_path / "days" / name)
    said = warned(project := project_for(tmp_path, section={"path": "days"}))
    assert "leaves out '_old'. " in said and "duplicate" not in said
    assert "leaves out 'march'. " in warned(project, "events.path=days/*")


@pytest.mark.parametrize("word", ["NULL", "\\N", "nan", "NA", "None", "undefined", "-999"])
def test_an_id_that_spells_missing_is_no_user(tmp_path, word):
    events = pl.concat([EVENTS, EVENTS[:3].with_columns(user_id=pl.lit(word))])
    project = project_for(tmp_path, events, {"nulls": ["-999"]} if word == "-999" else {})
    with pytest.raises(InputError, match=r"column 'user_id', row 601.*`events.anonymous` to skip"):
        build_tables(project)
    tables, _ = build_tables(project, "events.anonymous=skip")
    assert scan(tables.events).collect()["id"].n_unique() == 120
    assert "3 events have no user" in warned(project, "events.anonymous=skip")


def test_such_ids_are_no_users_in_frames_and_other_tables_either(tmp_path):
    with pytest.raises(InputError, match="found 'NULL', which stands for no user"):
        warned_by_embed(pl.concat([EVENTS, EVENTS[:1].with_columns(user_id=pl.lit("NULL"))]))
    (tmp_path / "u.csv").write_text("user_id,tier\n100000,plus\nNULL,free\n")
    users = {"path": "u.csv", "features": {"tier": "categorical"}}
    project = project_for(tmp_path, EVENTS, {"anonymous": "skip"}, users=users)
    assert "1 rows of `users` have no user" in warned(project)


def test_given_names_are_users_placeholders_are_doubted_and_a_fold_may_be_called_na(tmp_path):
    names = {"100000": "Nan", "100001": "Nat", "100002": "guest"}
    events = EVENTS.with_columns(pl.col("user_id").replace(names))
    labels = events.select("user_id").unique(maintain_order=True)
    labels = labels.with_columns(label=np.arange(120) % 2, region=np.repeat(["NA", "EU"], 60))
    labels.write_csv(tmp_path / "l.csv")
    said = warned(project_for(tmp_path, events, labels={"path": "l.csv", "fold": "region"}))
    assert "'guest' is read as one user, with 5 events" in said and "Nan" not in said


@pytest.mark.parametrize("users", [1, 40])
def test_the_id_0_is_doubted_if_it_has_the_events_of_many_users(tmp_path, users):
    events = EVENTS.with_columns(
        pl.col("user_id").replace({str(100_000 + i): "0" for i in range(users)})
    )
    assert ("'0' is read as one user" in warned(project_for(tmp_path, events))) == (users > 1)


@pytest.mark.parametrize("stray", ["9999-12-31", "2042-03-20", "2024-06-01"])
def test_a_stray_date_does_not_make_the_log_reach_a_horizon(tmp_path, stray):
    labels = {"derived": {"returns": {"within": "28d"}}}
    project = project_for(tmp_path, with_dates(stray), as_of="2024-03-15", labels=labels)
    with pytest.raises(InputError, match=rf"up to {stray}\), before the horizon of the label"):
        build_tables(project)


@pytest.mark.parametrize(
    "strays", [["9999-12-31"], ["9999-12-31"] * 60, ["1970-01-01"] * 60, ["2025-03-20"]]
)
def test_stray_dates_stretch_nothing_and_are_warned_of(tmp_path, strays):
    usual = Arrays.open(build_arrays(project_for(tmp_path, EVENTS)))
    data = Arrays.open(build_arrays(project := project_for(tmp_path, with_dates(*strays))))
    assert horizons_of(data)[-1] == pytest.approx(horizons_of(usual)[-1], rel=0.1)
    assert data.clock == usual.clock
    span = "days from a user's first event to the last"
    assert activity_of(data)[span] < activity_of(usual)[span] + 3
    assert f"dated far from all others, as far as {strays[0]}" in warned(project)


def test_embed_warns_of_a_stray_date():
    assert "One event is dated far" in warned_by_embed(with_dates("1970-01-01"))


def test_a_log_that_ends_long_before_as_of_is_warned_of(tmp_path):
    assert "looks inactive" in warned(project_for(tmp_path, EVENTS, as_of="2025-01-01"))
    assert not warned(project_for(tmp_path, EVENTS, as_of="2024-03-20"))


@pytest.mark.parametrize(
    ("within", "hours", "words"),
    [
        ("12h", [], "Some labels may be 0 only because the events end at 2024-01-15 00:59"),
        ("14d", range(0, 15 * 24, 24), "The last week of the horizon of the label 'returns' has 7"),
    ],
)
def test_a_horizon_that_the_log_hardly_covers_is_warned_of(tmp_path, within, hours, words):
    as_of, minute = datetime(2024, 1, 15), timedelta(minutes=1)
    times = [as_of + n * minute for n in (*range(-20_000, 60, 7), 59, *(60 * h for h in hours))]
    events = pl.DataFrame({"time": times, "placement": "a", "price": 1})
    events = events.with_columns(user_id=pl.int_range(pl.len()) % 100)
    labels = {"derived": {"returns": {"within": within}}}
    assert words in warned(project_for(tmp_path, events, as_of="2024-01-15", labels=labels))


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (["2;1", "1.250;1", "3.125;1"], "'1.250' is read as 1250"),
        (["1.250;0,5", "3.125;1"], "'1.250' is read as 1250"),
        (["1.250;0.5", "3.125;1"], "'1.250' is read as 1.25"),
    ],
)
def test_a_guessed_decimal_mark_is_stated(tmp_path, rows, words):
    lines = "".join(f"{user};2024-01-01;{row}\n" for user in range(4) for row in rows)
    (tmp_path / "e.csv").write_text(f"user_id;time;price;weight\n{lines}")
    project = project_for(tmp_path, None, {"features": {"price": "numeric", "weight": "numeric"}})
    assert f"In 'price' of `events`, {words}, with" in warned(project)
    mark = "," if words.endswith("1250") else "."
    assert "is read as" not in warned(project, f"events.decimal='{mark}'")


def test_a_guessed_order_of_dates_is_stated(tmp_path):
    def said(*days):
        lines = "".join(f"{user},{day}\n" for user in range(4) for day in days)
        (tmp_path / "e.csv").write_text(f"user_id,time\n{lines}")
        return warned(project_for(tmp_path, None, {"features": {}}))

    assert "'01.03.2024' is read as 2024-03-01" in said("01.03.2024", "02.03.2024")
    assert not said("01.03.2024", "13.03.2024")


@pytest.mark.parametrize(("spelling", "doubted"), [("{}/02/2024", True), ("02/{}/2024", False)])
def test_a_file_whose_dates_the_others_order_would_scatter_is_doubted(tmp_path, spelling, doubted):
    (tmp_path / "days").mkdir()
    for name, days in (("a", ["01/31/2024"]), ("b", map(spelling.format, range(1, 12)))):
        lines = "".join(f"{user},{day}\n" for day in days for user in range(4))
        (tmp_path / f"days/{name}.csv").write_text(f"user_id,time\n{lines}")
    said = warned(project_for(tmp_path, None, {"path": "days", "features": {}}))
    assert ("is read as 2024-01-02. That order comes from other" in said) == bool(said) == doubted


def test_ids_that_are_split_by_a_decimal_point_are_warned_of(tmp_path):
    events = pl.concat([EVENTS[3:], EVENTS[:3].with_columns(pl.col("user_id") + ".0")])
    assert "both as a whole number and with .0" in warned(project_for(tmp_path, events))


@pytest.mark.parametrize("as_files", [False, True])
def test_embed_warns_of_attributes_from_after_as_of(tmp_path, as_files):
    later = pl.when(pl.int_range(pl.len()) < 7).then(pl.date(2024, 5, 1)).otherwise("joined")
    users = USERS.with_columns(joined=later)
    if as_files:
        users.write_parquet(users := tmp_path / "u.parquet")
    assert "7 values of 'joined' lie at or after `as_of`" in warned_by_embed(EVENTS, users)
    assert "'joined' lie" not in warned_by_embed(EVENTS, users, as_of="2024-05-02")
