"""Many small files are read in batches, with the results and the messages of one by one."""

import gzip
import tempfile
from pathlib import Path

import polars as pl
import pytest
from support import ingested, write_project

from seqtab.data.prepare.sources import sources_of
from seqtab.data.read.batches import grouping, loading
from seqtab.data.scans import scan
from seqtab.data.tables import info_of
from seqtab.errors import InputError
from seqtab.progress import watched_by
from seqtab.project.loading import load_project

COUNT, HEADER = 7, "user_id,time,price,note\n"


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr(grouping, "MANY_FILES", 2)
    monkeypatch.setattr(loading, "_RETRIED_TOGETHER", 3)


def usual(n):
    return f"{HEADER}u{n},2024-03-1{n} 10:00,{n}.5,a\nu{n},2024-03-2{n} 11:00,2,b\n"


def write_files(folder, content, name="part.csv"):
    for n in range(COUNT):
        (file := folder / f"logs/day={n}/{name}").parent.mkdir(parents=True)
        file.write_bytes(held.encode() if isinstance(held := content(n), str) else held)


def read(folder):
    features = {"price": "numeric", "note": "text", "day": "numeric"}
    project = write_project(folder, {}, events={"path": "logs", "features": features})
    sources = sources_of(load_project(project))
    events = ingested(sources, Path(tempfile.mkdtemp(dir=folder))).events
    return scan(events).collect().rows(), info_of(events).notes


def only(number, content):
    return lambda n: content if n == number else usual(n)


CASES = {
    "plain": usual,
    "line ends and marks": lambda n: "\ufeff" * (n % 2) + usual(n).replace("\n", "\r\n").rstrip(),
    "gzip": lambda n: gzip.compress(usual(n).encode()),
    "a cell of two lines": only(2, usual(2).replace(",a", ',"a\n""b"""')),
    "blank lines": only(4, usual(4).replace("a\n", "a\n\n,,,\n")),
    "no rows": only(3, HEADER),
    "another order": only(3, "note,price,time,user_id\nz,1,2024-03-01,u9\n"),
    "a footer": only(4, usual(4) + "\nExported by the shop on Monday\n"),
    "two encodings": lambda n: usual(n).replace(",a", ",café").encode(["utf-8", "cp1252"][n > 3]),
    "two decimal marks": only(5, usual(5).replace("5.5", '"5,5"')),
    "two orders of dates": lambda n: f"{HEADER}u,{['25/03', '03/25'][n > 3]}/2024,1,a\n",
}


@pytest.mark.parametrize("case", CASES)
def test_a_batch_gives_what_its_files_give_one_by_one(tmp_path, monkeypatch, case):
    write_files(tmp_path, CASES[case])
    together = read(tmp_path)
    monkeypatch.setattr(grouping, "MANY_FILES", COUNT)
    assert together == read(tmp_path) and len({row[-1] for row in together[0]}) >= COUNT - 1


@pytest.mark.parametrize("of_text", [None, 3])
def test_parquet_files_are_read_whatever_their_types(tmp_path, of_text):
    write_files(tmp_path, usual)
    expected = read(tmp_path)
    for n, file in enumerate(sorted(tmp_path.glob("logs/*/*.csv"))):
        pl.read_csv(file, infer_schema=n != of_text).write_parquet(file.with_suffix(".parquet"))
        file.unlink()
    assert read(tmp_path) == expected
    file = tmp_path / "logs/day=5/part.parquet"
    pl.read_parquet(file).with_columns(
        price=pl.Series([1, float("inf")], strict=False)
    ).write_parquet(file)
    with pytest.raises(InputError, match=r"day=5/part.parquet, column 'price', row 2: expected"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",2,", ",dear,", r"day=4/part.csv, column 'price', row 2 \(line 3\): expected a finite"),
        (",2,", ",2,x,", "day=4/part.csv, line 3: the header has 4 cells"),
        (",b", ',"b', "day=4/part.csv, line 3: this is not valid CSV"),
        ("price", "cost", "day=4/part.csv, column 'price': not among the columns"),
    ],
)
def test_an_error_names_the_file_and_the_line(tmp_path, old, new, message):
    write_files(tmp_path, only(4, usual(4).replace(old, new)))
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_plain_files_are_staged_at_once_and_show_progress(tmp_path, monkeypatch):
    write_files(tmp_path, usual)
    staged, seen, stage = [], [], loading.stage
    monkeypatch.setattr(loading, "stage", lambda *given: staged.append(given) or stage(*given))
    with watched_by(lambda *progress: seen.append(progress)):
        read(tmp_path)
    assert len(staged) == 1 and {("files read", done, COUNT) for done in range(COUNT)} <= {*seen}
