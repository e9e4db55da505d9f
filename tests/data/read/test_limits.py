"""Past a limit, and on mangled files, the answer is a refusal: never a crash or a hang."""

import csv
import gzip
import io
import random
import resource
import subprocess
import sys
import zipfile

import pytest
from support import write_project
from test_reading import FEATURES, SAVED, column, rows_in, saved

from seqtab.data import sql
from seqtab.data.read.days import day_of
from seqtab.data.read.formats.delimited import Delimited
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.numbers import number_in
from seqtab.data.read.staging import stage
from seqtab.errors import InputError
from seqtab.project.loading import load_project
from seqtab.schemas.project.reading import Reading

CAPPED = """
import sys
from pathlib import Path
from seqtab import InputError
from seqtab.data.prepare.ingest import check_headers
from seqtab.data.prepare.sources import sources_of
from seqtab.project.loading import load_project

for project in sys.argv[1:]:
    try:
        check_headers(sources_of(load_project(Path(project))).values())
    except InputError as error:
        print(error)
"""


def test_each_limit_is_a_refusal_within_capped_memory_and_time(tmp_path):
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w") as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.filelist[0].file_size = 2**31 + 1
    tables = {
        "line.csv.gz": gzip.compress(b"x" * 2**24) * 300,  # 5 GB on one line
        "wide.csv": ",".join(f"c{i}" for i in range(20_000)),
        "wider.csv": "a," * 5_000_000,
        "deep.jsonl": '{"a":' * 40 + "1" + "}" * 40,
        "deeper.jsonl": '{"a":' + "[" * 1_000_000,
        "bomb.xlsx": bomb.getvalue(),
    }
    laughs = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(30))
    projects = [
        f"{{flow: ads, events: {{path: {saved(tmp_path, c, n)}}}}}" for n, c in tables.items()
    ]
    projects += ["a0: &a0 x\n" + laughs, "a: &a [*a]", "[" * 100_000, "#" * 2**21]

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))

    files = [saved(tmp_path, content, f"{i}.yaml") for i, content in enumerate(projects)]
    lines = subprocess.check_output(
        [sys.executable, "-c", CAPPED, *files], preexec_fn=cap, text=True
    )
    assert ["the limit of" in line for line in lines.splitlines()] == [True] * len(projects), lines


def test_a_long_cell_is_read_and_a_longer_one_is_refused(tmp_path):
    assert column(tmp_path, ["x" * 3_000_000], "text") == ["x" * 3_000_000]
    with pytest.raises(InputError, match=r"line 2.*limit"):
        column(tmp_path, ["x" * 2**24], "text")


def mangled(content, rng):
    data = bytearray(content if isinstance(content, bytes) else content.encode())
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        pieces = [
            *(bytes([byte]) for byte in b"\"',;:\n\r\t -/.09e[{&*!\0\xff\xe9"),
            b"9" * 30,
            b"",
        ]
        data[at : at + rng.randint(0, 2)] = rng.choice(pieces)
    return bytes(data)


def test_mangled_tables_and_project_files_are_read_or_refused(tmp_path):
    rng, outcomes = random.Random(0), set()
    project = write_project(
        tmp_path, {}, events={"path": "e.csv", "features": FEATURES}
    ).read_text()
    record = '{"user_id": 1, "time": 1704067200.5, "price": 1.5, "note": "a", "x": {"y": [1]}}\n'
    cases = [("e.csv", rng.choice(list(SAVED.values())), rows_in) for _ in range(60)]
    cases += [("e.jsonl", record, rows_in)] * 30 + [("p.yaml", project, load_project)] * 300
    for name, content, read in cases:
        try:
            outcomes.add((name, bool(read(saved(tmp_path, mangled(content, rng), name)))))
        except InputError:
            outcomes.add((name, False))
    assert len(outcomes) == 6


def test_the_quick_csv_reader_and_the_careful_one_agree(tmp_path):
    rng, read = random.Random(0), 0
    with sql.database() as db:
        for number in range(200):
            lines = io.StringIO()
            cells = [
                ["".join(rng.choices('ab ,"\n', k=rng.randint(0, 3))) for _ in "xyz"] for _ in "123"
            ]
            csv.writer(lines, lineterminator="\n").writerows(cells)
            body = mangled(lines.getvalue(), rng) if number % 2 else lines.getvalue().encode()
            try:
                raw = Delimited(saved(tmp_path, b"x,y,z\n" + body), Wanted("t", "xyz", Reading()))
                staged = db.table(stage(db, raw, [0, 1, 2], f"t{number}").name).fetchall()
            except InputError:
                assert number % 2
                continue
            careful = [row for _, row in raw.rows([0, 1, 2])]
            assert [[cell or None for cell in row] for row in staged] == careful, body
            read += 1
    assert read > 100


def test_random_numbers_and_days_read_back_in_each_spelling():
    rng = random.Random(0)
    numbers = [
        round(rng.uniform(-1, 1) * 10 ** rng.randint(0, 9), rng.randint(0, 4)) for _ in range(300)
    ]
    with sql.database() as db:
        for group, mark in (",.", ".,", " ,", "'."):
            texts = [f"{n:,}".translate(str.maketrans(",.", group + mark)) for n in numbers]
            query = f"SELECT {number_in('x', mark)} FROM (SELECT unnest(?) AS x)"
            assert [n for (n,) in db.execute(query, [texts]).fetchall()] == numbers
    for _ in range(300):
        day = day_of(f"{rng.randint(1940, 2039)}-{rng.randint(1, 12)}-{rng.randint(1, 28)}", None)
        for pattern, order in (("%d/%m/%y", "dmy"), ("%-m-%-d-%Y", "mdy"), ("%b %-dth, %Y", None)):
            assert day_of(day.strftime(pattern), order) == day
