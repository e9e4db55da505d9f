"""What the training loop is told, and what it tells."""

from pathlib import Path
from typing import Literal

from seqtab.schemas.base import Schema

# The environment variable that tells ranks to meet through a file instead of a TCP port.
MEETING_PLACE = "SEQTAB_MEETING_PLACE"
Optimiser = Literal["adam", "muon", "rmsprop", "sgd"]


class EncoderShape(Schema):
    width: int
    blocks: int
    heads: int
    feedforward: int
    norm: Literal["pre", "post"] = "pre"
    dropout: float = 0.0


class Optimisation(Schema):
    steps: int
    batch: int  # examples over all ranks
    learning_rate: float
    optimiser: Optimiser = "adam"
    schedule: Literal["constant", "warmup-decay"] = "constant"
    clip: float | None = None  # the largest norm of a gradient
    seed: int = 0
    keep_best: bool = False  # the weights with the lowest validation loss, and not the last


class Job(Schema):
    """One torchrun call."""

    model: str  # its name in the registry
    action: Literal["pretrain", "export"]
    arrays: Path
    recipe: Path
    weights: Path  # written by pretrain, read by export
    scratch: Path  # the checkpoint, progress and exported parts; it outlives a failed attempt
    start: Path | None = None  # weights from which pretraining sets out
    rows: Path | None = None  # a .npy file of the only rows to export

    @property
    def progress(self) -> Path:
        return self.scratch / "progress.jsonl"

    @property
    def notices(self) -> Path:
        """What the trainer has to say beside its losses, a line each."""
        return self.scratch / "notices.txt"

    @property
    def record(self) -> Path:
        return self.scratch / "training.json"


class Progress(Schema):
    """The loss of each head and their `total`, after `step` updates."""

    step: int
    split: Literal["train", "validation"]
    losses: dict[str, float]


class TrainingRecord(Schema):
    device: str
    backend: str
    precision: str
    ranks: int
    threads: int  # of each rank
    parameters: int
    kept_step: int
    history: list[Progress]

    @property
    def validations(self) -> list[dict[str, float]]:
        """Up to those of the weights that were kept."""
        return [
            p.losses for p in self.history if p.split == "validation" and p.step <= self.kept_step
        ]

    def curve(self, split: str, head: str = "total") -> list[tuple[int, float]]:
        points = (p for p in self.history if p.split == split and head in p.losses)
        return [(p.step, p.losses[head]) for p in points]
