"""What a CPU can show of the GPU path. Tensors on the meta device have no values, and take it."""

import pickle
import subprocess
import sys
import tomllib
from contextlib import nullcontext

import pytest
import torch
from support import ROOT, STORED, pretraining, recipe_for
from torch.overrides import TorchFunctionMode

import seqtab
from seqtab.bertis.arrays import SequenceArrays
from seqtab.bertis.synthetic import corpus_of
from seqtab.data.encode.arrays import Arrays
from seqtab.nn import devices
from seqtab.pipeline.runner import Runner
from seqtab.registry import MODELS
from seqtab.schemas.project.synthetic import Synthetic
from seqtab.schemas.training import Job
from seqtab.tasks.launch.torchrun import process_count
from seqtab.tasks.stages.training import Trainer
from seqtab.train.ranks import Ranks
from seqtab.train.steps import backward

META = Ranks(device=torch.device("meta"))


class Copies(TorchFunctionMode):
    """Notes for each copy from the host to the device whether it would block."""

    def __init__(self):
        super().__init__()
        self.blocking = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if isinstance(result, torch.Tensor) and result.is_meta:
            from_host = not getattr(args[0], "is_meta", False) if args else False
            if name == "new_tensor" or (name in ("to", "tensor", "as_tensor") and from_host):
                self.blocking.append(not (kwargs or {}).get("non_blocking"))
        return result


@pytest.mark.parametrize("name", MODELS)
def test_a_step_never_waits_for_its_device(arrays, name, monkeypatch):
    if MODELS[name].flow == "ads":
        data = Arrays.open(arrays)
    else:
        data = SequenceArrays.of(corpus_of(Synthetic(count=50)))
    work = pretraining(data, recipe_for(data, name, size="tiny", batch=16), META)
    model, batch = work.model.to(META.device), work.training_batch(0)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    with Copies() as copies:
        backward(model, batch, META)
    assert all(parameter.grad.is_meta for parameter in model.parameters())
    assert not any(copies.blocking)
    assert 0 < len(copies.blocking) <= 5  # only indices; the features came with the batch


@pytest.fixture
def old_driver(monkeypatch):
    """A machine with two GPUs, which torch counts but cannot start."""

    def init():
        raise RuntimeError("The NVIDIA driver on your system is too old.")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_has_driver", lambda: True)
    monkeypatch.setattr(devices.metadata, "version", lambda _: "2.13.0")
    monkeypatch.setattr(devices, "_ask_torch", devices._ask_torch.__wrapped__)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "init", init)


def test_all_agree_that_an_old_driver_means_no_gpu(old_driver, tmp_path, monkeypatch):
    def answers():
        return Runner(tmp_path).has_gpu(), Trainer(None, 1, None).has_gpu(), process_count(None)

    assert answers() == (False, False, 1) and Ranks.alone() == Ranks()
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    assert answers() == (True, True, 2)


def test_training_says_why_it_does_not_use_the_gpu(arrays, old_driver, tmp_path, caplog):
    recipe_for(Arrays.open(arrays), "sequence-gpt", size="tiny", steps=1).write(tmp_path / "recipe")
    files = {name: tmp_path / name for name in ("recipe", "weights", "scratch")}
    Runner(tmp_path).train("", Job(model="sequence-gpt", action="pretrain", arrays=arrays, **files))
    assert "torch cannot use the GPU. The NVIDIA driver on your system is too old." in caplog.text


def test_a_model_that_has_moved_to_a_device_unpickles_on_the_cpu():
    model = seqtab.load(STORED / "seqtab/model")
    weights = {name: value.clone() for name, value in model._loaded.network.state_dict().items()}
    model._loaded.network.to(META.device)
    restored = pickle.loads(pickle.dumps(model))._loaded.network.state_dict()
    torch.testing.assert_close(restored, weights, atol=0, rtol=0)


def gpu_benchmark(folder, monkeypatch, program, *arguments):
    """Run a program that starts benchmarks/gpu.py. Its ranks too can import only four libraries."""
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    (rule,) = (each for each in contracts["contracts"] if each["name"].startswith("Training nodes"))
    absent = {*rule["forbidden_modules"], "httpx", "pandas", "psutil", "ray"}
    for library in absent - {"filelock"}:  # which comes with torch
        (folder / f"{library}.py").write_text(f"raise ModuleNotFoundError(name={library!r})")
    monkeypatch.setenv("PYTHONPATH", f"{folder}:{ROOT / 'benchmarks'}")
    command = [sys.executable, *program, "--tiny", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_gpu_benchmark_rehearses_every_model(tmp_path, monkeypatch):
    done = gpu_benchmark(tmp_path, monkeypatch, [ROOT / "benchmarks/gpu.py"])
    assert done.returncode == 0, done.stdout + done.stderr
    for name in MODELS:
        assert f"| {name} | Speed on skewed lengths | " in done.stdout


def test_the_gpu_benchmark_fails_if_tiles_mix_their_sequences(tmp_path, monkeypatch):
    program = """
import gpu
from seqtab.nn import attention
attend = attention.attend_packed
attention.attend_packed = lambda mask, qkv: attend(mask | True, qkv)
gpu.Session.check_training = gpu.Session.check_compiled = lambda *_: None
gpu.main()
"""
    done = gpu_benchmark(tmp_path, monkeypatch, ["-c", program], "--models=bertis")
    assert done.returncode == 1
    for check in ("A step in float32", "A step in bf16", "Embeddings"):
        assert f"| bertis | {check} | FAILED: error" in done.stdout
