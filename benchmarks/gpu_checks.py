"""The checks of gpu.py. Each compares a model on a GPU with the same model on a CPU, in float32.

A check returns its relative error. This file is also the program that torchrun starts.
"""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from plain import encoders_of, generated, generated_sequences, pad_encoders
from safetensors.torch import save_file
from torch import Tensor

from seqtab.nn import attention, encoder
from seqtab.nn.compiled import Compiled
from seqtab.registry import MODELS, model_named
from seqtab.schemas.recipes import ModelSettings
from seqtab.schemas.training import Progress, TrainingRecord
from seqtab.train.export import embed_in_batches
from seqtab.train.loop import train
from seqtab.train.objective import Objective
from seqtab.train.ranks import Ranks, join_process_group
from seqtab.train.steps import backward

CPU = Ranks()
_LONG = 300  # tokens, which no tile holds


class Float32Ranks(Ranks):
    """Computes as a GPU from before Ampere does."""

    bf16 = False


class RehearsalRanks(Ranks):
    """A CPU that stands in for a GPU."""

    bf16 = True


class Target(NamedTuple):
    """What is checked, and how large the models and their data are."""

    tiny: bool  # whether this is a rehearsal, in which a CPU imitates a GPU
    size: str
    longest: int  # events or terms
    vocabulary: int
    checked_rows: int
    checked_batch: int
    checked_steps: int
    timed_rows: int

    def arrays(self, flow: str, rows: int, full: bool = False, long: bool = False) -> Any:
        """Generate a flow's arrays. Long sequences also have terms that need float64."""
        if flow == "ads":
            longest = 8 * _LONG if long else self.longest  # most are then cut to `_LONG`
            return generated(rows, full, longest, min(self.vocabulary, 5 * rows))
        return generated_sequences(rows, *((_LONG, 10**4) if long else (self.longest, 1000)))

    @contextmanager
    def running(self, ranks: Ranks | None = None, bf16: bool = True) -> Iterator[Ranks]:
        """Yield the ranks to compute with. Within the block, a rehearsal packs tiles as a GPU."""
        ranks = ranks or (CPU if self.tiny else Ranks.alone())
        kind = (RehearsalRanks if self.tiny else Ranks) if bf16 else Float32Ranks
        tiles = patch.object(encoder, "choose_layout", attention.gpu_layout)
        with tiles if self.tiny else nullcontext():
            yield kind(ranks.rank, ranks.count, ranks.device)


GPU = Target(False, "paper", 100, 50_000, 300, 32, 8, 32_768)
REHEARSAL = Target(True, "tiny", 30, 100, 40, 8, 2, 40)


class Case:
    """A model with generated arrays and a recipe."""

    def __init__(self, name: str, arrays: Any, **settings: Any) -> None:
        self.model, self.arrays = model_named(name), arrays
        recipe = self.model.recipe(arrays, ModelSettings(**settings))
        # Each device would drop out different values.
        shape = recipe.encoder.model_copy(update={"dropout": 0.0})
        self.recipe = recipe.model_copy(update={"encoder": shape})

    @classmethod
    def small(cls, name: str, target: Target, long: bool = False) -> "Case":
        """Return a case that a CPU trains in seconds."""
        rows, batch, steps = target.checked_rows, target.checked_batch, target.checked_steps
        settings: dict[str, Any] = {}
        if long:
            rows, batch, steps = 20, 4, 1
            settings = {"max_events": _LONG, "thesis": {"window": _LONG // 2}}
        arrays = target.arrays(MODELS[name].flow, rows, long=long)
        return cls(name, arrays, size=target.size, steps=steps, batch=batch, **settings)

    def objective(self, ranks: Ranks) -> Objective:
        return self.model.objective(self.arrays, self.recipe, ranks)


class Reference:
    """A case trained briefly on the CPU, since some heads start at zero and would hide the rest."""

    def __init__(self, case: Case, target: Target, folder: Path) -> None:
        self.case, self.target, self.folder = case, target, folder
        self.work = case.objective(CPU)
        self.record = train(self.work, CPU, folder / "checkpoint.pt", lambda _: None)

    def step_error(self, bf16: bool = True, compiled: bool = False, padded: bool = False) -> float:
        """Return the largest error in a step, of any head's loss or any parameter's gradient."""
        model = copy.deepcopy(self.work.model)
        with self.target.running(bf16=bf16) as ranks:
            parameters = list(model.to(ranks.device).parameters())
            encoders = encoders_of(model).values() if compiled else ()
            for each in encoders:
                backend = "eager" if self.target.tiny else "inductor"
                each.compiled = Compiled(each.forward_packed, backend)
            model = pad_encoders(model) if padded else model
            found = _step(model, parameters, self.case.objective(ranks), ranks)
        if not all(each.compiled.fast and each.compiled.backward_tested for each in encoders):
            raise RuntimeError("The encoder was not compiled.")
        return float(np.max([*map(_largest_error, found, self._expected_step)]))

    def embedding_error(self) -> float:
        """Return the largest error of any row's embedding."""
        save_file(self.work.model.state_dict(), weights := self.folder / "weights.safetensors")

        def embeddings(ranks: Ranks) -> list[Tensor]:
            case = self.case
            embed = case.model.trained_embedder(case.arrays, case.recipe, weights, ranks)
            rows = np.concatenate(list(embed_in_batches(embed, range(len(embed)))))
            return list(torch.from_numpy(rows))

        expected = embeddings(CPU)
        with self.target.running() as ranks:
            return _largest_error(embeddings(ranks), expected)

    def training_error(self, record: TrainingRecord) -> float:
        """Return how far the validation losses lie from the CPU's, over how far those moved."""
        found, expected = (np.array(r.curve("validation"))[:, 1] for r in (record, self.record))
        return float(np.abs(found - expected).max() / np.ptp(expected))

    @cached_property
    def _expected_step(self) -> tuple[list[Tensor], list[Tensor]]:
        model = copy.deepcopy(self.work.model)
        return _step(model, list(model.parameters()), self.work, CPU)


def _step(
    model: torch.nn.Module, parameters: list[Any], work: Objective, ranks: Ranks
) -> tuple[list[Tensor], list[Tensor]]:
    """Return the losses and the summed gradients of two batches, as some tasks take turns."""
    terms = [term for step in (0, 1) for term in backward(model, work.training_batch(step), ranks)]
    return [term.total.detach().cpu() for term in terms], [p.grad.cpu() for p in parameters]


def _largest_error(found: list[Tensor], expected: list[Tensor]) -> float:
    """Return the largest relative error. A tensor near zero is measured against the mean size."""
    errors = torch.stack([(a - b).double().norm() for a, b in zip(found, expected, strict=True)])
    sizes = torch.stack([each.double().norm() for each in expected])
    return (errors / sizes.clamp(min=sizes.mean())).max().item()


class _Interruption(Exception):
    pass


def _interrupt(point: Progress) -> None:
    if point.step == 2:  # the first step has left a checkpoint
        raise _Interruption


def train_every_model(folder: Path, target: Target, names: list[str]) -> None:
    """Train each model on this rank, with an interruption, and write its record."""
    with join_process_group() as joined, target.running(joined) as ranks:
        for name in names:
            case, checkpoint = Case.small(name, target), folder / f"{name}.pt"
            with suppress(_Interruption):
                train(case.objective(ranks), ranks, checkpoint, _interrupt)
            record = train(case.objective(ranks), ranks, checkpoint, lambda _: None)
            if ranks.rank == 0:
                record.write(folder / f"{name}.json")


if __name__ == "__main__":
    train_every_model(Path(sys.argv[1]), REHEARSAL if sys.argv[2] == "tiny" else GPU, sys.argv[3:])
