"""The guide: a small network that looks at a question and says which plans to try first.

It is trained on sequences that random plans make from the catalogue's entries, so its labels are
free, and it has seen only the training split.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from seqtab.bertis.corpus import Corpus
from seqtab.bertis.formulas.known import OPERATIONS, Pairing
from seqtab.bertis.search.catalogue import Catalogue
from seqtab.bertis.search.plans import (
    DEPTH,
    HALF,
    PARTNER_STARTS,
    REST,
    STEPS,
    Floats,
    Preferences,
    all_chains,
)
from seqtab.bertis.terms import term_records
from seqtab.data.integrity import reporting_damage
from seqtab.data.ragged import Ints
from seqtab.train.rng import batch_at, steps_per_epoch

_TERMS = 24  # that it reads
_WIDE, _NARROW = 320, 128
_EXAMPLES, _EPOCHS, _BATCH, _RATE = 80_000, 5, 256, 3e-3
_TRUST = 0.7  # its share of each preference. The fixed order has the rest, as real sequences differ
_MAX_BITS = 1000
_PRIMES = (2, 3, 5, 7)
_NO_LABEL = -100  # which torch's losses ignore

Question = Sequence[int | None]


class Guide(nn.Module):
    def __init__(self, partners: int) -> None:
        super().__init__()
        self.sizes = [HALF + 1, *[len(STEPS)] * DEPTH, len(OPERATIONS), partners]
        self.fixed = Preferences.fixed(partners)
        self.body = nn.Sequential(
            nn.Linear(_features([[0, None]]).shape[1], _WIDE),
            nn.GELU(),
            nn.Linear(_WIDE, _NARROW),
            nn.GELU(),
        )
        self.heads = nn.Linear(_NARROW, sum(self.sizes))
        # It starts out as the fixed order, which is also how often each plan is generated.
        part, steps, operation, partner = self.fixed
        self.prior = torch.tensor(np.concatenate([part, *steps, operation, partner])).float()
        nn.init.zeros_(self.heads.weight)
        nn.init.zeros_(self.heads.bias)

    def forward(self, features: Tensor) -> list[Tensor]:
        """Return the logits of the part, of each step, of the operation and of the partner."""
        return list((self.heads(self.body(features)) + self.prior).split(self.sizes, 1))

    @torch.no_grad()
    def preferences(self, question: Question) -> Preferences:
        logits = self(torch.from_numpy(_features([question])))
        part, *steps, operation, partner = (each[0].softmax(0).numpy() for each in logits)
        own = zip((part, np.array(steps), operation, partner), self.fixed, strict=True)
        return Preferences(*(np.log(_TRUST * p + (1 - _TRUST) * np.exp(q)) for p, q in own))

    def save(self, file: Path) -> None:
        save_file(self.state_dict(), file)

    @classmethod
    def load(cls, file: Path, partners: int) -> Self:
        with reporting_damage(file), torch.random.fork_rng(devices=[]):
            guide = cls(partners)
            guide.load_state_dict(load_file(file))
        return guide


def train_guide(corpus: Corpus, catalogue: Catalogue) -> Guide:
    """Fit a guide to examples made from `corpus`, which must be the training split."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        guide = Guide(len(catalogue.partners))
    if not (examples := list(_examples(corpus, catalogue, guide.fixed))):
        return guide
    features = torch.from_numpy(_features([question for question, _ in examples]))
    labels = torch.tensor([label for _, label in examples])
    steps = _EPOCHS * steps_per_epoch(len(examples), _BATCH)
    optimiser = torch.optim.AdamW(guide.parameters(), weight_decay=0.1, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 50, 1 - step / steps)
        rows = torch.from_numpy(batch_at(step, len(examples), _BATCH, 0))
        heads = zip(guide(features[rows]), labels[rows].T, strict=True)
        losses = [nn.functional.cross_entropy(x, y, reduction="sum") for x, y in heads]
        torch.stack(losses).sum().backward()
        optimiser.step()
        optimiser.zero_grad()
    return guide


def _examples(
    corpus: Corpus, catalogue: Catalogue, fixed: Preferences
) -> Iterator[tuple[Question, list[int]]]:
    """Yield questions with the choices that made them. Half are chains, and half are pairs."""
    rng, count = np.random.default_rng(0), min(_EXAMPLES, 2 * len(corpus))

    def draw(scores: Floats) -> Ints:
        return rng.choice(len(scores), count, p=np.exp(scores - np.logaddexp.reduce(scores)))

    chains = all_chains()[draw(fixed.chain_scores())]
    draws = zip(draw(fixed.part), chains, draw(fixed.operation), draw(fixed.partner), strict=True)
    plain = np.flatnonzero((catalogue.entries[:, 0] >= 0) & (catalogue.entries[:, 3] < 0))
    for number, (part, chain, operation, partner) in enumerate(draws):
        # Derived sequences in the OEIS mostly come from popular ones.
        pool = catalogue.partners if rng.random() < 0.5 else plain
        formula = catalogue.formula(corpus, pool[rng.integers(len(pool))], int(rng.integers(2)))
        if number % 2:
            start = int(rng.integers(PARTNER_STARTS))
            other = catalogue.formula(corpus, catalogue.partners[partner], start)
            formula = Pairing(OPERATIONS[operation], other).around(formula)
            label = [
                part % HALF,
                int(chain[0] == 1),
                *[_NO_LABEL] * (DEPTH - 1),
                operation,
                partner,
            ]
            chain = label[1:2]
        else:
            label = [part, *chain, _NO_LABEL, _NO_LABEL]
        for step in filter(None, (STEPS[code] for code in chain[::-1])):
            formula = step.around(formula)
        terms = formula.terms(int(rng.integers(12, 2 * _TERMS).clip(max=_TERMS)))
        if len(terms) < 8 or any(
            t.denominator != 1 or int(t).bit_length() > _MAX_BITS for t in terms
        ):
            continue
        question: list[int | None] = list(map(int, terms))
        if label[0] == REST:
            question.insert(0, int(rng.integers(2)))
        elif label[0] == HALF:
            filler = corpus[int(rng.integers(len(corpus)))]
            pairs = zip(question, filler, strict=False)
            question = [term for pair in pairs for term in pair][rng.integers(2) :]
        if rng.random() < 0.5:
            question[rng.integers(len(question))] = None
        yield question, list(map(int, label))


def _features(questions: Sequence[Question]) -> NDArray[np.float32]:
    """Describe the size, growth, sign and divisors of each of the first terms."""
    padded = [term for each in questions for term in [*each, *[None] * _TERMS][:_TERMS]]
    known = np.array([term is not None for term in padded]).reshape(-1, _TERMS)
    terms = term_records(term or 0 for term in padded).reshape(-1, _TERMS)
    log, residue, n = terms["log"], terms["residue"], np.arange(_TERMS)
    growth = np.diff(log) * (known[:, 1:] & known[:, :-1])
    bend = np.diff(growth) * (known[:, 2:] & known[:, 1:-1] & known[:, :-2])
    columns = [known, np.log1p(log) / 2, np.sign(terms["value"]), np.tanh(growth / 3)]
    columns += [np.tanh(4 * growth), np.tanh(bend), np.tanh(bend * n[2:])]
    for prime in _PRIMES:
        divisible = (residue % prime == 0) & known
        # Many exponential transforms repeat modulo each prime.
        repeats = (residue[:, prime:] - residue[:, :-prime]) % prime == 0
        columns += [
            divisible,
            (repeats & known[:, prime:]).sum(1, keepdims=True)
            / known.sum(1, keepdims=True).clip(1),
        ]
    return np.concatenate(columns, 1, dtype=np.float32)
