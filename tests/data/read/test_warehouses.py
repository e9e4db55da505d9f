"""What warehouses and analytics tools export: nested records, and Parquet's unusual types."""

import json
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import build_arrays, write_project
from test_reading import rows_in, saved

from seqtab.data.ids import original_ids
from seqtab.data.read.formats.opening import open_table
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.small_frames import NotPlainError, typed_columns
from seqtab.errors import InputError
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.tables import Column, Source

NOON = 1700049600 * 10**6  # on 2023-11-15, in UTC


def parameter(key, **value):
    return {"key": key, "value": {"string_value": None, "int_value": None} | value}


RECORDS = [
    {"user_id": "a", "time": NOON, "app": {"os": {"name": "owl"}}, "params": [], "tags": None},
    {
        "user_id": "b",
        "time": NOON,
        "app": None,
        "params": [parameter("it's", string_value="/home"), parameter("ms", int_value=1200)],
        "tags": [{"name": "ab", "value": "x"}, *({"name": "cd", "value": v} for v in "yz")],
    },
]


def parquet(folder, table, **options):
    pq.write_table(table, folder / "e.parquet", **options)
    return folder / "e.parquet"


@pytest.mark.parametrize("format", ["json", "parquet"])
def test_nested_records_and_lists_of_pairs_are_columns(tmp_path, format):
    file = parquet(tmp_path, pa.Table.from_pylist(RECORDS))
    if format == "json":
        file = saved(tmp_path, "\n".join(map(json.dumps, RECORDS)), "events-000000000000")
    features = dict.fromkeys(["app.os.name", "params.it's", "tags.ab"], "categorical")
    features["params.ms"] = "numeric"
    expected = [("a", NOON, "owl", None, None, None), ("b", NOON, None, "/home", "x", 1200)]
    assert rows_in(file, features=features) == expected
    raw = open_table(file, Wanted("events", ["user_id", "time"], Reading(), every_column=True))
    cells = [cells for _, cells in raw.rows(list(map(raw.header.index, features)))]
    assert cells == [list(row[2:]) for row in expected]
    with pytest.raises(InputError, match=r"'tags\.cd'.*nested"):
        rows_in(file, features={"tags.cd": "categorical"})


def test_the_keys_of_a_map_are_columns(tmp_path):
    sizes = pa.array([[("w", 1.5)], [("h", 2.0)]], pa.map_(pa.string(), pa.float64()))
    file = parquet(tmp_path, pa.table({"user_id": [1, 2], "time": [NOON] * 2, "size": sizes}))
    assert [row[2] for row in rows_in(file, features={"size.h": "numeric"})] == [None, 2]


@pytest.mark.parametrize(("int96", "hours"), [(True, 0), (False, -9)])
def test_int96_times_are_in_utc_whatever_the_projects_zone(tmp_path, int96, hours):
    noon = datetime(2023, 11, 15, 12)
    table = pa.table({"user_id": [1], "time": [noon], "order": [{"paid": noon}]})
    file = parquet(tmp_path, table, use_deprecated_int96_timestamps=int96, store_schema=False)
    moment = NOON + hours * 3600 * 10**6
    rows = rows_in(file, features={"order.paid": "datetime"}, timezone="Asia/Tokyo")
    assert rows == [("1", moment, moment)]


def test_whole_decimals_are_integers_and_bytes_are_their_text(tmp_path):
    ids = pa.array([Decimal(0), Decimal(100), Decimal(10**20 + 1)], pa.decimal128(38, 9))
    texts = ["café's".encode(), b"\xff\x01", None]
    table = pa.table({"user_id": ids, "time": [NOON] * 3, "t": texts, "n": [b"1.5", b"NA", None]})
    rows = rows_in(parquet(tmp_path, table), features={"t": "categorical", "n": "numeric"})
    assert rows == [
        ("0", NOON, "café's", 1.5),
        ("100", NOON, r"\xFF\x01", None),
        (str(10**20 + 1), NOON, None, None),
    ]


def test_decimal_ids_join_integers_and_come_back_as_decimals(tmp_path):
    ids = pa.array(map(Decimal, range(4)), pa.decimal128(38, 9))
    parquet(tmp_path, pa.table({"user_id": ids, "time": [NOON] * 4}))
    users = {"path": "u.csv", "features": {"age": "numeric"}}
    files = {"u.csv": "user_id,age\n0,30\n1,40\n"}
    project = write_project(tmp_path, files, events={"path": "e.parquet"}, users=users)
    assert original_ids(build_arrays(project)).equals(ids)


def test_frames_with_nested_features_or_packed_times_are_read_as_files():
    names = [("user_id", "id", "id"), ("time", "time", "time"), ("app.os", "f0", "text")]
    columns = [Column(*each, "") for each in names]
    features = {"app.os": "categorical"}
    source = Source(location="e", section="events", columns=columns, features=features)
    plain = {"user_id": ["a"], "time": [NOON]}
    assert typed_columns(pa.table(plain), source)["f0"] == [None]
    for change in ({"app": [{"os": "owl"}]}, {"time": [202311151200]}):
        with pytest.raises(NotPlainError):
            typed_columns(pa.table(plain | change), source)


def test_a_shops_further_items_repeat_only_the_customer_and_the_time(tmp_path):
    lines = [
        "Name,Email,Paid at,Total,Created at,Item",
        "#7,a@example.org,2023-11-15 07:00:00 -0500,9.50,2023-11-15 07:00:00 -0500,pen",
        "#7,a@example.org,,,2023-11-15 07:00:00 -0500,ink",
    ]
    features = {"Item": "categorical", "Paid at": "datetime", "Total": "numeric"}
    keys = {"features": features, "user": "Email", "time": "Created at"}
    rows = [row[1:] for row in rows_in(saved(tmp_path, "\n".join(lines)), **keys)]
    assert rows == [(NOON, "ink", None, None), (NOON, "pen", NOON, 9.5)]


def test_nan_is_missing_although_the_statistics_of_parquet_leave_it_out(tmp_path):
    table = pa.table({"user_id": [*"abc"], "time": [NOON] * 3, "x": [1.0, float("nan"), 2.0]})
    rows = rows_in(parquet(tmp_path, table), features={"x": "numeric"})
    assert [row[2] for row in rows] == [1, None, 2]
