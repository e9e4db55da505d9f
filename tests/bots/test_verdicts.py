"""The file of verdicts, as people save it."""

import polars as pl
import pytest

from seqtab.bots.verdicts import VerdictFile, verdicts_in
from seqtab.errors import InputError

IDS = pl.LazyFrame({"id": ["007", "=cmd()", "café", "u1"]})


def found(path, lookback=False):
    table, notes = verdicts_in(path, "user_id", IDS, lookback)
    return table.select("id", "is_bot", "picked").rows(), notes


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("user_id,verdict,picked\n007,bot,\n'=cmd(),human,random\ncafé,bot,score\n", "utf-8"),
        (
            "My review;;;\r\n;;;\r\nNote;VERDICT;User ID;Picked\r\nfast;Bot ;007;\r\n;;;\r\n"
            ";HUMAN;=cmd();Random\r\n;bot;café;score\r\n;;u1;\r\n",
            "cp1252",
        ),
        (
            '"user_id"\t"verdict"\t"picked"\n"007"\t"bot"\t""\n"=cmd()"\t"human"\t"random"\n'
            '"café"\t"bot"\t"score"\n"007"\t"bot"\t""',
            "utf-16",
        ),
    ],
)
def test_a_file_reads_alike_however_it_was_saved_and_after_the_page_adds_to_it(
    tmp_path, text, encoding
):
    (path := tmp_path / "v.csv").write_bytes(text.encode(encoding))
    expected = [("007", True, ""), ("=cmd()", False, "random"), ("café", True, "score")]
    assert found(path) == (expected, [])
    file = VerdictFile.read(path, "user_id")
    file.add("u1", "human", "score")
    file.write()
    assert found(path) == ([*expected, ("u1", False, "score")], [])
    assert (b"fast" in path.read_bytes()) == ("fast" in text)


def test_notes_in_a_local_encoding_keep_their_bytes(tmp_path):
    (path := tmp_path / "v.csv").write_text("user_id;verdict;note\nu1;bot;точно бот\n", "cp1251")
    file = VerdictFile.read(path, "user_id")
    file.add("007", "bot", "score")
    file.write()
    file.add("名", "bot", "score")
    with pytest.raises(InputError, match="Save the file as CSV in UTF-8"):
        file.write()
    assert path.read_text("cp1251").endswith("u1;bot;точно бот;\n007;bot;;score\n")


@pytest.mark.parametrize("rows", ["u1,bot,score\n7,bot,score", "\n1.2E+15,bot,score"])
def test_ids_that_a_spreadsheet_has_damaged_are_an_error(tmp_path, rows):
    (path := tmp_path / "v.csv").write_text(f"user_id,verdict,picked\n{rows}\n")
    with pytest.raises(InputError, match=r"line 3: .* leading zeros or round long numbers"):
        found(path)


def test_an_id_never_becomes_a_formula(tmp_path):
    file = VerdictFile.read(path := tmp_path / "v.csv", "user_id")
    for user in ("=cmd()", "'=cmd()", "'", 'a,"b"\nc'):
        file.add(user, "bot", "score")
    file.write()
    assert "\n=" not in path.read_text()
    assert list(VerdictFile.read(path, "user_id").verdicts()) == [
        "=cmd()",
        "'=cmd()",
        "'",
        'a,"b"\nc',
    ]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("u1,bot\n007,robot", "column 'verdict', line 3: found 'robot'. Write bot or human"),
        ("u1,bot\n7,human", "column 'user_id', line 3: the user '7' is not in the data"),
        ("u1,bot\n\nu1,human", "line 4: 'u1' has the opposite verdict in line 2"),
        (",bot", "line 2: there is no user"),
    ],
)
def test_a_mistake_is_named_with_its_row(tmp_path, rows, words):
    (path := tmp_path / "v.csv").write_text(f"user_id,verdict\n{rows}\n")
    with pytest.raises(InputError) as error:
        found(path)
    assert str(error.value).startswith(str(path)) and words in str(error.value)


def test_a_user_who_has_left_the_data_and_a_missing_file_are_warnings(tmp_path):
    path = tmp_path / "v.csv"
    assert "no v.csv yet" in found(path)[1][0]
    for picked, lookback in (("score", False), ("", True)):
        path.write_text(f"user_id,verdict,picked\nu1,bot,\ngone,bot,{picked}\n")
        rows, (note,) = found(path, lookback)
        assert rows == [("u1", True, "")] and "line 3: the user 'gone'" in note
