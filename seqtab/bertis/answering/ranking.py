"""The ranking: a small network that learns to choose among the proposals for a gap.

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
from seqtab.data.integrity import reporting_damage
from seqtab.data.ragged import Ints, offsets_of, row_indices_of
from seqtab.train.rng import batch_at, steps_per_epoch

_WIDTH = 96
_BATCH, _INFERENCE_BATCH = 128, 1024
_EPOCHS, _MIN_STEPS = 12, 100
_RATE = 4e-3


class RankedValue(NamedTuple):
    """The strongest proposal of a value for the gap, and that value's probability."""

    proposal: Proposal
    probability: float

    @property
    def value(self) -> int:
        return self.proposal.value

    @property
    def source(self) -> str:
        return self.proposal.source


class _EvidenceBatch(NamedTuple):
    kinds: Tensor  # [proposals, 2] the codes of the rule and of its variant
    features: Tensor  # [proposals, features]
    value_of: Tensor  # [proposals]
    counts: Ints  # [questions] how many distinct values each has


class Ranking(nn.Module):
    """Scores proposals. `names` are the rules and variants seen in fitting; others embed as 0."""

    def __init__(self, names: list[str], features: int) -> None:
        super().__init__()
        self.names, self.codes = names, {name: code for code, name in enumerate(names, 1)}
        self.kinds = nn.Embedding(len(names) + 1, _WIDTH, padding_idx=0)
        self.kinds.weight.data *= 0.3
        self.numbers = nn.Linear(features, _WIDTH)
        self.proposal = nn.Sequential(nn.GELU(), nn.Linear(_WIDTH, _WIDTH), nn.GELU())
        self.strength = nn.Linear(_WIDTH, 1)
        self.value = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, 1))

    def forward(self, batch: _EvidenceBatch) -> tuple[Tensor, Tensor]:
        """Return [questions, 1 + values] log-probabilities, "none" first, and the strengths."""
        states = self.proposal(self.kinds(batch.kinds).sum(1) + self.numbers(batch.features))
        strengths = self.strength(states)[:, 0]  # [proposals]
        values = int(batch.counts.sum())
        together = torch.zeros(values).index_add(0, batch.value_of, strengths.clamp(-30, 30).exp())
        pooled = torch.zeros(values, _WIDTH).index_add(0, batch.value_of, states)
        logits = together.log() + self.value(pooled.tanh())[:, 0]  # [values]
        owners = row_indices_of(batch.counts)
        table = torch.full((len(batch.counts), 1 + batch.counts.max()), -torch.inf)
        table[:, 0] = 0
        table[owners, 1 + np.arange(values) - offsets_of(batch.counts)[owners]] = logits
        return table.log_softmax(1), strengths

    @torch.no_grad()
    def rank(self, evidence: Sequence[Evidence]) -> list[list[RankedValue]]:
        """Return every proposed value of each question, best first."""
        ranked = []
        for start in range(0, len(evidence), _INFERENCE_BATCH):
            batch = evidence[start : start + _INFERENCE_BATCH]
            table, strengths = self(_collate(batch, [self.kinds_of(each) for each in batch]))
            parts = strengths.split([len(each.proposals) for each in batch])
            for each, row, strength in zip(batch, table.exp().tolist(), parts, strict=True):
                weakest_first = (each.proposals[i] for i in strength.argsort().tolist())
                strongest = {proposal.value: proposal for proposal in weakest_first}
                found = [
                    RankedValue(strongest[value], probability)
                    for value, probability in zip(each.values, row[1:], strict=False)
                ]
                ranked.append(sorted(found, key=lambda candidate: -candidate.probability))
        return ranked

    def kinds_of(self, evidence: Evidence) -> Ints:
        """Return the codes of each proposal's rule and variant, [proposals, 2]."""
        names = map(_names, evidence.proposals)
        return np.array([[self.codes.get(name, 0) for name in pair] for pair in names], np.int64)

    def save(self, file: Path) -> None:
        save_file(self.state_dict(), file, {"names": json.dumps(self.names)})

    @classmethod
    def load(cls, file: Path) -> Self:
        with reporting_damage(file), torch.random.fork_rng(devices=[]):
            with safe_open(file, "pt") as stored:
                names = json.loads(stored.metadata()["names"])
            weights = load_file(file)
            ranking = cls(names, weights["numbers.weight"].shape[1])
            ranking.load_state_dict(weights)
        return ranking


def fit_ranking(evidence: Sequence[Evidence], truths: Sequence[int]) -> Ranking:
    """Train a ranking to choose the true value, or "none" where no proposal has it."""
    names = sorted({name for each in evidence for p in each.proposals for name in _names(p)})
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        ranking = Ranking(names, evidence[0].features.shape[1])
    kinds = [ranking.kinds_of(each) for each in evidence]
    pairs = zip(evidence, truths, strict=True)
    targets = torch.tensor([e.values.index(t) + 1 if t in e.values else 0 for e, t in pairs])
    steps = max(_MIN_STEPS, _EPOCHS * steps_per_epoch(len(evidence), _BATCH))
    optimiser = torch.optim.AdamW(ranking.parameters(), _RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, steps, pct_start=0.1)
    for step in range(steps):
        rows = batch_at(step, len(evidence), _BATCH, 0).tolist()
        table, _ = ranking(_collate([evidence[i] for i in rows], [kinds[i] for i in rows]))
        nn.functional.nll_loss(table, targets[rows]).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return ranking


def _names(proposal: Proposal) -> tuple[str, str]:
    return proposal.rule, f"via {proposal.variant}"


def _collate(evidence: Sequence[Evidence], kinds: Sequence[Ints]) -> _EvidenceBatch:
    counts = np.array([len(each.values) for each in evidence])
    value_of = [each.value_of + at for each, at in zip(evidence, offsets_of(counts), strict=False)]
    parts = (kinds, [each.features for each in evidence], value_of)
    joined_kinds, features, values = (torch.from_numpy(np.concatenate(part)) for part in parts)
    return _EvidenceBatch(joined_kinds, features, values, counts)
