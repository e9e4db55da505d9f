"""What warehouses and analytics tools export: nested records, and Parquet's unusual types."""

import json
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_reading import rows_in, saved

from seqtab.data.read.formats.opening import open_table
from seqtab.data.read.formats.raw import Wanted
from seqtab.errors import InputError
from seqtab.schemas.project.reading import Reading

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
