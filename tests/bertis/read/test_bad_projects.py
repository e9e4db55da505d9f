"""Mistakes in a project of sequences, in its labels and in a sweep."""

import sqlite3
from contextlib import closing

import pytest
from support import write_project

from seqtab.bertis.corpus import Corpus
from seqtab.bertis.read.categories import read_categories
from seqtab.bertis.read.validate import validate
from seqtab.cli import main
from seqtab.errors import InputError
from seqtab.project.loading import load_project
from seqtab.project.trials import plan_trials
from seqtab.schemas.project.bertis import CategoryFile
from seqtab.schemas.results.bertis import SequenceProfile


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, ["run"], "either `sequences"),
        ({"sequences": {"path": "absent.gz"}}, ["run"], "absent.gz: no such file"),
        ({"synthetic": {"cont": 5}}, ["run"], "Did you mean `count`"),
        ({"synthetic": {}, "models": ["sequence-mlm"]}, ["run"], "'bertis' or 'bertis-thesis'"),
        ({"synthetic": {}}, ["run", "--stage=bots"], "has no stage bots"),
        ({"synthetic": {}}, ["run", "--set=flow=bert"], "`flow: bertis`"),
        ({"synthetic": {}}, ["sweep", "--vary=train.batch=4"], "expected key.path=[value"),
        ({"synthetic": {}}, ["sweep", "--vary=train.batch=[4, x]"], "train.batch=x"),
    ],
)
def test_it_stops_before_a_server_starts(tmp_path, capsys, settings, arguments, message):
    project = write_project(tmp_path, {}, flow="bertis", **settings)
    assert main([*arguments, str(project)]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / ".seqtab").exists()


def test_synthetic_may_stand_inside_sequences(tmp_path):
    project = write_project(tmp_path, {}, flow="bertis", sequences={"synthetic": {"count": 7}})
    assert load_project(project).synthetic.count == 7


def test_trials_are_every_combination_for_every_model(tmp_path):
    project = write_project(tmp_path, {}, flow="bertis", synthetic={})
    vary = ["train.learning_rate=[1e-3, 0.5]", "thesis.features=[{}, {log: false, order: false}]"]
    trials = [t.project for t in plan_trials(project, vary, ["models=[bertis, bertis-thesis]"])]
    found = {(*t.models, t.train.learning_rate, t.thesis.features.log) for t in trials}
    assert len(found) == len(trials) == 8 and ("bertis", 0.001, False) in found


def categories(folder, text, **settings):
    (folder / "labels.csv").write_text(text)
    return read_categories([folder / "labels.csv"], CategoryFile(path="labels.csv", **settings))


def test_grades_booleans_and_gaps(tmp_path):
    found = categories(tmp_path, "oeis_id;a;b\nA1;3;TRUE\nA2;2.0;\n", yes_from=3)
    assert found.names == ["a", "b"]
    assert found.of(["A2", "A9", "A1"]).tolist() == [[0, -1], [-1, -1], [1, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a\nA1,1\nA2,4\n", "column 'a', line 3: expected a label, found '4'.*yes_from"),
        ("id,a\nA1,1\nA1,0\n", "column 'id', line 3: 'A1' is also in line 2"),
        ("name,a\nA1,1\n", "labels.id"),
        ("id,a\n", "no rows"),
    ],
)
def test_bad_labels(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        categories(tmp_path, text)


def test_labels_come_from_facts_own_table(tmp_path):
    with closing(sqlite3.connect(tmp_path / "fact.db")) as database:
        database.execute("CREATE TABLE t AS SELECT 'A1' oeis_id, '1,2' sequence, 1 polynomial")
    found = read_categories([tmp_path / "fact.db"], CategoryFile(path="fact.db"))
    assert (found.ids, found.names, found.values.tolist()) == (["A1"], ["polynomial"], [[1]])


def validated(folder, numbers, labels=None):
    Corpus.build([f"A{n:06}" for n in numbers], [[n, 2**60] for n in numbers]).save(folder)
    tables = {"sequences": folder}
    if labels:
        categories(folder, labels).save(folder)
        tables["labels"] = folder
    validate(tables, {name: name for name in tables}, folder)
    return SequenceProfile.read(folder / "profile.json")


def test_validation_counts_warns_and_refuses(tmp_path):
    profile = validated(tmp_path, [2, 3])
    assert (profile.beyond_2_53, profile.most_digits, len(profile.warnings)) == (0.5, 19, 2)
    with pytest.raises(InputError, match="left to train on"):
        validated(tmp_path, [10, 11])
    with pytest.raises(InputError, match="none of its ids"):
        validated(tmp_path, range(30), "id,a\n2,1\n")
    with pytest.raises(InputError, match="only one class"):
        validated(tmp_path, range(30), "id,a\nA000002,1\nA000003,0\n")
