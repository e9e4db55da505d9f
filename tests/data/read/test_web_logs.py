"""Web servers' logs are read whatever their name, and lines that do not parse are reported."""

import gzip

import pytest
from test_reading import saved, table_in

from seqtab.data.read.formats.opening import format_of, open_table
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.scans import scan
from seqtab.data.tables import info_of
from seqtab.errors import InputError
from seqtab.schemas.project.reading import Reading

START = "203.0.113.7 - - [05/Oct/2023:13:55:36 -0700]"
LINE = f'{START} "GET /a?b=1 HTTP/1.1" 200 512 "https://example.org/" "Owl/1.0 (x; y, z)"'
MOMENT = 1696539336 * 10**6
IIS = """#Software: Microsoft Internet Information Services 10.0
#Fields: date time c-ip cs-uri-stem sc-status
2023-10-05 20:55:36 203.0.113.7 /a 200
2023-10-05 20:55:37 203.0.113.7
#Date: 2023-10-05 21:00:00
#Fields: date time sc-status c-ip cs(User-Agent) cs-uri-stem
2023-10-05 20:55:38 404 ::1 "Owl 1.0" -
"""


def opened(folder, content, name="access.log"):
    return open_table(saved(folder, content, name), Wanted("events", [], Reading()))


def records(raw):
    rows = raw.rows(range(len(raw.header)))
    return [dict(zip(raw.header, cells, strict=True)) for _, cells in rows]


@pytest.mark.parametrize(
    "name", ["access.log.1", "access.log.2.gz", "x.ab12.gz", "a.tsv", "a.json"]
)
def test_a_log_is_recognised_by_its_content(tmp_path, name):
    pack = gzip.compress if name.endswith(".gz") else bytes
    assert format_of(saved(tmp_path, pack(f"cut off\r\n{LINE}\r\n".encode()), name)) == "access-log"
    assert format_of(saved(tmp_path, pack(IIS.encode("utf-16")), name)) == "w3c"


def test_a_table_that_holds_lines_of_a_log_is_no_log(tmp_path):
    assert format_of(saved(tmp_path, "id\tline\n" + f"1\t{LINE}\n" * 5)) == "csv"
    assert format_of(saved(tmp_path, "id,line\n" + f"1,{LINE}\n" * 5)) == "csv"


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        (
            LINE,
            {"ip": "203.0.113.7", "time": "2023-10-05 13:55:36-0700", "method": "GET", "path": "/a"}
            | {"query": "b=1", "protocol": "HTTP/1.1", "status": "200", "bytes": "512"}
            | {"referrer": "https://example.org/", "agent": "Owl/1.0 (x; y, z)"}
            | {"login": None, "host": None, "extra": None, "forwarded": None},
        ),
        (f'{START} "GET /" 304 -', {"path": "/", "protocol": None, "bytes": "0", "agent": None}),
        (f'{START} "-" 408 0 "-" "-"', {"method": None, "path": None, "status": "408"}),
        (f'{START} "" 400 0 "" ""', {"path": None, "agent": None}),
        (rf'{START} "\x16\x03\x01" 400 0', {"method": None, "path": r"\x16\x03\x01"}),
        (f'{START} "GET /a b?c d HTTP/1.0" 400 0', {"path": "/a b", "query": "c d"}),
        (
            rf'{START} "GET /\" 500 1 \"x HTTP/1.1" 404 7 "-" "say \"hi\" \\"',
            {"status": "404", "agent": r"say \"hi\" \\", "protocol": "HTTP/1.1"},
        ),
        (f'{START} "GET /"a" HTTP/1.0" 404 7 "-" ""Owl""', {"path": '/"a"', "agent": '"Owl"'}),
        (f'{LINE} "10.0.0.1" rt=0.1', {"agent": "Owl/1.0 (x; y, z)", "extra": '"10.0.0.1" rt=0.1'}),
        (f'{LINE} "192.0.2.9, 10.0.0.1"', {"forwarded": "192.0.2.9"}),
        (LINE.replace("203.0.113.7", "2001:db8::1"), {"ip": "2001:db8::1", "host": None}),
        (LINE.replace("203.0.113.7", "a.example.org"), {"ip": "a.example.org", "host": None}),
        (LINE.replace(".7 ", ".7, 10.0.0.1 "), {"ip": "203.0.113.7"}),
        (LINE.replace("- -", "- ann lee"), {"ip": "203.0.113.7", "login": "ann lee"}),
        (f"example.org:443 {LINE}", {"host": "example.org:443", "ip": "203.0.113.7"}),
        ("\0\0\0" + LINE, {"ip": "203.0.113.7"}),
    ],
)
def test_odd_lines_are_events_too(tmp_path, line, cells):
    _, found = records(opened(tmp_path, f"{LINE}\n{line}\n"))
    assert {name: found[name] for name in cells} == cells


def test_bytes_that_are_no_text_spoil_nothing(tmp_path):
    content = LINE.replace("/a", "/é").encode() + b"\n" + LINE.encode().replace(b"/a", b"/\xff")
    assert [row["path"] for row in records(opened(tmp_path, content))] == ["/é", r"/\xff"]


def test_lines_that_do_not_parse_are_skipped_and_reported(tmp_path):
    file = saved(tmp_path, f"{LINE}\n\nrestarting\n{LINE}\n{LINE}{LINE}\n{LINE[:-9]}")
    table = table_in(file, {"path": "categorical", "bytes": "numeric"}, user="ip")
    assert scan(table).collect().rows() == [("203.0.113.7", MOMENT, "/a", 512)] * 2
    (note,) = info_of(table).notes
    assert "lines 3, 5, 6 do not fit" in note and "'restarting'" in note


def test_a_log_that_is_mostly_something_else_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"lines 21, 22, .* and 20 more do not fit"):
        records(opened(tmp_path, f"{LINE}\n" * 20 + "other\n" * 30))


def test_a_w3c_log_is_in_utc_and_may_change_its_fields(tmp_path):
    features = {"cs-uri-stem": "categorical", "sc-status": "numeric", "cs(User-Agent)": "text"}
    keys = {"user": "c-ip", "time": "date", "clock": "time"}
    table = table_in(saved(tmp_path, IIS, "u_ex231005.log"), features, "Asia/Tokyo", **keys)
    assert set(scan(table).collect().rows()) == {
        ("203.0.113.7", MOMENT, "/a", 200, None),
        ("::1", MOMENT + 2 * 10**6, None, 404, "Owl 1.0"),
    }
    assert "line 4 does not fit" in info_of(table).notes[0]


def test_cloudfront_separates_its_cells_with_tabs(tmp_path):
    content = "#Version: 1.0\n#Fields: date c-ip x-note x-end\n2023-10-05\t::1\ta b\t\n"
    assert records(opened(tmp_path, content)) == [
        {"date": "2023-10-05", "c-ip": "::1", "x-note": "a b", "x-end": None}
    ]
