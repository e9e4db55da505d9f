"""Folders and globs: every file is read once, or the user is told."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from seqtab.data.read.files import find_files
from seqtab.errors import InputError


@pytest.fixture
def data():
    """Outside pytest's own folder, which no other account may enter."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        for file in ("data/a.csv", "data/day=1/b.csv", "elsewhere/c.csv"):
            (Path(name) / file).parent.mkdir(exist_ok=True)
            (Path(name) / file).write_text(file)
        yield Path(name) / "data"


def names(location):
    return [file.name for file in find_files(location)]


@pytest.mark.parametrize("pattern", ["", "**/*.csv"])
def test_linked_folders_are_read_and_no_file_twice(data, pattern):
    (data / "more").symlink_to("../elsewhere")
    (data / "latest").symlink_to("day=1")
    (data / "newest.csv").symlink_to("a.csv")
    (data / "day=1/up").symlink_to("..")
    assert names(data / pattern) == ["a.csv", "b.csv", "c.csv"]


@pytest.mark.parametrize("pattern", ["", "*.csv", "**/*.csv"])
def test_a_dangling_link_is_named(data, pattern):
    (data / "gone.csv").symlink_to("nowhere.csv")
    with pytest.raises(InputError, match=r"gone.csv: this links to nowhere.csv, which does not"):
        find_files(data / pattern)
    assert names(data / "a*.csv") == ["a.csv"]


@pytest.mark.parametrize("mode", [0o000, 0o444])
@pytest.mark.parametrize("pattern", ["", "*/*.csv", "**/*.csv"])
def test_an_unreadable_folder_is_named(data, pattern, mode):
    (data / "day=1").chmod(mode)
    account = os.geteuid()
    os.seteuid(account or 65534)  # root may read anything
    try:
        with pytest.raises(InputError, match=r"day=1.*cannot be read \(Permission denied\)"):
            find_files(data / pattern)
    finally:
        os.seteuid(account)


def test_a_glob_stays_out_of_sparks_temporary_folders_unless_it_names_them(data):
    shutil.copytree(data / "day=1", data / "_temporary/0")
    assert names(data / "**/*.csv") == names(data) == ["a.csv", "b.csv"]
    assert not any("_temporary" in str(file) for file in find_files(data / "**/*.csv"))
    assert names(data / "_temporary/*/*.csv") == names(data / "_*/*/*.csv") == ["b.csv"]


def test_a_partition_or_a_matching_file_may_start_with_an_underscore(data):
    (data / "day=1").rename(data / "_day=1")
    (data / "_extra.csv").write_text("x")
    assert names(data) == ["b.csv", "a.csv"]
    assert names(data / "*.csv") == ["_extra.csv", "a.csv"]
