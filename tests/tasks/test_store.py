import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from seqtab.data.read.formats.delimited import Delimited
from seqtab.pipeline.runner import scratch_of
from seqtab.tasks.cache import store as store_module
from seqtab.tasks.cache.code import dependencies
from seqtab.tasks.cache.publish import Publication
from seqtab.tasks.cache.store import Store


def write(out):
    (out / "result").write_text("42")


def test_an_entry_is_built_once_for_each_stage_and_input(tmp_path):
    store = Store(tmp_path)
    calls = [("a", 1), ("a", 1), ("a", 2), ("b", 1)]
    assert [store.obtain(s, write, reads).cached for s, reads in calls] == [
        False,
        True,
        False,
        False,
    ]


def test_runs_at_once_build_once(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        entries = list(pool.map(lambda _: Store(tmp_path).obtain("a", write, 1), range(4)))
    assert sorted(entry.cached for entry in entries) == [False, True, True, True]


@pytest.mark.parametrize("name", ["result", "manifest.json"])
@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_text("43")])
def test_a_damaged_entry_is_built_again(tmp_path, name, damage):
    store = Store(tmp_path)
    damage(store.obtain("a", write, 1).folder / name)
    entry = store.obtain("a", write, 1)
    assert not entry.cached and (entry.folder / "result").read_text() == "42"


def test_a_failed_build_leaves_only_its_scratch_for_the_next_attempt(tmp_path):
    def build(out):
        if not scratch_of(out).exists():
            scratch_of(out).mkdir()
            (out / "half").touch()
            raise OSError("passing")
        write(out)

    with pytest.raises(OSError, match="passing"):
        Store(tmp_path).obtain("a", build, 1)
    entry = Store(tmp_path).obtain("a", build, 1)
    assert list(entry.files) == ["result"] and not list(tmp_path.rglob("*.scratch"))


def test_a_remembered_digest_notices_an_edit_that_keeps_size_and_time(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "_SETTLED_SECONDS", -1)
    store, file = Store(tmp_path), tmp_path / "data"
    file.write_text("one")
    status, before = file.stat(), store.digest(file)
    with monkeypatch.context() as patch:
        patch.delattr(store_module, "hash_file")
        assert store.digest(file) == before
    while file.stat().st_ctime_ns == status.st_ctime_ns:
        file.write_text("two")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert store.digest(file) != before


def test_a_key_covers_the_code_and_libraries_that_a_stage_reaches():
    def build(out):
        from seqtab.evaluate.probe import probe

        probe(out)

    code, libraries = dependencies(build)
    assert {"seqtab.evaluate.linear", "seqtab.schemas.results.estimates"} <= set(code)
    assert not any(name.startswith("seqtab.bots") for name in code)
    assert "sklearn" in libraries and "torch" not in libraries


def test_a_key_covers_the_modules_whose_names_a_package_passes_on():
    def build(out):
        from seqtab.data.read.formats.delimited import Delimited

        Delimited(out)

    assert Delimited.__module__ in dependencies(build)[0]


def test_a_failed_publication_leaves_earlier_results_whole(tmp_path):
    def build(out):
        (out / "a").write_text("new")
        (out / "b").write_text("new")

    store, out = Store(tmp_path / "store"), tmp_path / "out"
    out.mkdir()
    (out / "a").write_text("old")
    entry, results = store.obtain("a", build, 1), Publication(store, out)
    results.add(entry, "*")
    (entry.folder / "b").unlink()
    with pytest.raises(FileNotFoundError):
        results.commit()
    assert {file.name: file.read_text() for file in out.iterdir()} == {"a": "old"}
