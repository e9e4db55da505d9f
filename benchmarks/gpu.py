"""Checks every model on this machine's GPUs against the CPU, and times it beside padded PyTorch.

It needs only torch, NumPy, safetensors and pydantic, and exits with 1 if anything fails.
"""

import argparse
import gc
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1]))  # for a machine where seqtab is not installed

from gpu_checks import GPU, REHEARSAL, Case, Reference, Target
from plain import pad_encoders
from timing import Timing, in_turns

from seqtab.nn.devices import find_gpus
from seqtab.registry import MODELS
from seqtab.schemas.training import TrainingRecord
from seqtab.tasks.launch.torchrun import torchrun
from seqtab.train.optimisers import optimiser_for
from seqtab.train.steps import steps_from

ROOT = Path(__file__).resolve().parents[1]
# The largest relative errors that pass.
FLOAT32, BF16, TRAINING = 0.005, 0.15, 0.2


class Session:
    """Runs the checks and timings. One that fails does not stop the others."""

    def __init__(self, target: Target, folder: Path, minutes: float) -> None:
        self.target, self.folder, self.failures = target, folder, []
        self.began, self.minutes = time.monotonic(), minutes
        self.reference, self.arrays = cache(self._reference), cache(target.arrays)

    def attempt(self, name: str, title: str, work: Callable[[], str]) -> None:
        """Print a row of the table, with the text that `work` returns or the error it raises."""
        try:
            self._check_time()
            result = work()
        except Exception as error:
            if not isinstance(error, AssertionError | TimeoutError):
                traceback.print_exc()
            self.failures.append(f"{name} ({title})")
            result = "FAILED: " + (str(error).strip() or repr(error)).splitlines()[0]
        print(f"| {name} | {title} | {result} | {self.seconds:.0f} s |", flush=True)

    def check(self, name: str, title: str, limit: float, measure: Callable[[], float]) -> None:
        def judge() -> str:
            text = f"error {(error := measure()):.1e}, limit {limit:g}"
            if not error <= limit:  # NaN fails too
                raise AssertionError(text)
            return text

        self.attempt(name, title, judge)

    def check_uncompiled(self, name: str) -> None:
        short, long = (partial(self.reference, name, long) for long in (False, True))
        self.check(name, "A step in float32", FLOAT32, lambda: short().step_error(bf16=False))
        self.check(name, "A step in bf16", BF16, lambda: short().step_error())
        self.check(name, "A step of padded PyTorch", BF16, lambda: short().step_error(padded=True))
        self.check(name, "A step on long sequences", BF16, lambda: long().step_error())
        self.check(name, "Embeddings", FLOAT32, lambda: short().embedding_error())
        self.check(name, "Embeddings of long sequences", FLOAT32, lambda: long().embedding_error())

    def check_compiled(self, name: str) -> None:
        self.check(
            name,
            "A compiled step",
            BF16,
            lambda: self.reference(name, False).step_error(compiled=True),
        )

    def check_training(self, names: list[str]) -> None:
        """Train under torchrun: on every GPU with NCCL or, in a rehearsal, on two CPU ranks."""

        def launch() -> str:
            program = [str(ROOT / "benchmarks/gpu_checks.py"), str(self.folder), self.target.size]
            processes = 2 if self.target.tiny else None
            torchrun([*program, *names], processes, self.folder / "ranks", self._check_time)
            record = record_of(names[0])
            return f"{record.backend}, ranks: {record.ranks}"

        def record_of(name: str) -> TrainingRecord:
            return TrainingRecord.read(self.folder / f"{name}.json")

        def error_of(name: str) -> float:
            return self.reference(name, False).training_error(record_of(name))

        self.attempt("All", "torchrun", launch)
        for name in names:
            self.check(name, "Training and resuming", TRAINING, partial(error_of, name))

    def compare_speed(self, name: str, full: bool, batch: int | None) -> str:
        arrays = self.arrays(MODELS[name].flow, self.target.timed_rows, full)
        case = Case(name, arrays, size=self.target.size, steps=10_000, batch=batch)
        batch, (seconds, peak) = case.recipe.optimisation.batch, self._time_steps(case, False)
        text = f"{batch / seconds:,.0f} examples a second at batch {batch:,}, in {peak:.1f} GB."
        try:
            plain, peak = self._time_steps(case, True)
        except torch.OutOfMemoryError:
            return f"{text} Padded PyTorch runs out of memory."
        text += f" Padded: {batch / plain:,.0f} in {peak:.1f} GB."
        return f"{text} seqtab is {plain / seconds:.2f} times as fast."

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def _check_time(self) -> None:
        if self.seconds > 60 * self.minutes:
            raise TimeoutError("There was no time left for this. Raise --minutes.")

    def _reference(self, name: str, long: bool) -> Reference:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        return Reference(Case.small(name, self.target, long), self.target, folder)

    def _time_steps(self, case: Case, padded: bool) -> Timing:
        """Time the trainer's own steps, with the building of batches and the optimiser."""
        gc.collect()  # the last model may still hold the GPU's memory
        with self.target.running() as ranks:
            work = case.objective(ranks)
            model = (pad_encoders(work.model) if padded else work.model).to(ranks.device)
            optimiser = optimiser_for(model, work.optimisation)
            rounds, calls = (1, 1) if self.target.tiny else (3, 10)
            with closing(steps_from(0, work, optimiser, ranks)) as steps:
                return in_turns({"": partial(next, steps)}, rounds, calls, ranks.device)[""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--batch", type=int, help="for the timings; each model has a default")
    parser.add_argument("--minutes", type=float, default=9, help="start nothing after this long")
    parser.add_argument("--tiny", action="store_true", help="rehearse on a CPU, with tiny models")
    options = parser.parse_args()
    # The ranks inherit these.
    paths = [ROOT, ROOT / "benchmarks", *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    if options.tiny:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif not (gpus := find_gpus()).usable:
        sys.exit(f"{gpus.problem or 'torch finds no GPU.'} To rehearse on a CPU, add --tiny.")
    rehearsal = "A rehearsal on a CPU, whose timings mean nothing"
    where = rehearsal if options.tiny else torch.cuda.get_device_name()
    print(f"{where}, with torch {torch.__version__}.\n")
    print("| Model | What | Result | Done after |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        session = Session(REHEARSAL if options.tiny else GPU, Path(folder), options.minutes)
        for name in options.models:
            session.check_uncompiled(name)
        session.check_training(options.models)
        for name in options.models:  # last, because compiling takes longest
            for full in (False, True) if MODELS[name].flow == "ads" else (False,):
                batch = options.batch or (8 if options.tiny else None)
                title = f"Speed on {'full' if full else 'skewed'} lengths"
                session.attempt(name, title, partial(session.compare_speed, name, full, batch))
            session.check_compiled(name)  # after the timing, whose sizes the kernels are tuned for
    if session.failures:
        sys.exit(f"\nThese failed: {', '.join(session.failures)}.")
    print("\nEvery check passed.")


if __name__ == "__main__":
    main()
