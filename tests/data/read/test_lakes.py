"""Delta tables and Hive partitions, as their writers leave them."""

import gzip
import json
import shutil
import struct
import tempfile
import uuid
import zlib
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake
from support import ingested, write_project

from seqtab.cli import main
from seqtab.data.prepare.sources import sources_of
from seqtab.data.read.files import file_warnings
from seqtab.data.scans import scan
from seqtab.errors import InputError
from seqtab.pipeline import ads_stages
from seqtab.pipeline.runner import Runner
from seqtab.project.loading import load_project
from seqtab.tasks.cache.store import Store
from seqtab.tasks.stages.inputs import StoredCopies

EVENTS = pl.DataFrame(
    {
        "user_id": [f"u{n % 12}" for n in range(60)],
        "time": [datetime(2024, 3, 1 + n // 3, n % 24, tzinfo=UTC) for n in range(60)],
        "price": [n * 1.25 for n in range(60)],
        "kind": ["view", "a/b c", None] * 20,
        "shelf": [1, 2] * 30,
    }
)
FEATURES = {"price": "numeric", "kind": "categorical", "shelf": "numeric"}


def sources_in(folder, path, features=FEATURES):
    events = {"path": path, "features": features}
    return sources_of(load_project(write_project(folder, {}, events=events)))


def rows_in(folder, path, features=FEATURES):
    tables = ingested(sources_in(folder, path, features), Path(tempfile.mkdtemp(dir=folder)))
    return scan(tables.events).collect().rows()


def rows_of(events, folder):
    events.write_parquet(folder / "plain.parquet")
    return rows_in(folder, "plain.parquet")


def cached_ingest(folder, path):
    """Ingest with the store, but without Prefect."""
    run, store = Runner(folder), Store(folder / "store")
    run.obtain, run.copies = store.obtain, StoredCopies(store)
    return ads_stages.ingest(run, "events", sources_in(folder, path)["events"])


def guesses(folder, path):
    assert main(["init", str(folder / path), "-o", str(folder / "guessed.yaml")]) == 0
    return load_project(folder / "guessed.yaml").events.features


def test_a_delta_table_has_the_rows_that_its_log_gives_it(tmp_path):
    lake = tmp_path / "lake"
    write_deltalake(lake, EVENTS[:20].drop("price"), partition_by=["kind"])
    write_deltalake(lake, EVENTS[20:], mode="append", schema_mode="merge")
    (table := DeltaTable(lake)).optimize.compact()
    table.create_checkpoint()
    table.delete("user_id = 'u3'")
    lake = lake.rename(tmp_path / "my lake [1]")
    expected = pl.concat(
        [EVENTS[:20].with_columns(price=None), EVENTS[20:]], how="vertical_relaxed"
    )
    assert rows_in(tmp_path, lake.name) == rows_of(expected.remove(user_id="u3"), tmp_path)
    assert guesses(tmp_path, lake.name).keys() == FEATURES.keys()
    assert not file_warnings({"events": lake})


def test_rows_that_a_deletion_vector_marks_stay_deleted(tmp_path):
    """Databricks deletes rows in this way, which `deltalake` reads but does not write."""
    write_deltalake(lake := tmp_path / "lake", EVENTS)
    first = lake / "_delta_log/00000000000000000000.json"
    (added,) = (a["add"] for a in map(json.loads, first.read_text().splitlines()) if "add" in a)
    # Delta's magic number, and a roaring bitmap of one container with the rows 0 and 7.
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 0, 7)
    stored = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (lake / f"deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(stored)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "cardinality": 2}
    features = dict.fromkeys(("readerFeatures", "writerFeatures"), ("deletionVectors",))
    actions = [
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": vector | {"sizeInBytes": len(bitmap)}}},
    ]
    first.with_stem(f"{1:020}").write_text("\n".join(map(json.dumps, actions)))
    assert rows_in(tmp_path, "lake") == rows_of(pl.concat([EVENTS[1:7], EVENTS[8:]]), tmp_path)


def test_only_a_new_version_of_a_delta_table_is_read_again(tmp_path):
    write_deltalake(tmp_path / "lake", EVENTS)
    assert [cached_ingest(tmp_path, "lake").cached for _ in range(2)] == [False, True]
    DeltaTable(tmp_path / "lake").delete("price > 10")
    assert len(scan(cached_ingest(tmp_path, "lake").folder).collect()) == 9


def test_a_delta_table_is_never_read_in_part_or_past_its_log(tmp_path):
    write_deltalake(tmp_path / "all/lake", EVENTS, partition_by=["shelf"])
    for path in ("all", "all/lake/**/*.parquet", "all/lake/*", "all/lake/shelf=1"):
        with pytest.raises(InputError, match=r"all/lake: this is a Delta table.*exactly this"):
            rows_in(tmp_path, path)
    with pytest.raises(InputError, match=r"all/lake, column 'cost': not among the columns \('user"):
        rows_in(tmp_path, "all/lake", {"cost": "numeric"})
    shutil.rmtree(tmp_path / "all/lake/shelf=2")
    with pytest.raises(InputError, match=r"all/lake: this Delta table cannot be read.*shelf=2"):
        rows_in(tmp_path, "all/lake")


@pytest.mark.parametrize(
    ("marker", "kind"),
    [(".hoodie/hoodie.properties", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_other_tables_with_a_log_are_refused(tmp_path, marker, kind):
    EVENTS.write_parquet(tmp_path / "lake/data/a.parquet", mkdir=True)
    (tmp_path / "lake" / marker).parent.mkdir()
    (tmp_path / "lake" / marker).write_text("{}")
    with pytest.raises(InputError, match=f"{kind} table"):
        rows_in(tmp_path, "lake/**/*.parquet")


def write_partitions(folder, suffix, keep=False):
    for (kind, shelf), rows in EVENTS.group_by("kind", "shelf"):
        name = {None: "__HIVE_DEFAULT_PARTITION__", "a/b c": "a%2Fb%20c"}.get(kind, kind)
        (part := folder / f"kind={name}/shelf={shelf}/part-0.{suffix}").parent.mkdir(parents=True)
        rows = rows if keep else rows.drop("kind", "shelf")
        {"parquet": rows.write_parquet, "csv": rows.write_csv, "jsonl": rows.write_ndjson}[suffix](
            part
        )


@pytest.mark.parametrize(
    ("suffix", "keep"), [("parquet", False), ("parquet", True), ("csv", False), ("jsonl", False)]
)
def test_hive_partitions_become_columns(tmp_path, suffix, keep):
    write_partitions(tmp_path / "lake", suffix, keep)
    assert rows_in(tmp_path, "lake") == rows_of(EVENTS, tmp_path)
    assert rows_in(tmp_path, "lake/kind=v*") == rows_of(EVENTS.filter(kind="view"), tmp_path)


def test_init_finds_the_columns_of_partitions(tmp_path):
    write_partitions(tmp_path / "lake", "parquet")
    assert guesses(tmp_path, "lake").keys() == FEATURES.keys()


def test_a_partition_is_part_of_what_its_files_say(tmp_path):
    write_partitions(lake := tmp_path / "lake", "parquet")
    before = cached_ingest(tmp_path, "lake")
    (lake / "kind=view").rename(lake / "kind=visit")
    assert cached_ingest(tmp_path, "lake").files != before.files
    shutil.copytree(lake / "kind=visit", lake / "kind=buy")
    assert not file_warnings({"events": lake})  # these files are no duplicates


@pytest.mark.parametrize("path", ["parts", "parts/*"])
def test_empty_parts_and_markers_do_no_harm(tmp_path, path):
    (parts := tmp_path / "parts").mkdir()
    EVENTS.write_csv(parts / "part-1.csv")
    for name in ("_SUCCESS", "_$folder$", "day_$folder$", "part-0.csv", "part-2.parquet"):
        (parts / name).touch()
    (parts / "part-3.csv.gz").write_bytes(gzip.compress(b""))
    (parts / "part-4.csv").write_text("\r\n")
    assert rows_in(tmp_path, path) == rows_of(EVENTS, tmp_path)
    (warning,) = file_warnings({"events": tmp_path / path})
    assert "no bytes, which are skipped: 'part-0.csv' and 'part-2.parquet'" in warning
    (parts / "part-1.csv").write_text("")
    with pytest.raises(InputError, match="the file is empty"):
        rows_in(tmp_path, path)


def test_a_folder_of_different_tables_is_answered_with_their_files(tmp_path, capsys):
    (tmp_path / "export").mkdir()
    EVENTS.write_csv(tmp_path / "export/events.csv")
    (tmp_path / "export/customers.csv").write_text("user_id,tier,age\nu1,gold,30\n")
    assert main(["init", str(tmp_path / "export"), "-o", str(tmp_path / "p.yaml")]) == 2
    message = capsys.readouterr().err
    assert "events.csv" in message and "customers.csv" in message and "different tables" in message
