"""Kills at seeded random moments. After each, a rerun must give the unbroken run's bytes.

A trial starts from a store that holds the stages before a random one, and kills the flow, torchrun
or a rank at a random moment of that stage. Every process of a trial is known by its environment.
"""

import argparse
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from sets import row

from seqtab.demo import write_ads_project
from seqtab.schemas.stages import stages_of
from seqtab.tasks.launch.server import local_server

SETTINGS = ["models=[seqtab]", "labels.columns=[purchased]", "scale.memory=3MB", "bots.fpr=0.2"]
SETTINGS += ["train={size: tiny, steps: 120, batch: 16, processes: 2}"]
STAGES = [*stages_of("ads")[:-1], "baselines", "report"]
RESULTS = (
    "seqtab/embeddings.parquet",
    "seqtab/bots.parquet",
    "seqtab/model/weights.safetensors",
    "metrics.json",
)
_MARK, _GRACE_SECONDS = "SEQTAB_FAULT_TRIAL", 10


class Attempt:
    """One `seqtab run`."""

    def __init__(self, project: Path) -> None:
        self.mark = uuid.uuid4().hex
        command = [
            Path(sys.executable).parent / "seqtab",
            "run",
            project,
            *(f"--set={s}" for s in SETTINGS),
        ]
        self.flow = psutil.Popen(
            command,
            env=os.environ | {_MARK: self.mark},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def processes(self, word: str = "") -> list[psutil.Process]:
        everyone = psutil.process_iter(["environ", "cmdline"])
        own = (p for p in everyone if (p.info["environ"] or {}).get(_MARK) == self.mark)
        return [p for p in own if word in " ".join(p.info["cmdline"] or [])]

    def finish(self) -> str:
        said, _ = self.flow.communicate()
        if self.flow.returncode:
            sys.exit(f"A run failed:\n{said}")
        return said

    def strays(self) -> int:
        _, alive = psutil.wait_procs(self.processes(), _GRACE_SECONDS)
        alive = self.processes() if alive else []  # one that nobody has reaped has no environment
        for process in alive:
            process.kill()
        return len(alive)


def trial(
    project: Path, whole: Path, stage: str, delay: float, rng: random.Random
) -> tuple[str, int]:
    """Who was killed and how, and how many processes were left behind."""
    store = project.parent / ".seqtab"
    for folder in (store, project.parent / "runs"):
        shutil.rmtree(folder, ignore_errors=True)
    # Later stages stay cached, so that a trial is short. A result that differed would miss them.
    shutil.copytree(whole, store, ignore=shutil.ignore_patterns(stage, "wandb", "digests"))
    first = Attempt(project)
    while not any(store.glob(f"{stage}/*.building")) and first.flow.poll() is None:
        time.sleep(0.01)
    time.sleep(delay)
    agents = first.processes("torch.distributed.run")
    ranks = [process for process in first.processes("seqtab.train") if process not in agents]
    victims = {"flow": [first.flow], "torchrun": agents, "rank": ranks}
    who = rng.choice([name for name, found in victims.items() if found])
    how = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
    if first.flow.poll() is not None:
        return "", first.strays()
    with suppress(psutil.NoSuchProcess):
        rng.choice(victims[who]).send_signal(how)
    if who == "flow":
        first.flow.communicate()
    else:
        first.finish()  # by its own retry
    strays, second = first.strays(), Attempt(project)
    second.finish()
    return f"{who}, {how.name}", strays + second.strays()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, outcomes = random.Random(options.seed), []
    with (
        tempfile.TemporaryDirectory() as name,
        local_server((work := Path(name)) / "server.log", home=work / "prefect") as url,
    ):
        os.environ.update(PREFECT_API_URL=url, SEQTAB_STORE=str(work / "project/.seqtab"))
        project = write_ads_project(work / "project", users=400)
        out, seconds = project.parent / "runs/project", Counter()
        for stage, took in re.findall(
            r"^(\w+) +(?!untrained)\S* +Completed in ([\d.]+)", Attempt(project).finish(), re.M
        ):
            seconds[stage] += float(took)
        expected = [(out / file).read_bytes() for file in RESULTS]
        whole = (project.parent / ".seqtab").rename(work / "whole")
        # Every stage comes up, and training, which has most to lose, comes up most.
        turns = [*STAGES, "pretrain", "pretrain", "export"]
        while len(outcomes) < options.kills:
            stage = turns[len(outcomes) % len(turns)]
            killed, strays = trial(project, whole, stage, rng.uniform(0, seconds[stage]), rng)
            if killed:
                same = [(out / file).read_bytes() for file in RESULTS] == expected
                outcomes.append((stage, killed, same, strays))
                row(len(outcomes), *outcomes[-1])
    _, killed, same, strays = zip(*outcomes, strict=True)
    print(json.dumps({"kills": Counter(killed), "same": sum(same), "strays": sum(strays)}))
    sys.exit(not all(same) or any(strays))


if __name__ == "__main__":
    main()
