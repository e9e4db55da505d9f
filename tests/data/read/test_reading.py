"""A file as people save it gives the table that a clean one gives, or says what it leaves open."""

import csv
import gzip
import io
import json
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import openpyxl
import polars as pl
import pytest
from support import ingested, write_project

from seqtab.bertis.read.sequences import read_sequences
from seqtab.data.prepare.sources import sources_of
from seqtab.data.read.formats.opening import FORMATS, FileFormat
from seqtab.data.read.formats.raw import RawTable, numbered
from seqtab.data.scans import scan
from seqtab.data.tables import info_of
from seqtab.errors import InputError
from seqtab.project.loading import load_project

HEADER = ["user_id", "time", "price", "note"]
ROWS = [
    ["007", datetime(2024, 3, 4, 0, 30), 1234.5, "café, crème"],
    ["1e5", datetime(2024, 3, 25, 12, 0, 9), -2.125, 'a "b"\nc; d'],
    [str(2**53 + 1), datetime(2024, 11, 2, 23, 5), None, None],
]
EXPECTED = [(id_, int(at.replace(tzinfo=UTC).timestamp() * 1e6), *rest) for id_, at, *rest in ROWS]
FEATURES = {"price": "numeric", "note": "text"}


def table_in(file, features=FEATURES, timezone="UTC", **keys):
    events = {"path": file.name, "features": features, **keys}
    project = load_project(write_project(file.parent, {}, events=events, timezone=timezone))
    return ingested(sources_of(project), Path(tempfile.mkdtemp(dir=file.parent))).events


def rows_in(file, **keys):
    return scan(table_in(file, **keys)).collect().rows()


def text(time=str, number=str, null="", header=HEADER, **dialect):
    lines = io.StringIO()
    rows = [[i, time(t), null if p is None else number(p), note] for i, t, p, note in ROWS]
    csv.writer(lines, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return lines.getvalue()


def saved(folder, content, name="e.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def column(folder, values, kind="numeric", **keys):
    rows = "".join(f'u{i},2024-01-01,"{value}"\n' for i, value in enumerate(values))
    file = saved(folder, f"user_id,time,v\n{rows}")
    return [row[2] for row in rows_in(file, features={"v": kind}, **keys)]


def spelled(pattern):
    return text(time=lambda at: at.strftime(pattern))


def counted(factor):
    return text(time=lambda at: int(at.replace(tzinfo=UTC).timestamp()) * factor)


def continental(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "clean": text(),
    "semicolons and decimal commas": text(number=continental, delimiter=";"),
    "quoted decimal commas": text(number=continental),
    "thousands and a currency": text(number=lambda n: f"${n:,}" if n > 0 else f"(${-n})"),
    "spaces between thousands": text(number=lambda n: f"{n:,} €".replace(",", "\xa0")),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "BOM and CRLF": "\ufeff" + text().replace("\n", "\r\n"),
    "CR": text().replace("\n", "\r"),
    "mixed line ends": text().replace("\n", "\r\n", 2),
    "UTF-16": text(delimiter="\t").encode("utf-16"),
    "UTF-16 without a mark": text().encode("utf-16-le"),
    "big-endian UTF-16 without a mark": text().encode("utf-16-be"),
    "UTF-32": text().encode("utf-32"),
    "cp1252": text().encode("cp1252"),
    "gzip": gzip.compress(text().encode()),
    "a title": 'Export "March", all users\n,,,\n\n' + text(),
    "sep=": "sep=;\n" + text(delimiter=";"),
    "empty rows": text().replace("1e5", "\n,,,\n  \n,\n1e5") + ",,,\n\n",
    "the header again": text().replace("1e5", ",".join(HEADER) + "\n1e5"),
    "trailing delimiters": text(lineterminator=",\n"),
    "spaces after commas": text().replace(",", ", ").replace(",  ", ", "),
    "other headers": text(header=["User ID", " TIME", "Price ", "Note"]),
    **{f"null as {null}": text(null=null) for null in ("NA", "NULL", "#N/A", "\\N", "-")},
    **{
        pattern: spelled(pattern)
        for pattern in (
            "%d/%m/%Y %H:%M:%S",
            "%-m/%-d/%Y %-I:%M:%S %p",
            "%d.%m.%Y %H:%M:%S,000",
            "%Y/%m/%d %H:%M:%S",
            "%d-%b-%y %H:%M:%S",
            "%A, %B %-d, %Y at %I:%M:%S %p",
            "%d/%b/%Y:%H:%M:%S +0000",
            "%a %b %e %H:%M:%S UTC %Y",
            "%a, %d %b %Y %H:%M:%S GMT",
            "%Y%m%dT%H%M%SZ",
            "%Y%m%d%H%M%S",
        )
    },
    "a zone": text(time=lambda at: f"{at - timedelta(hours=5):%Y-%m-%d %H:%M:%S} EST"),
    "an offset": text(time=lambda at: f"{at + timedelta(hours=5.5):%d/%m/%Y %H:%M:%S} +05:30"),
    **{f"epoch times {factor}": counted(factor) for factor in (1, 1000, 10**6, 10**9)},
}


@pytest.mark.parametrize("way", SAVED)
def test_a_csv(tmp_path, way):
    assert rows_in(saved(tmp_path, SAVED[way])) == EXPECTED


def test_json_lines_and_an_array_with_nested_and_absent_keys(tmp_path):
    records = [
        {"user_id": id_, "time": at.isoformat()} | ({"price": p, "x": {"note": n}} if p else {})
        for id_, at, p, n in ROWS[::-1]
    ]
    features = {"price": "numeric", "x.note": "text"}
    lines = gzip.compress("\n\n".join(map(json.dumps, records)).encode())
    for name, content in (("e.jsonl.gz", lines), ("e.json", json.dumps(records, indent=1))):
        assert rows_in(saved(tmp_path, content, name), features=features) == EXPECTED


def test_a_new_format_is_one_class_and_one_entry(tmp_path, monkeypatch):
    class Columns(RawTable):
        def __init__(self, file, wanted):
            self.file, self.content = file, json.loads(file.read_text()[1:])
            self.header = list(self.content)

        def rows(self, columns):
            return numbered(zip(*(self.content[self.header[i]] for i in columns), strict=True))

    content = json.dumps(dict(zip(HEADER, zip(*ROWS, strict=True), strict=True)), default=str)
    file = saved(tmp_path, "\1" + content, "e.columns")
    with pytest.raises(InputError, match=r"not a kind of file.*\.xlsx, SQLite or DuckDB"):
        rows_in(file)
    monkeypatch.setitem(FORMATS, "columns", FileFormat(".columns", Columns, (".columns",)))
    assert rows_in(file) == EXPECTED


def test_a_workbook_is_read_from_the_sheet_with_the_columns(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Log")
    for row in (["Title"], [], HEADER, ROWS[0], [], *ROWS[1:]):
        sheet.append(row)
    terms = book.create_sheet("Terms")
    terms.append(["id", "sequence"])
    terms.append([7, f"1,{10**30}"])
    book.save(file := tmp_path / "e.xlsx")
    assert rows_in(file) == EXPECTED and read_sequences([file]).terms == [[1, 10**30]]
    sheet["C6"] = "#DIV/0!"
    book.save(file)
    with pytest.raises(InputError, match=r"'price', row 2 \(sheet row 6\).*#DIV/0!"):
        rows_in(file)


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_a_database_table_or_query_and_the_file_is_left_alone(tmp_path, connect):
    with closing(connect(file := tmp_path / "e.db")) as db:
        for name in ("a", "b"):
            db.execute(f"CREATE TABLE {name} (user_id TEXT, time TEXT, price DOUBLE, note TEXT)")
        db.executemany("INSERT INTO b VALUES (?, ?, ?, ?)", [(i, str(t), *r) for i, t, *r in ROWS])
        db.commit()
    before = file.read_bytes()
    assert rows_in(file, table="b") == EXPECTED
    assert rows_in(file, query="SELECT * FROM b WHERE price > 0 -- few") == EXPECTED[:1]
    with pytest.raises(InputError, match=r"Set `events\.table` to one of 'a', 'b'"):
        rows_in(file)
    with pytest.raises(InputError, match=r"events\.query"):
        rows_in(file, query="DELETE FROM b")
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("values", "kind", "key", "readings"),
    [
        (["1,234", "5"], "numeric", "decimal", {".": 1234, ",": 1.234}),
        (["03/04/1970"], "datetime", "dates", {"dmy": 92 * 864e8, "mdy": 62 * 864e8}),
        (["25/01/24"], "datetime", "dates", {"dmy": 19747 * 864e8, "ymd": 20112 * 864e8}),
        (["25570.5"], "datetime", "epoch", {"s": 25570.5e6, "excel": 1.5 * 864e8}),
    ],
)
def test_what_is_ambiguous_names_the_key_that_settles_it(tmp_path, values, kind, key, readings):
    with pytest.raises(InputError, match=rf"'v', row 1 \(line 2\).*{values[0]}.*`events\.{key}`"):
        column(tmp_path, values, kind)
    for setting, expected in readings.items():
        assert column(tmp_path, values, kind, **{key: setting})[0] == expected


def test_other_files_settle_what_one_leaves_open_but_each_may_have_its_own_way(tmp_path):
    days = {"a": "03/04/2024;1.234", "b": "13/04/2024;1,5"}
    for name, row in days.items():
        saved(tmp_path, f"user_id;time;price;note\n{name};{row};x\n", f"{name}.csv")
    (_, first, price, _), (_, second, *_) = rows_in(tmp_path / "*.csv")
    assert (second - first, price) == (10 * 864e8, 1234)
    saved(tmp_path, "user_id;time;price;note\na;04/14/2024;1.25;x\n", "a.csv")
    (_, first, price, _), (_, second, other, _) = rows_in(tmp_path / "*.csv")
    assert (first - second, price, other) == (864e8, 1.25, 1.5)


@pytest.mark.parametrize(
    ("values", "kind", "part"),
    [
        (["1.5", "1,5"], "numeric", "'1,5'"),
        (["1.5", "1,23,4"], "numeric", "'1,23,4'"),
        (["$1", "1 €"], "numeric", "one currency"),
        (["13/01/2024", "01/14/2024"], "datetime", "expected a time"),
        (["2024-01-01", "2024-01-01 13:00 PM"], "datetime", "13:00 PM"),
        (["2024-01-01", "2024-01-01 13:00 IST"], "datetime", "IST"),
        (["1704067200000", "170406720", "1704067200001"], "datetime", "only in seconds"),
        (["[1, 2]", "[1, 2, 3]"], "vector", "3 numbers"),
        (["[1, 2]", "[1, nan]"], "vector", "finite"),
    ],
)
def test_a_value_unlike_the_others_is_refused_not_guessed(tmp_path, values, kind, part):
    with pytest.raises(InputError, match=r"'v', row 2 \(line 3\)") as raised:
        column(tmp_path, values, kind)
    assert part in str(raised.value)


def test_booleans_percentages_and_nulls_of_the_users_own(tmp_path):
    values = ["TRUE", "no", "Y", "12.5%", "\N{MINUS SIGN}3", "-999"]
    assert column(tmp_path, values, nulls=[-999]) == [1, 0, 1, 0.125, -3, None]
    assert column(tmp_path, ["NA", "True", " a\xa0b ", "30.0"], "categorical") == [
        "NA",
        "true",
        "a b",
        "30",
    ]
    assert column(tmp_path, ["12.50 EUR"]) == [12.5] and column(tmp_path, ["u\u0308"], "text") == [
        "ü"
    ]
    assert column(tmp_path, ["15-Mar-55"], "datetime") == column(
        tmp_path, ["1955-03-15"], "datetime"
    )
    assert column(tmp_path, ["1,200", "830"]) == [1200, 830]
    assert column(tmp_path, ["NA", "b"], "categorical", nulls=["NA"]) == [None, "b"]


def test_what_was_assumed_is_said(tmp_path):
    file = saved(
        tmp_path,
        "user_id,time,price,note\n1,2024-01-01,1,Łódź\n2,2024-01-01,1,NULL".encode("cp1250"),
    )
    encoding, null = info_of(table_in(file, {"note": "categorical"})).notes
    assert "`events.encoding`" in encoding and "'NULL'" in null and "`events.nulls`" in null
    assert rows_in(file, encoding="cp1250")[0][3] == "Łódź"


@pytest.mark.parametrize("rows_above", [0, 60_000])
@pytest.mark.parametrize(
    ("encoding", "note"),
    [
        ("utf-8", "✓"),
        ("utf-8", "\ufffd"),
        ("utf-8", "<meta charset=windows-1252>é"),
        ("cp1252", "café"),
        ("utf-16-le", "€5"),
    ],
)
def test_one_unusual_letter_decides_the_encoding(tmp_path, encoding, note, rows_above):
    rows = "1,2024-01-01,1,plain\n" * rows_above
    file = saved(tmp_path, f"user_id,time,price,note\n{rows}2,2024-01-01,1,{note}".encode(encoding))
    assert rows_in(file)[-1][3] == note


def test_json_that_is_not_utf_8_is_warned_of_too(tmp_path):
    record = '{"user_id": 1, "time": "2024-01-01", "price": 1, "note": "café"}'
    (note,) = info_of(table_in(saved(tmp_path, record.encode("cp1252"), "e.jsonl"))).notes
    assert "`events.encoding`" in note


def test_integers_that_pandas_made_floats_are_integers_unless_digits_were_lost(tmp_path):
    def read(ids):
        frame = pl.DataFrame({"user_id": ids, "time": 1704067200, "v": [3.0, float("nan")]})
        frame.write_parquet(tmp_path / "e.parquet")
        return rows_in(tmp_path / "e.parquet", features={"v": "categorical"})

    assert [(id_, v) for id_, _, v in read([7.0, 8.0])] == [("7", "3"), ("8", None)]
    with pytest.raises(InputError, match="row 2: expected an id"):
        read([7.0, 2.0**53])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_project_file(tmp_path, encoding):
    content = "flow: ads \r\n\r\nevents:\r\n\tpath: e.csv\r\n\tfeatures: {größe: numeric}\r\n"
    project = load_project(saved(tmp_path, content.encode(encoding), "p.yaml"))
    assert project.events.features == {"größe": "numeric"}


@pytest.mark.parametrize("day", ["2024/03/01", "01.03.2024", "1 Mar 2024"])
def test_as_of_in_any_spelling_that_is_not_ambiguous(tmp_path, day):
    file = saved(tmp_path, f"flow: ads\nevents: {{path: e.csv}}\nas_of:\xa0{day}", "p.yaml")
    assert load_project(file).as_of == datetime(2024, 3, 1, tzinfo=UTC)


def test_a_table_with_many_columns_follows_the_same_rules(tmp_path):
    features = {f"{kind}{n}": kind for n in range(20) for kind in ("numeric", "categorical")}
    top = f"user_id;time;{';'.join(features)}\n"
    rows = f"a;2024-01-01{';1,5;3.0' * 20}\nb;2024-01-01{';NA; x ' * 19};1.200;True\n"
    first, second = rows_in(saved(tmp_path, top + rows), features=features)
    assert (first[2:], second[2:]) == ((1.5, "3") * 20, (None, "x") * 19 + (1200, "true"))
    with pytest.raises(InputError, match=r"'numeric19', row 2 .*'1_0'"):
        rows_in(saved(tmp_path, top + rows.replace("1.200", "1_0")), features=features)
