"""A table is found whatever separates its cells, and whatever stands above and below it."""

import gzip
from datetime import datetime

import openpyxl
import pytest
from test_reading import saved, table_in

from seqtab.data import sql
from seqtab.data.read.formats.opening import open_table
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.staging import stage
from seqtab.data.tables import info_of
from seqtab.errors import InputError
from seqtab.schemas.project.reading import Reading

HEADER = ["who", "day", "item", "paid"]
ROWS = [
    ["u1", "2023-05-01", "pen", "1.5"],
    ["u22", "2023-05-02", "ink", "20.25"],
    ["u3", "2023-05-13", "pad", "3"],
]


@pytest.fixture(scope="module")
def db():
    with sql.database() as db:
        yield db


def joined(delimiter=",", rows=(HEADER, *ROWS)):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def read(db, file, names=(), **keys):
    """Return the header, the rows and the notes, on which both ways of reading must agree."""
    raw = open_table(file, Wanted("events", names, Reading(**keys)))
    columns = range(len(raw.header))
    db.execute("DROP TABLE IF EXISTS t")
    rows = [list(row) for row in db.table(stage(db, raw, columns, "t").name).fetchall()]
    notes = raw.notes
    assert file.suffix == ".xlsx" or rows == [cells for _, cells in raw.rows(columns)]
    return raw.header, rows, " ".join(notes)


LAYOUTS = {
    "colons.dat": joined("::"),
    "tabs.inter": joined("\t"),
    "no suffix": joined(),
    "spaces.txt": joined(" "),
    "right.txt": joined("", [[cell.rjust(11) for cell in row] for row in (HEADER, *ROWS)]),
    "uneven.txt": " who  day item  paid\n" + joined(" ", ROWS).replace("pen", "  pen\t"),
    "shell.txt": joined(" | ", [HEADER]) + "----+---+---+---\n" + joined(" | ", ROWS),
    "title as wide.csv": "who,Ann,currency,euro\n\n" + joined(),
    "title is a table.csv": "who,bank,branch,opened,kind\nu1,Owl,7,2020-01-01,x\n\n" + joined(),
    "hive": joined("\x01"),
    "bars.dat": joined("||"),
    "numpy.txt": "# Orders of May\n# " + joined(" "),
    "commented.csv": "# " + joined(),
    "title.csv": 'who;Ann Lee\n""\nday;2023-06-01\n\n' + joined(";"),
    "padded title.csv": "who,Ann Lee,,\n" + joined(),
}


@pytest.mark.parametrize("names", [[], ["who"], ["who", "day", "paid"]])
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout(db, tmp_path, name, names):
    assert read(db, saved(tmp_path, LAYOUTS[name], name), names) == (HEADER, ROWS, "")


@pytest.mark.parametrize("delimiter", [" ", "~|~", "<-sep->", "§"])
def test_any_delimiter_can_be_stated(db, tmp_path, delimiter):
    file = saved(tmp_path, joined(delimiter), "e.out")
    assert read(db, file, delimiter=delimiter) == (HEADER, ROWS, "")


def test_aligned_cells_may_hold_spaces_or_nothing(db, tmp_path):
    lines = ["who  item name  paid", "u1   green tea", "u2              2,5", "u3   ink          1"]
    header, rows, _ = read(db, saved(tmp_path, "\n".join(lines)))
    assert header == ["who", "item name", "paid"]
    assert rows == [["u1", "green tea", None], ["u2", None, "2,5"], ["u3", "ink", "1"]]
    content = "who at item\n" + 'u1 2023-05-01 10:00:00 "green tea"\n' * 5
    assert read(db, saved(tmp_path, content))[1][0] == ["u1", "2023-05-01 10:00:00", "green tea"]
    with pytest.raises(InputError, match=r"line 7: .*separated by spaces"):
        read(db, saved(tmp_path, content + "u2 2023-05-01 red tea\n"))


@pytest.mark.parametrize(
    ("footer", "line"),
    [
        ('\n"Not advice, only a record."\n\n06/01/2023 9:00\n', 6),
        ("\nPrices are net, rounded, in euros, and may, at times, change\n", 6),
        ("\nPrices are net, rounded, in euros, and may change", 6),
        (",,,\nClosing balance,,,24.75\n,,,\n", 6),
        ("(3 rows)\n\n", 5),
        ("End of the report,,,\n", 5),
        ("TRAILER,3\n", 5),
        ("-----\nEOF", 6),
    ],
)
@pytest.mark.parametrize("encode", [str.encode, lambda t: gzip.compress(t.encode("utf-16"))])
def test_a_footer_is_skipped_and_said(db, tmp_path, footer, line, encode):
    _, rows, notes = read(db, saved(tmp_path, encode(joined() + footer)))
    assert rows == ROWS and f"from line {line} on is taken for a footer" in notes


def test_a_statement_may_end_with_its_total_and_a_shell_draws_a_box(db, tmp_path):
    dated = [row[1:] for row in (HEADER, *ROWS)]
    _, rows, notes = read(db, saved(tmp_path, joined(rows=dated) + "Grand total,,24.75\n"))
    assert rows == dated[1:] and "'Grand total 24.75'" in notes
    rule, (top, *lines) = "+----+----+\n", [f"| {' | '.join(row)} |\n" for row in (HEADER, *ROWS)]
    box = f"{rule}{top}{rule}{''.join(lines)}{rule}3 rows in set (0.01 sec)\n"
    header, rows, notes = read(db, saved(tmp_path, box, "out.txt"))
    assert (header[1:], [row[1:] for row in rows]) == (HEADER, ROWS) and "line 8" in notes


def test_a_footer_far_below_the_first_rows_reaches_the_warnings(tmp_path):
    file = saved(tmp_path, joined(rows=[HEADER, *ROWS * 900]) + "\nMade by the bank\n")
    info = info_of(table_in(file, {}, user="who", time="day"))
    assert info.rows == 2700 and "line 2703" in info.notes[0] and "the bank" in info.notes[0]


@pytest.mark.parametrize("end", ["u4,2023-05", "\nu4", "\nA note\nu4,2023-05-14,pen,1\n"])
def test_a_cut_row_or_a_note_among_the_rows_is_no_footer(db, tmp_path, end):
    with pytest.raises(InputError, match=r"line [56]: the header has 4 cells"):
        read(db, saved(tmp_path, joined() + end))


@pytest.mark.parametrize("end", ["\nu4,,,\n", 'u4,,,"a\n\nlong note in a cell"', "\nann,,pen,2"])
def test_an_unusual_last_row_is_no_footer(db, tmp_path, end):
    _, rows, notes = read(db, saved(tmp_path, joined() + end))
    assert len(rows) == 4 and not notes


@pytest.mark.parametrize("delimiter", [",", "::", "\t", " "])
def test_the_columns_of_a_file_without_a_header_are_numbered_or_named(db, tmp_path, delimiter):
    file = saved(tmp_path, joined(delimiter, ROWS), "u.data")
    header, rows, notes = read(db, file)
    assert (header[-1], rows) == ("column4", ROWS) and "`events.header`" in notes
    assert read(db, file, ["who", "day"], header=HEADER) == (HEADER, ROWS, "")


@pytest.mark.parametrize(
    ("delimiter", "row"),
    [
        ("\t", ["u1", "Arts & Crafts", "Tue Apr 03 18:00:09 +0000 2012"]),
        (",", ["u1", "01-Mar-2024", "green tea in a tin"]),
        (",", ["1", "2", "pen"]),
        (" ", ["u1", "2024-03-01", "12,50"]),
        ("::", ["7", "Owl, The (1995)", "Comedy|Kids|Drama"]),
    ],
)
def test_without_a_header_what_cells_hold_is_no_delimiter(db, tmp_path, delimiter, row):
    assert read(db, saved(tmp_path, joined(delimiter, [row] * 5), "e.txt"))[1] == [row] * 5


@pytest.mark.parametrize("footer", ["\nThe end\n", "Made by the bank\n"])
def test_a_footer_below_a_first_column_of_words(db, tmp_path, footer):
    _, rows, notes = read(db, saved(tmp_path, "who,paid\n" + "Ann Lee,1\n" * 3 + footer))
    assert len(rows) == 3 and "footer" in notes


def test_without_a_header_no_first_row_is_lost_in_silence(db, tmp_path):
    rows = read(db, saved(tmp_path, "u0,2023-04-30,,\n" + joined(rows=ROWS)))[1]
    assert rows == [["u0", "2023-04-30", None, None], *ROWS]
    _, rows, notes = read(db, saved(tmp_path, joined()), header=list("abcd"))
    assert rows == ROWS and "'who day item paid'" in notes


def test_a_column_is_found_without_the_type_that_recbole_adds(tmp_path):
    file = saved(tmp_path, "user_id:token\ttime:float\n1\t1700000000\n", "e.inter")
    assert info_of(table_in(file, {})).rows == 1


def test_errors_name_the_missing_header(tmp_path):
    file = saved(tmp_path, joined("::", ROWS), "e.dat")
    with pytest.raises(InputError, match=r"has no header.*`events\.header`"):
        table_in(file, {})
    with pytest.raises(InputError, match=r"`events\.header` has 2 cells, but this row has 4"):
        table_in(file, {}, header=["user_id", "time"])


@pytest.mark.parametrize(
    "header", ["name,2021,2022", "0,1,2", "name,7,total", "n,1-Jan-24,2024-02-01"]
)
def test_a_header_may_hold_numbers(db, tmp_path, header):
    assert read(db, saved(tmp_path, f"{header}\nann,5,6\nbob,7,8\n"))[0] == header.split(",")


def test_a_sheet_may_have_a_footer_and_no_header(db, tmp_path):
    book = openpyxl.Workbook()
    for row in ([7, datetime(2023, 5, 1), 1.5], [8, datetime(2023, 5, 2)], [], ["Total", None]):
        book.active.append(row)
    book.save(file := tmp_path / "e.xlsx")
    _, rows, notes = read(db, file, header=["who", "day", "paid"])
    assert [row[2] for row in rows] == ["1.5", None] and "sheet row 4" in notes


def test_text_that_is_no_table_is_refused(db, tmp_path):
    for content in ("Read me\n\nThese are the logs of May, as exported.\nAsk Ann.\n", "<a>1,2</a>"):
        with pytest.raises(InputError, match="not a kind of file"):
            read(db, saved(tmp_path, content, "README.md"))
