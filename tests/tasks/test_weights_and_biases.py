"""The real W&B client, when its server, its helper process or the home folder is missing."""

import os
import re
import subprocess

from support import wandb_log, warm_python

from seqtab.tasks.launch.server import free_port


def test_an_unreachable_or_broken_wandb_is_noted_and_training_goes_on(tmp_path):
    program = f"""
import pathlib, psutil
from seqtab.tasks.tracking.weights_and_biases import Progress, Tracker, Tracking
tracker = Tracker(Tracking(mode="online"), pathlib.Path({str(tmp_path)!r}), {{}})
with tracker.training("a", {{}}) as log:
    log(Progress(step=1, split="train", losses={{"total": 1.0}}))
    print(tracker.mode)
    for service in psutil.Process().children():
        service.kill()
        service.wait()
    log(Progress(step=2, split="train", losses={{"total": 1.0}}))
print(tracker.mode, *(failure.what for failure in tracker.failures), sep="; ")
"""
    closed = {"WANDB_BASE_URL": f"http://127.0.0.1:{free_port()}", "WANDB_INIT_TIMEOUT": "2"}
    environment = os.environ | closed | {"WANDB_API_KEY": "0" * 40}
    done = subprocess.run(
        [warm_python(), "-c", program],
        env=environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"cannot go online.*\noffline\nW&B failed.*\ndisabled", done.stdout, re.DOTALL)
    assert "; The upload to W&B; Logging to W&B" in done.stdout


def test_wandb_needs_no_home_folder_and_refers_to_a_model_by_its_whole_path(tmp_path):
    program = f"""
import pathlib
from seqtab.report.page import write_failures_alone
from seqtab.tasks.tracking.weights_and_biases import Tracker, Tracking
folder = pathlib.Path({str(tmp_path)!r})
write_failures_alone([], folder)
(folder / "metrics.json").write_text("{{}}")
(model := folder / "run #1/model").mkdir(parents=True)
(model / "weights.bin").write_text("1")
(tracker := Tracker(Tracking(), folder, {{}})).report(folder, {{}}, {{"seqtab": model}})
print(tracker.failures, bool(tracker.sync_command()))
"""
    usual = {name: x for name, x in os.environ.items() if not name.startswith(("WANDB_", "XDG_"))}
    command, environment = [warm_python(), "-c", program], usual | {"HOME": os.devnull}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[] True\n", "")
    (run,) = tmp_path.glob("wandb/*/wandb/offline-run-*")
    assert "run%20%231/model/weights.bin" in wandb_log(run)
