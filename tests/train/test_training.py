"""The loop, and real torchrun."""

import os
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch
from gradient_worker import gradients
from safetensors.torch import save_file
from support import ROOT, build_arrays, pretraining, recipe_for, trainers, wait_for

from seqtab.ads.paper.model import PaperEmbedder
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ids import original_ids
from seqtab.data.outputs import read_embeddings, write_embeddings
from seqtab.demo import write_ads_project
from seqtab.errors import DivergedError
from seqtab.schemas.training import MEETING_PLACE, Job, TrainingRecord
from seqtab.tasks.launch.launcher import launch
from seqtab.tasks.launch.torchrun import TrainerError, torchrun
from seqtab.train.loop import train
from seqtab.train.ranks import Ranks
from seqtab.train.steps import prefetch


@pytest.fixture
def on_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def setup(arrays, folder, action="pretrain", name="sequence-tab-mlm", steps=16):
    data = Arrays.open(arrays)
    recipe = recipe_for(data, name, size="tiny", steps=steps, batch=16)
    recipe.write(folder / "recipe.json")
    job = Job(
        model=name,
        action=action,
        arrays=arrays,
        recipe=folder / "recipe.json",
        weights=folder / "weights.safetensors",
        scratch=folder / "scratch",
    )
    return pretraining(data, recipe, Ranks()), job


@pytest.mark.usefixtures("warm_children")
def test_two_ranks_give_the_gradient_of_one(arrays, tmp_path, on_cpu):
    worker = [
        str(ROOT / "tests/train" / "gradient_worker.py"),
        str(arrays),
        str(tmp_path / "two.pt"),
    ]
    torchrun(worker, 2, tmp_path / "a #meeting?")
    two, one = torch.load(tmp_path / "two.pt"), gradients(arrays, Ranks())
    assert one["sequence-mlm", 7]["cls"].abs().max() > 1e-3
    torch.testing.assert_close(two, one, atol=2e-5, rtol=1e-4)


@pytest.mark.usefixtures("warm_children")
def test_export_writes_every_user_exactly_once(tmp_path, on_cpu):
    project = write_ads_project(tmp_path, users=7)
    arrays = build_arrays(project, "bots=null", "labels=null")
    work, job = setup(arrays, tmp_path, "export")
    save_file(work.model.state_dict(), job.weights)
    launch(job, processes=2)

    parts = sorted(job.scratch.glob("part-*"))
    assert [len(np.load(part)) for part in parts] == [3, 4]
    ids, file = original_ids(arrays), tmp_path / "embeddings.parquet"
    write_embeddings("user_id", [ids[:2], ids[2:]], parts, file)
    assert ids.to_pylist() == list(range(100_000, 100_007))
    expected = PaperEmbedder(work.model, Arrays.open(arrays), work.recipe, Ranks())(np.arange(7))
    np.testing.assert_allclose(read_embeddings(file), expected.detach(), atol=1e-5)


def test_two_ranks_learn_like_one_and_listen_on_loopback_alone(arrays, tmp_path, on_cpu):
    work, job = setup(arrays, tmp_path)
    reported, listening = [], set()

    def report(point):
        reported.append(point)
        for process in psutil.Process().children(recursive=True):
            if "seqtab.train" in " ".join(process.as_dict(["cmdline"])["cmdline"] or []):
                sockets = process.as_dict(["net_connections"])["net_connections"] or []
                listening.update(s.laddr.ip for s in sockets if s.status == "LISTEN")

    launch(job, 2, report)
    two, one = TrainingRecord.read(job.record), train(work, Ranks(), tmp_path / "c", lambda _: None)
    assert (two.ranks, two.backend, two.history) == (2, "gloo", reported)
    assert listening == {"127.0.0.1"}
    np.testing.assert_allclose(two.curve("validation"), one.curve("validation"), rtol=2e-3)
    assert two.curve("validation")[-1][1] < two.curve("validation")[0][1]


@pytest.mark.parametrize("name", ["seqtab", "sequence-tab-mlm"])
def test_a_run_continues_from_its_checkpoint_to_the_same_weights(arrays, tmp_path, name):
    unbroken, broken, resumed = (setup(arrays, tmp_path, name=name)[0] for _ in range(3))
    expected = train(unbroken, Ranks(), tmp_path / "unbroken.pt", lambda _: None)

    def crash(point):
        if point.step == 11:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(broken, Ranks(), tmp_path / "broken.pt", crash)
    reported = []
    assert train(resumed, Ranks(), tmp_path / "broken.pt", reported.append) == expected
    assert reported[0].step == 11
    torch.testing.assert_close(
        resumed.model.state_dict(), unbroken.model.state_dict(), atol=0, rtol=0
    )


@pytest.mark.usefixtures("warm_children")
def test_a_run_resumes_on_another_number_of_ranks(arrays, tmp_path, on_cpu):
    (unbroken, job), (broken, _) = (setup(arrays, tmp_path, name="seqtab") for _ in range(2))
    expected = train(unbroken, Ranks(), tmp_path / "unbroken.pt", lambda _: None)
    job.scratch.mkdir()
    with pytest.raises(ZeroDivisionError):
        train(broken, Ranks(), job.scratch / "checkpoint.pt", lambda point: 1 / (point.step - 9))
    launch(job, 2, (reported := []).append)
    resumed = TrainingRecord.read(job.record)
    assert (reported[0].step, resumed.ranks) == (9, 2)
    np.testing.assert_allclose(resumed.curve("validation"), expected.curve("validation"), rtol=1e-4)


def test_prefetched_batches_are_the_same_and_in_order(arrays, tmp_path):
    work, _ = setup(arrays, tmp_path, name="seqtab")
    built = [batch.inputs.aggregates for batch in prefetch(work, range(3, 16), Ranks())]
    expected = [work.training_batch(step).inputs.aggregates for step in range(3, 16)]
    torch.testing.assert_close(built, expected, atol=0, rtol=0, equal_nan=True)


def test_a_loss_that_is_not_finite_stops_the_run(arrays, tmp_path):
    work, _ = setup(arrays, tmp_path)
    work.model.cls.data.fill_(float("nan"))
    with pytest.raises(DivergedError, match="step 0"):
        train(work, Ranks(), tmp_path / "c.pt", lambda _: None)


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.usefixtures("warm_children")
def test_a_ranks_own_error_is_raised(arrays, tmp_path, on_cpu, processes):
    _, job = setup(arrays, tmp_path, "export")
    with pytest.raises(TrainerError, match=r"^FileNotFoundError.*weights\.safetensors"):
        launch(job, processes)


@pytest.mark.parametrize("victim", ["torchrun", "Rank"])
@pytest.mark.usefixtures("warm_children")
def test_a_kill_under_torchrun_is_named_and_leaves_no_process(arrays, tmp_path, on_cpu, victim):
    _, job = setup(arrays, tmp_path, steps=100_000)

    def kill(point):
        if point.step == 0:
            agent, rank, _ = trainers(job.scratch)
            (agent if victim == "torchrun" else rank).kill()

    with pytest.raises(TrainerError, match=f"^{victim}.* was killed by signal 9"):
        launch(job, 2, kill)
    wait_for(lambda: not trainers(job.scratch), 20)


@pytest.mark.usefixtures("warm_children")
def test_an_exporting_rank_does_not_wait_for_the_others(arrays, tmp_path, on_cpu):
    work, job = setup(arrays, tmp_path, "export")
    save_file(work.model.state_dict(), job.weights)
    job.scratch.mkdir()
    job.write(tmp_path / "job.json")
    second_of_two = {"TORCHELASTIC_RUN_ID": "seqtab", "WORLD_SIZE": "2", "RANK": "1"}
    environment = os.environ | second_of_two | {MEETING_PLACE: str(tmp_path / "ranks")}
    command = [sys.executable, "-m", "seqtab.train", tmp_path / "job.json"]
    subprocess.run(command, env=environment, check=True, timeout=200)
    assert len(np.load(job.scratch / "part-00001.npy")) == 60


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["seqtab", "sequence-tab-mlm", "sequence-gpt"])
def test_training_on_every_gpu_with_nccl_and_bf16(arrays, tmp_path, name):
    _, job = setup(arrays, tmp_path, name=name, steps=40)
    launch(job, None)
    record = TrainingRecord.read(job.record)
    assert (record.backend, record.precision) == ("nccl", "bf16")
    assert record.ranks == torch.cuda.device_count()
    assert record.curve("validation")[-1][1] < record.curve("validation")[0][1]
