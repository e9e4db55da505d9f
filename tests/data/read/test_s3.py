"""Inputs on a real S3 server: SeaweedFS, on loopback."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow.fs import S3FileSystem
from support import BIN, STORED, rebuilt, wait_for

import seqtab
from seqtab.cli import main
from seqtab.data.read.files import file_warnings
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.places import s3
from seqtab.data.read.places.copies import Copies
from seqtab.demo import write_ads_project
from seqtab.errors import InputError
from seqtab.project.loading import load_project
from seqtab.schemas.project.reading import Reading
from seqtab.tasks.launch.processes import child_process
from seqtab.tasks.launch.server import free_port

WEED = shutil.which("weed", path=f"{BIN.parent / 'seaweedfs/bin'}{os.pathsep}{os.environ['PATH']}")
pytestmark = pytest.mark.skipif(not WEED, reason="needs SeaweedFS: see docs/development.md")


@pytest.fixture(scope="module")
def put(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("s3"), set()
    while len(ports) < 8:  # the system can offer the same free port twice
        ports.add(free_port())
    port = ports.pop()
    keys = {"accessKey": "key", "secretKey": "secret"}
    admin = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [admin]}))
    command = [WEED, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += [f"-s3.config={folder / 's3.json'}", f"-s3.port={port}", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=100"]
    command += ["-volume.preStopSeconds=0", "-master.peers=none"]
    others = ("master.port", "volume.port", "filer.port")
    command += [
        f"-{n}={ports.pop()}" for n in (*others, *(f"{n}.grpc" for n in (*others, "s3.port")))
    ]
    with (
        pytest.MonkeyPatch.context() as patch,
        child_process(command, os.environ, folder / "log") as weed,
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", url := f"http://127.0.0.1:{port}")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, str(folder / "absent"))
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "key")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        service = S3FileSystem(
            endpoint_override=url, region="us-east-1", allow_bucket_creation=True
        )

        def put(name, content):
            with service.open_output_stream(f"logs/{name}", compression=None) as stream:
                stream.write(content)

        def ready():
            with suppress(OSError):
                service.create_dir("logs")
                put("ready", b"yes")
                return True

        wait_for(ready)
        yield put
        weed.kill()


def urls_at(url, copies):
    return [
        copies.origins[file] for file in copies.find(Path(url), Wanted("events", [], Reading()))
    ]


def test_prefixes_and_globs_find_what_they_would_on_a_disk(put, tmp_path):
    for name in ("a.csv", "b.txt", "day=1/c.csv", "day=1/_SUCCESS", "_tmp/d.csv"):
        put(f"tree/{name}", b"x")
    put("tree/day=1_$folder$", b"")
    put("tree/day=2/part-0.csv", b"")
    expected = {
        "": ["a.csv", "b.txt", "day=1/c.csv"],
        "/b.txt": ["b.txt"],
        "/*.csv": ["a.csv"],
        "/day=?/[a-c].*": ["day=1/c.csv"],
        "/**/c.csv": ["day=1/c.csv"],
        "/**/*.csv": ["a.csv", "day=1/c.csv"],
        "/*": ["a.csv", "b.txt", "day=1/c.csv"],
    }
    run = Copies(tmp_path)
    for pattern, names in expected.items():
        assert urls_at(f"s3://logs/tree{pattern}", run) == [f"s3://logs/tree/{n}" for n in names]
    put("odd/a[1].csv", b"x")
    assert urls_at("s3://logs/odd/a[1].csv", run) == ["s3://logs/odd/a[1].csv"]
    copies, hidden, empty = file_warnings({"events": Path("s3://logs/tree")}, run)
    assert "'a.csv' and 'b.txt' are identical" in copies and "'_tmp'" in hidden
    assert "no bytes, which are skipped: 'day=2/part-0.csv'" in empty


def test_a_run_reads_objects_again_only_when_they_change(put, server, tmp_path):
    project = write_ads_project(tmp_path, users=50)
    events = pl.read_parquet(tmp_path / "events.parquet")
    put("events/one.csv", events[:300].write_csv().encode())
    put("events/two.csv", events[300:].write_csv().encode())
    arguments = (
        "--stage=validate",
        "--set=labels=null",
        "--set=bots=null",
        "--set=events.path=s3://logs/events/",
    )
    server.run(project, *arguments)
    (profile,) = tmp_path.glob(".seqtab/validate/*/profile.json")
    assert json.loads(profile.read_text())["events"] == len(events)

    put("events/two.csv", events[300:].with_columns(price=pl.lit("dear")).write_csv().encode())
    done = server.call("seqtab", "run", project, *arguments)
    assert done.returncode == 2 and "s3://logs/events/two.csv, column 'price', row 1" in done.stderr
    put("events/two.csv", events[300:].write_csv().encode())
    assert not rebuilt(server.run(project, *arguments))
    assert len(list(tmp_path.glob(".seqtab/download/*/"))) == 3


def test_init_and_embed_take_urls(put, tmp_path):
    put("new/events.csv", (STORED / "events.csv").read_bytes())
    url, model = "s3://logs/new/events.csv", seqtab.load(STORED / "seqtab/model")
    assert model.embed(url, STORED / "users.csv").equals(
        model.embed(STORED / "events.csv", STORED / "users.csv")
    )
    assert main(["init", url, "-o", str(tmp_path / "p.yaml")]) == 0
    assert url in (tmp_path / "p.yaml").read_text()
    assert load_project(tmp_path / "p.yaml").events.path == Path(url)
    with pytest.raises(InputError, match=r"^s3://logs/old: no such object"):
        model.embed("s3://logs/old")


def test_wrong_credentials_are_bad_input(put, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InputError, match="AWS credentials"):
        urls_at("s3://logs/ready", Copies(tmp_path))


def test_a_profile_gives_the_endpoint_and_the_region_of_one_client(put, monkeypatch, tmp_path):
    for number in range(3):
        put(f"three/{number}.csv", f"{number}".encode())
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    (tmp_path / "config").write_text(
        f"[profile work]\nendpoint_url = {endpoint}\nregion = eu-north-1\n"
        "aws_access_key_id = key\naws_secret_access_key = secret\n"
    )
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    client, calls, run = s3._client(), [], Copies(tmp_path)
    # This is checked before any request, so that none can leave the machine.
    assert (client.meta.endpoint_url, client.meta.region_name) == (endpoint, "eu-north-1")
    client.meta.events.register("before-call.s3", lambda model, **_: calls.append(model.name))
    assert urls_at("s3://logs/three/*.csv", run) == urls_at("s3://logs/three/*.csv", run)
    assert not file_warnings({"events": Path("s3://logs/three/*.csv")}, run)
    assert calls == ["ListObjectsV2", *["GetObject"] * 3]


def test_a_delta_table_is_read_through_its_log(put, tmp_path):
    events = pl.read_csv(STORED / "events.csv").with_columns(part=pl.lit("a b"))
    write_deltalake(lake := tmp_path / "lake", events, partition_by=["part"])
    DeltaTable(lake).delete("price > 20")
    for file in filter(Path.is_file, lake.rglob("*")):
        put(str(file.relative_to(tmp_path)), file.read_bytes())
    (file,) = Copies(tmp_path).find(Path("s3://logs/lake"), Wanted("events", [], Reading()))
    kept = events.remove(pl.col("price") > 20)
    assert pl.read_parquet(file).sort("time").equals(kept.sort("time")) and len(kept) < len(events)
