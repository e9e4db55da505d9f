"""The bertis flow and the sweep, through the command line, against a real Prefect server."""

import json
import re
import shutil
import subprocess
import sys
from math import comb
from random import Random
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import QUICK, RULES, command_of, rebuilt, stages_in, write_project

import seqtab
from seqtab.cli import main
from seqtab.data.outputs import read_embeddings

HUGE = 10**300 + 7


def sequences():
    random = Random(0)
    for number in range(400):
        a, b = random.randrange(1, 900), random.randrange(1, 900)
        kind = number // 10 % 4
        if kind == 0:
            yield [a * n * n + b for n in range(52)]
        elif kind == 1:
            yield [a * 2**n + b * 3**n for n in range(52)]
        elif kind == 2:
            yield [a, b, a - b] * 17 + [a]
        else:
            yield [random.randrange(10**6) for _ in range(52)]


TERMS = list(sequences())
IDS = [f"A{number:06}" for number in range(400)]
NOISE = {"test": TERMS[30], "validation": TERMS[31], "train": TERMS[32]}


@pytest.fixture(scope="module")
def first(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequences")
    rows = [f"{id} ,{','.join(map(str, terms))},\n" for id, terms in zip(IDS, TERMS, strict=True)]
    labels = [f"{id},{4 * (number // 10 % 4 == 2)}\n" for number, id in enumerate(IDS)]
    files = {
        "stripped": "".join(rows),
        "labels.csv": "oeis_id,periodic\n" + "".join(labels),
        "names": f"# A comment\n{IDS[32]} Noise, or the # of nothing\n{IDS[30]} Held out\n",
        "sample.txt": "1,4,9,16,25,36,49,64,81\n5,17,3,99,12,41\n",
    }
    project = write_project(
        folder,
        files,
        flow="bertis",
        sequences={"path": "stripped"},
        sample={"path": "sample.txt"},
        names={"path": "names"},
        labels={"path": "labels.csv", "yes_from": 3},
        models=["bertis", "bertis-thesis"],
        train={"size": "tiny"},
        wandb={"mode": "offline"},
    )
    output, out = server.run(project, *QUICK), folder / "runs/project"
    metrics = json.loads((out / "metrics.json").read_text())
    return SimpleNamespace(folder=folder, project=project, out=out, output=output, metrics=metrics)


@pytest.fixture(scope="module")
def moved(first, tmp_path_factory):
    return shutil.copytree(first.out / "bertis/model", tmp_path_factory.mktemp("moved") / "model")


@pytest.fixture(scope="module")
def model(moved):
    return seqtab.load(moved)


def test_the_report_has_the_network_the_rules_and_both(first):
    assert first.metrics["data"]["sequences"] == {"train": 320, "validation": 40, "test": 40}
    rules = first.metrics["baselines"]["tests"]
    ours, thesis = first.metrics["models"].values()
    for test in ("masked", "last"):
        # A quarter of the sequences are noise, and a formula gives all the others.
        assert rules[test]["answers"]["rules"]["exact"]["value"] == 0.75
        assert ours["tests"][test]["answers"]["both"]["exact"]["value"] == 0.75
        assert ours["tests"][test]["answers"]["network"]["exact"]["value"] < 0.3
        for result in (rules[test], ours["tests"][test]):
            assert [result["confirmed"][key]["value"] for key in ("share", "right")] == [0.75, 1]
        assert sum(ours["tests"][test]["sources"].values()) == 30
        assert list(thesis["tests"][test]["answers"]) == ["network"]
    assert ours["tests"]["sample"]["answers"]["both"]["exact"]["value"] == 0.5
    assert ours["categories"]["trained"]["mean"]["value"] > 0.9
    assert first.metrics["baselines"]["trees"]["mean"]["value"] > 0.9
    assert set(ours["next_part"]) == {"random", "matched"}
    for shown in (first.output, (first.out / "report.html").read_text()):
        assert "bertis, network and rules" in shown and "rules alone" in shown


def test_the_model_folder_gives_the_exported_embeddings(first, model):
    file = first.out / "bertis/embeddings.parquet"
    assert pq.read_table(file)["id"].to_pylist() == IDS
    np.testing.assert_allclose(model.embed(TERMS[:50]), read_embeddings(file)[:50], atol=1e-4)


def test_look_up_and_search_know_the_training_split_alone(model):
    for split, terms in NOISE.items():
        best = model.candidates([*terms[:20], None, *terms[21:]], 50)
        found = ["lookup" in c.source for c in best if c.value == terms[20]]
        assert found == ([True] if split == "train" else [])
        nearest = model.nearest(terms, 1000)
        assert len(nearest) == 320 and (nearest[0].terms == terms) == (split == "train")
    assert (nearest[0].id, nearest[0].similarity) == (IDS[32], pytest.approx(1, abs=1e-3))


def test_candidates_are_ranked_and_name_their_source(model):
    found = model.candidates("3, 12, 27, 48, 75, ?, 147, 192, 243, 300", 4)
    assert found[0].value == 108 and found[0].source.split()[0] in RULES
    chances = [candidate.probability for candidate in found]
    assert len(found) == 4 and chances == sorted(chances, reverse=True) and sum(chances) <= 1
    assert model.extend([HUGE * n * n for n in range(12)], 2) == [HUGE * 144, HUGE * 169]
    assert 0 < model.follows("1,2,3", np.array([4, 5, 6])) < 1


@pytest.mark.parametrize(
    "question", ["?", "1,?,?", "1,x,?", [1, 2.0, None], [None], [], 7, [10**1000, None]]
)
def test_a_bad_question_is_an_input_error(model, question):
    with pytest.raises(seqtab.InputError):
        model.predict(question)


def test_explained_answers_are_exact_json_and_the_same_as_in_python(moved, model, tmp_path):
    lines = [",".join(map(str, terms)) for terms in ([HUGE * n for n in range(9)], TERMS[32][2:22])]
    lines.append("5, 17, ?, 99")
    (tmp_path / "in.txt").write_text("\n".join(lines))
    arguments = ["predict", moved, tmp_path / "in.txt", "-o", tmp_path / "out", "--explain"]
    assert main(list(map(str, arguments))) == 0
    line, known, guess = answers = list(
        map(json.loads, (tmp_path / "out").read_text().splitlines())
    )
    assert list(line) == ["value", "probability", "source", "confirmed", "explanation", "next"]
    assert (line["value"], line["next"]) == (9 * HUGE, [HUGE * n for n in range(10, 15)])
    assert line["explanation"] == f"a(n) = {HUGE}*n for n >= 0" and line["confirmed"] is True
    cited = 'a is A000032 from its 3rd term. A000032 is "Noise, or the # of nothing"'
    assert (known["explanation"], known["next"]) == (cited, TERMS[32][23:28])
    assert guess["confirmed"] is False and guess["explanation"].startswith("A guess")
    assert "Held out" not in (moved / "known/names.json").read_text()
    for text, written in zip(lines, answers, strict=True):
        chance = pytest.approx(written["probability"], abs=1e-4)
        assert model.candidates(text)[0]._asdict() == written | {"probability": chance}
    assert model.predict([HUGE * n for n in range(9)]) == 9 * HUGE


def test_the_thesis_answers_without_rules(first):
    thesis = seqtab.load(first.out / "bertis-thesis/model")
    assert {candidate.source for candidate in thesis.candidates("1,2,?,4")} == {"network"}
    assert thesis.nearest(NOISE["train"], 3)[0].similarity == pytest.approx(1, abs=1e-2)


def predict(model, folder, text):
    (folder / "in.txt").write_text(text)
    command = command_of("seqtab", "predict", model, folder / "in.txt", "-o", folder / "out.txt")
    return subprocess.run(command, capture_output=True, text=True)


def test_predict_fills_a_gap_anywhere_and_a_bad_line_keeps_old_answers(moved, tmp_path):
    terms, lines = [str(HUGE * comb(n + 2, 2)) for n in range(20)], []
    for gap in (0, 7, 19):
        lines.append(",".join([*terms[:gap], "?", *terms[gap + 1 :]]))
    assert predict(moved, tmp_path, "\n".join(lines)).returncode == 0
    answers = (tmp_path / "out.txt").read_text()
    assert answers.split() == [terms[0], terms[7], terms[19]]
    done = predict(moved, tmp_path, "1,2,?\n1,2.5,?\n")
    assert done.returncode == 2 and "in.txt, line 2: term 2 is '2.5'" in done.stderr
    assert (tmp_path / "out.txt").read_text() == answers


def test_answering_needs_no_table_or_pipeline_library(moved):
    heavy = {"prefect", "wandb", "duckdb", "polars", "sklearn", "pyarrow"}
    script = (
        f"import seqtab, sys; seqtab.load({str(moved)!r}).predict('1,2,?'); print(*sys.modules)"
    )
    assert not heavy & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


@pytest.mark.parametrize(
    "file", ["model.json", "weights.safetensors", "ranking.safetensors", "known/corpus/codes.npy"]
)
def test_a_damaged_model_folder_names_the_file(moved, tmp_path, file):
    folder = shutil.copytree(moved, tmp_path / "model")
    (folder / file).write_bytes(b"{")
    with pytest.raises(seqtab.InputError, match=file):
        seqtab.load(folder)


def test_a_second_run_is_cached_and_a_new_sample_refits_nothing(first, server, tmp_path):
    folder = shutil.copytree(
        first.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("wandb")
    )
    output = server.run(folder / "project.yaml", *QUICK, cold=True)
    assert set(stages_in(output).values()) == {"Cached"} and "wandb sync" in output
    (folder / "sample.txt").write_text("1,2,3,4\n")
    output = server.run(
        folder / "project.yaml", *QUICK, "--stage=evaluate", "--set=models=[bertis]"
    )
    assert rebuilt(output) == {"ingest sample", "validate", "propose", "evaluate bertis"}


def test_a_sweep_maps_cached_trials_and_survives_one_that_diverges(first, server, tmp_path):
    arguments = [
        *("sweep", first.project, *QUICK, "--set=models=[bertis-thesis]", "--out", tmp_path),
        *("--jobs=2", "--vary=train.optimiser=[rmsprop, sgd]"),
    ]
    done = server.call("seqtab", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    good, diverged = json.loads((tmp_path / "metrics.json").read_text())["trials"]
    assert good["settings"] == ["train.optimiser=rmsprop"] and diverged["scores"] is None
    expected = first.metrics["models"]["bertis-thesis"]["last_validation_loss"]
    assert good["scores"]["last_validation_loss"] == expected
    assert "masked exact" in good["scores"]["figures"]
    assert "data:image/png" in (tmp_path / "report.html").read_text()
    assert re.search(r"wandb sync \S+", done.stdout)

    arguments[-1] = "--vary=train.optimiser=[rmsprop]"
    assert server.call("seqtab", *arguments).returncode == 0
    assert server.latest_tasks(15)["trial 1/1"]["state_name"] == "Cached"
