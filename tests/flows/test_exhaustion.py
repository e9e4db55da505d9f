"""Full disks and Ctrl-C end each command with one sentence, and spoil no earlier file."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from support import STORED, wait_for, warm_python

from seqtab.demo import write_ads_project
from seqtab.tasks.launch.processes import child_process

EMBED = ["embed", STORED / "seqtab/model", STORED / "events.csv", "--users", STORED / "users.csv"]
# Runs each command in one process, with a full disk at `disk`. The earlier answers are on it.
ON_A_FULL_DISK = """
import contextlib, io, json, pathlib, sys, tempfile
from seqtab.cli import main
disk, outcomes = pathlib.Path("disk"), {}
for name in ("answers.txt", "vectors.csv", "vectors.parquet"):
    (disk / name).write_text("earlier")
(disk / "store").mkdir()
with contextlib.suppress(OSError):
    (disk / "ballast").write_bytes(bytes(10**6))
for name, arguments in json.loads(sys.argv[1]).items():
    tempfile.tempdir = str(disk.absolute()) if "TMPDIR" in name else None
    with contextlib.redirect_stderr(io.StringIO()) as said:
        code = main(arguments)
    left = {f.name: f.read_text() for f in disk.iterdir() if f.is_file() and f.name != "ballast"}
    outcomes[name] = code, said.getvalue(), left
pathlib.Path("outcomes.json").write_text(json.dumps(outcomes))
"""
COMMANDS = {
    "predict": ["predict", STORED / "bertis/model", "questions.txt", "-o", "disk/answers.txt"],
    "init": ["init", STORED / "events.csv", "-o", "disk/project.yaml"],
    "embed to CSV": [*EMBED, "-o", "disk/vectors.csv"],
    "embed to Parquet": [*EMBED, "-o", "disk/vectors.parquet"],
    "embed with a full TMPDIR": [*EMBED, "-o", "vectors.parquet"],
    "check with a full TMPDIR": ["check", "project.yaml"],
    "run": ["run", "project.yaml"],
}


@pytest.fixture(scope="module")
def folder(server, tmp_path_factory):
    write_ads_project(folder := tmp_path_factory.mktemp("full"), users=60)
    (folder / "questions.txt").write_text("1,2,3,4,5,?\n")
    (folder / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=150k none disk && exec "$@"'
    own_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*own_disk, "true"], cwd=folder).returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    command = [*own_disk, sys.executable, "-c", ON_A_FULL_DISK, json.dumps(COMMANDS, default=str)]
    settings = {"PREFECT_API_URL": server.url, "SEQTAB_STORE": str(folder / "disk/store")}
    subprocess.run(command, cwd=folder, env=os.environ | settings, check=True, timeout=600)
    return folder


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_is_named_and_earlier_files_stay_whole(folder, server, command):
    code, said, left = json.loads((folder / "outcomes.json").read_text())[command]
    cause = f"No space left on the disk of {folder / 'disk'}"
    assert code == 1 and said.startswith(f"seqtab: {cause}") and said.count("\n") == 1, said
    assert ("set TMPDIR" in said) == ("TMPDIR" in command)
    assert left == dict.fromkeys(("answers.txt", "vectors.csv", "vectors.parquet"), "earlier")
    if command == "run":
        assert cause in server.log() and not (folder / "runs").exists()


def test_ctrl_c_during_a_query_is_one_line(tmp_path):
    program = """
import sys
from seqtab.cli import main
from seqtab.data import sql
def endless(db, *_):
    print("reading", flush=True)
    while True:  # not one endless query, as DuckDB may finish a scan before it stops
        db.execute("SELECT sum(hash(range)) FROM range(100_000_000)").fetchall()
sql.write_parquet = endless
sys.exit(main())
"""
    log, out = tmp_path / "log", tmp_path / "out.parquet"
    command = [warm_python(), "-c", program, *EMBED, "-o", out]
    with child_process(command, os.environ, log) as process:
        wait_for(log.read_text)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)  # for the query to start
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 1
    assert log.read_text() == "reading\nseqtab: The command was interrupted.\n"
    assert not out.exists()
