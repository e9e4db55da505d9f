"""Tests of `seqtab cache`, and of inputs that change while a stage reads them."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from support import ROOT

from seqtab.cli import main
from seqtab.errors import InputError, RunError
from seqtab.tasks.cache.store import Store
from seqtab.tasks.stages.inputs import of_one_moment


def write(out):
    (out / "result").write_bytes(bytes(10**6))


def filled(folder, *ages):
    """Entries of a run that has ended, last used so many days ago."""
    entries = [Store(folder).obtain("a", write, age).folder for age in ages]
    for entry, age in zip(entries, ages, strict=True):
        os.utime(entry / "manifest.json", (time.time() - age * 86_400,) * 2)
    return entries


@pytest.mark.parametrize(
    ("flags", "left"),
    [([], 2), (["--older-than=5d"], 1), (["--max-size=2.5MB"], 2), (["--max-size=0"], 0)],
)
def test_pruning_takes_the_longest_unused(tmp_path, flags, left):
    entries = filled(tmp_path, 1, 10, 40)
    (mine := tmp_path / "a/notes").mkdir()
    assert main(["cache", "prune", f"--store={tmp_path}", *flags]) == 0
    assert [entry.exists() for entry in entries] == [i < left for i in range(3)] and mine.exists()


def test_use_makes_an_entry_young(tmp_path):
    (entry,) = filled(tmp_path, 40)
    assert Store(tmp_path).obtain("a", write, 40).cached
    assert main(["cache", "prune", f"--store={tmp_path}"]) == 0 and entry.exists()


def test_what_a_running_flow_uses_or_builds_stays(tmp_path, capsys):
    used, idle = filled(tmp_path, 40, 50)
    store, building, pruned = Store(tmp_path), Event(), Event()

    def slow(out):
        write(out)
        building.set()
        pruned.wait(60)

    store.obtain("a", write, 40)
    with ThreadPoolExecutor() as pool:
        later = pool.submit(store.obtain, "b", slow, 1)
        building.wait(60)
        assert main(["cache", f"--store={tmp_path}"]) == 0
        assert main(["cache", "prune", "--max-size=0", f"--store={tmp_path}"]) == 0
        pruned.set()
    assert used.exists() and not idle.exists() and list(later.result().files) == ["result"]
    said = capsys.readouterr().out
    assert said.count("in use") == 2 and "use 2 others" in said
    assert "3 entries, which take 3.0 MB" in said


def test_a_killed_runs_lease_holds_nothing(tmp_path):
    program = (
        "import os, pathlib, sys, test_pruning as t; store = t.Store(pathlib.Path(sys.argv[1]));"
        "store.obtain('a', t.write, 1); os._exit(0)"
    )
    folders = os.pathsep.join(str(ROOT / name) for name in ("", "tests", "tests/tasks"))
    environment = os.environ | {"PYTHONPATH": folders}
    subprocess.run([sys.executable, "-c", program, tmp_path], env=environment, check=True)
    assert list(tmp_path.glob("leases/*.txt")) and list(tmp_path.glob("a/*/result"))
    assert main(["cache", "prune", "--max-size=0", f"--store={tmp_path}"]) == 0
    assert not list(tmp_path.glob("leases/*")) and not list(tmp_path.glob("a/*/"))


@pytest.mark.parametrize(
    "arguments",
    [["prune", "--older-than=soon"], ["prune", "--max-size=50"], ["--max-size=1GB"], ["--store=/"]],
)
def test_a_mistaken_command_removes_nothing(tmp_path, arguments):
    (entry,) = filled(tmp_path, 40)
    assert main(["cache", f"--store={tmp_path}", *arguments]) == 2 and entry.exists()


@pytest.mark.parametrize("error", [None, InputError("cut short")])
def test_an_input_that_changes_while_it_is_read_is_the_cause(tmp_path, error):
    (file := tmp_path / "events").write_text("one")

    def build(out):
        write(out)
        file.write_text("two")
        if error:
            raise error

    with pytest.raises(RunError, match="events changed while it was being read"):
        Store(tmp_path).obtain("a", build, 1, files=[file])
    assert not list(tmp_path.glob("a/*/"))


def test_tables_from_one_file_see_one_version_of_it(tmp_path):
    (file := tmp_path / "labels").write_text("old")
    store = Store(tmp_path)

    def build(out):
        (out / "copy").write_text(file.read_text())

    def ingest():
        labels = store.obtain("a", build, "labels", files=[file])
        file.write_text("new")
        return {"labels": labels, "humans": store.obtain("a", build, "humans", files=[file])}

    assert [(e.folder / "copy").read_text() for e in of_one_moment(store, ingest).values()] == [
        "new"
    ] * 2
