"""The learned choice among proposals.

Each proposal is scored alone, and a value's proposals are then pooled. One softmax runs over a
question's values and "none of them", so a probability says how likely the answer is to be right.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from seqtab.bertis.answering.evidence import Evidence
from seqtab.bertis.rules.proposal import Proposal
from seqtab.data.integrity import blaming_damage
from seqtab.data.ragged import Ints, offsets_of, owners_of
from seqtab.train.rng import batch_at, steps_per_epoch

_WIDTH, _BATCH, _EPOCHS, _FEWEST_STEPS, _RATE = 96, 128, 12, 100, 4e-3
_AT_ONCE = 1024


class Candidate(NamedTuple):
    """A value for the gap, the chance that it is right, and who made the best case for it."""

    value: int
    probability: float
    source: str


class _Batch(NamedTuple):
    kinds: Tensor  # [proposals, 2] the codes of the rule and of its variant
    numbers: Tensor  # [proposals, numbers]
    value_of: Tensor  # [proposals]
    counts: Ints  # [questions] values of each


class Ranking(nn.Module):
    def __init__(self, names: list[str], numbers: int) -> None:
        """`names` are the rules and variants that fitting saw. Others add nothing to a score."""
        super().__init__()
        self.names, self.codes = names, {name: code for code, name in enumerate(names, 1)}
        self.kinds = nn.Embedding(len(names) + 1, _WIDTH, padding_idx=0)
        self.kinds.weight.data *= 0.3
        self.numbers = nn.Linear(numbers, _WIDTH)
        self.proposal = nn.Sequential(nn.GELU(), nn.Linear(_WIDTH, _WIDTH), nn.GELU())
        self.strength = nn.Linear(_WIDTH, 1)
        self.value = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, 1))

    def forward(self, batch: _Batch) -> tuple[Tensor, Tensor]:
        """Log-probabilities, [questions, 1 + most values] with "none" first, and strengths."""
        states = self.proposal(self.kinds(batch.kinds).sum(1) + self.numbers(batch.numbers))
        strengths, values = self.strength(states)[:, 0], int(batch.counts.sum())
        together = torch.zeros(values).index_add(0, batch.value_of, strengths.clamp(-30, 30).exp())
        pooled = torch.zeros(values, _WIDTH).index_add(0, batch.value_of, states)
        logits = together.log() + self.value(pooled.tanh())[:, 0]  # [values]
        owners = owners_of(batch.counts)
        table = torch.full((len(batch.counts), 1 + batch.counts.max()), -torch.inf)
        table[:, 0] = 0
        table[owners, 1 + np.arange(values) - offsets_of(batch.counts)[owners]] = logits
        return table.log_softmax(1), strengths

    @torch.no_grad()
    def rank(self, evidence: Sequence[Evidence]) -> list[list[Candidate]]:
        """Every proposed value of each question, best first."""
        ranked = []
        for start in range(0, len(evidence), _AT_ONCE):
            some = evidence[start : start + _AT_ONCE]
            table, strengths = self(_batch(some, [self.kinds_of(each) for each in some]))
            parts = strengths.split([len(each.proposals) for each in some])
            for each, row, own in zip(some, table.exp().tolist(), parts, strict=True):
                # The strongest proposal of a value is written last.
                sources = {(p := each.proposals[i]).value: p for i in own.argsort().tolist()}
                found = [
                    Candidate(value, chance, source_of(sources[value]))
                    for value, chance in zip(each.values, row[1:], strict=False)
                ]
                ranked.append(sorted(found, key=lambda candidate: -candidate.probability))
        return ranked

    def kinds_of(self, evidence: Evidence) -> Ints:
        names = map(_names, evidence.proposals)
        return np.array([[self.codes.get(name, 0) for name in pair] for pair in names], np.int64)

    def save(self, file: Path) -> None:
        save_file(self.state_dict(), file, {"names": json.dumps(self.names)})

    @classmethod
    def load(cls, file: Path) -> Self:
        with blaming_damage(file), torch.random.fork_rng(devices=[]):
            with safe_open(file, "pt") as stored:
                names = json.loads(stored.metadata()["names"])
            weights = load_file(file)
            ranking = cls(names, weights["numbers.weight"].shape[1])
            ranking.load_state_dict(weights)
        return ranking


def fit_ranking(evidence: Sequence[Evidence], truths: Sequence[int]) -> Ranking:
    names = sorted({name for each in evidence for p in each.proposals for name in _names(p)})
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        ranking = Ranking(names, evidence[0].numbers.shape[1])
    kinds = [ranking.kinds_of(each) for each in evidence]
    right = torch.tensor(
        [
            e.values.index(t) + 1 if t in e.values else 0
            for e, t in zip(evidence, truths, strict=True)
        ]
    )
    steps = max(_FEWEST_STEPS, _EPOCHS * steps_per_epoch(len(evidence), _BATCH))
    optimiser = torch.optim.AdamW(ranking.parameters(), _RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, steps, pct_start=0.1)
    for step in range(steps):
        rows = batch_at(step, len(evidence), _BATCH, 0).tolist()
        table, _ = ranking(_batch([evidence[i] for i in rows], [kinds[i] for i in rows]))
        nn.functional.nll_loss(table, right[rows]).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return ranking


def source_of(proposal: Proposal) -> str:
    return proposal.rule if proposal.variant == "terms" else f"{proposal.rule} ({proposal.variant})"


def _names(proposal: Proposal) -> tuple[str, str]:
    return proposal.rule, f"via {proposal.variant}"


def _batch(evidence: Sequence[Evidence], kinds: Sequence[Ints]) -> _Batch:
    counts = np.array([len(each.values) for each in evidence])
    value_of = [each.value_of + at for each, at in zip(evidence, offsets_of(counts), strict=False)]
    parts = (kinds, [each.numbers for each in evidence], value_of)
    joined_kinds, numbers, values = (torch.from_numpy(np.concatenate(part)) for part in parts)
    return _Batch(joined_kinds, numbers, values, counts)
