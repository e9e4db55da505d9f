import gzip
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtab.bertis.read.sequences import Sequences, parse_question, read_questions, read_sequences
from seqtab.errors import InputError

HUGE = 10**999 + 7
TERMS = [[0, 1, 1, 2], [1, -11, HUGE]]
BOTH = Sequences(["A000045", "A000042"], TERMS)
ROWS = [("A000045", "0,1,1,2"), ("A000042", f"1, -11, {HUGE}")]
TEXTS = {
    "stripped": (f"# größe\nA000045 ,0,1,1,2,\n\nA000042 ,1,-11,{HUGE},\n", BOTH),
    "b000042.txt": (f"# a\n-1 1\n0\t-11 # b\n\n1 {HUGE}", Sequences(["A000042"], TERMS[1:])),
    "a.txt": (f"0 1 1 2\n#\n[1, -11,{HUGE}]\n", Sequences(["a.txt:line 1", "a.txt:line 3"], TERMS)),
    "a.csv": (f'# a\noeis_id,sequence\nA000045,"0,1,1,2"\n\n# b\nA000042,"1,-11,{HUGE}"\n', BOTH),
    "b.csv": (f"Sequence;OEIS ID\n0,1,1,2;A000045\n;\n1,-11,{HUGE};A000042\n", BOTH),
}


def write(folder: Path, name: str, text: str) -> Path:
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    ("encoding", "newline", "zipped"),
    [
        ("utf-8", "\n", True),
        ("utf-8-sig", "\r\n", False),
        ("utf-16", "\r\n", True),
        ("cp1252", "\r", False),
    ],
)
def test_text_is_read_exactly(
    tmp_path: Path, name: str, encoding: str, newline: str, zipped: bool
) -> None:
    text, expected = TEXTS[name]
    data = text.replace("\n", newline).encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(data) if zipped else data)
    assert read_sequences([tmp_path / name]) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "1,2,3\n1,1_0,3", "a.txt, line 2: term 2 is '1_0'"),
        ("a.txt", "1,2,\u0663", "term 3"),
        ("a.txt", "1,2.0,3", "'2.0', not an integer"),
        ("a.txt", "1,,3", "term 2 is empty"),
        ("a.txt", "1, 2, #N/A, 4", "#N/A"),
        ("a.txt", "1,2,3\n#DIV/0!,2,3", "line 2.*#DIV/0!"),
        ("a.txt", "1,2,1,000", "starts with a zero"),
        ("a.txt", "1 12 1,234", "one term or several"),
        ("a.txt", "1,2," + "9" * 1001, "1,001 digits"),
        ("a.txt", "1,2," + "9" * 2_000_000, "2,000,000 digits"),
        ("a.txt", "1\0,\0", "not text"),
        ("a.txt", "# nothing\n", "no sequences"),
        ("a.txt", "Primes\n2,3,5", "line 1.*neither"),
        ("a.txt", "0 1\n1 1\n2 2", "sequences.format"),
        ("a.txt", "A000001 ,1,\nA000001 ,2,", "line 2.*already used.*line 1"),
        ("a.txt", "A000001 ,1,\n1,2,3", "line 2.*A-number"),
        ("a.txt", "A000001 ,", "no terms"),
        ("b000001.txt", "1 1\n3 2", "line 2: the index is 3, but 2"),
        ("b000001.txt", "1 1\n2 2 3", "line 2"),
        ("a.csv", "7,1,2,3\n8,2,3,4", "no header.*sequences.format"),
        ("a.csv", 'terms\n"1,2"', "column 'sequence'.*'terms'.*sequences.column"),
        ("a.csv", "sequence\n1,2,3", "line 2: .* this row has 3"),
        ("a.csv", "sequence,sequence\n1,2", "has it twice"),
        ("a.csv", 'name,sequence\n"a\nb",1\nc,"1,x"', "column 'sequence', line 4: term 2"),
        ("a.csv", 'id,sequence\n,"1,2"', "column 'id', line 2: the id is missing"),
        ("a.csv", 'id,sequence\na,"1,2', "line 2: this is not valid CSV"),
        ("a.parquet", "PAR1 cut short", "cannot be read"),
        ("a.db", "SQLite format 3\0 cut short", "cannot be read"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_bad_input_is_named(tmp_path: Path, name: str, text: str, message: str) -> None:
    with pytest.raises(InputError, match=message):
        read_sequences([write(tmp_path, name, text)])


def test_missing_and_truncated_files(tmp_path: Path) -> None:
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"1,2,3\n" * 99)[:-9])
    for name, message in [("none", "no such file"), ("cut.gz", "cannot be"), (".", "cannot be")]:
        with pytest.raises(InputError, match=message):
            read_sequences([tmp_path / name])


def test_the_format_settles_an_ambiguous_file(tmp_path: Path) -> None:
    files = [write(tmp_path, "a.txt", "0 5\n1 7\n")]
    assert read_sequences(files, format="lines").terms == [[0, 5], [1, 7]]
    assert read_sequences(files, format="b-file") == Sequences(["a.txt"], [[5, 7]])


def test_ids_are_unique_across_files(tmp_path: Path) -> None:
    (tmp_path / "more").mkdir()
    files = [write(folder, "a.txt", "1,2,3") for folder in (tmp_path, tmp_path / "more")]
    assert len(set(read_sequences(files).ids)) == 2
    with pytest.raises(InputError, match=r"'A000042' was already used \(.*stripped, line 4"):
        read_sequences([write(tmp_path, n, TEXTS[n][0]) for n in ("stripped", "b000042.txt")])


def test_a_long_csv_cell(tmp_path: Path) -> None:
    file = write(tmp_path, "a.csv", f'sequence\n"{f"{HUGE}," * 200}"')
    assert read_sequences([file]).terms == [[HUGE] * 200]


def test_parquet(tmp_path: Path) -> None:
    def read(columns: dict[str, Any], **options: Any) -> Sequences:
        pq.write_table(pa.table(columns), tmp_path / "a")
        return read_sequences([tmp_path / "a"], **options)

    ids, texts = zip(*ROWS, strict=True)
    assert read({"oeis_id": ids, "sequence": texts}) == BOTH
    assert read({"n": [7], "a": [[1, 2]]}, column="a", id_column="n") == Sequences(["7"], [[1, 2]])
    for cells, message in [(["1", None], "row 2.*no terms"), ([1.0], "float"), ([[1.0]], "'1.0'")]:
        with pytest.raises(InputError, match=message):
            read({"sequence": cells})
    with pytest.raises(InputError, match=r"sequences\.id"):
        read({"sequence": texts}, id_column="key")


def test_sqlite(tmp_path: Path) -> None:
    file = tmp_path / "fact #1?.db"
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute("CREATE TABLE notes (text)")
        database.execute('CREATE TABLE "my ""data" (oeis_id, sequence)')
        database.executemany('INSERT INTO "my ""data" VALUES (?, ?)', ROWS)
        assert read_sequences([file]) == BOTH
        database.execute("CREATE TABLE other (sequence)")
    assert read_sequences([file], table='my "data') == BOTH
    for table in (None, "absent"):
        with pytest.raises(InputError, match=r"sequences\.table"):
            read_sequences([file], table=table)


def test_questions(tmp_path: Path) -> None:
    file = write(tmp_path, "q.txt", f"\ufeff?,1\r\n\r\n# a\r\n1 ? {HUGE}\r\n-1, 2, ?\r\n")
    assert read_questions(file) == [[None, 1], [1, None, HUGE], [-1, 2, None]]
    assert read_questions(write(tmp_path, "q.txt", 'sep=;\n"1";"?"')) == [[1, None]]
    assert read_questions(write(tmp_path, "q.txt", "1,?\n1,2,")) == [[1, None], [1, 2, None]]
    with pytest.raises(InputError, match="line 2: 2 terms are marked"):
        read_questions(write(tmp_path, "q.txt", "1,?\n1,?,?"))


@pytest.mark.parametrize("text", ["", "?", "1,?,?", "1,2?", "1,x,?"])
def test_bad_questions(text: str) -> None:
    with pytest.raises(InputError):
        parse_question(text)
