"""Answers questions with a network, with the exact rules, or with both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field

from seqtab.bertis.answering.evidence import NETWORK, gather_evidence
from seqtab.bertis.answering.predictor import Network, Question
from seqtab.bertis.answering.questions import Case
from seqtab.bertis.answering.ranking import RankedValue, Ranking, fit_ranking
from seqtab.bertis.rules.proposal import Proposal, Support
from seqtab.data.integrity import reporting_damage
from seqtab.registry import model_named
from seqtab.schemas.base import Schema
from seqtab.schemas.bertis_recipes import SequenceRecipe, read_recipe

RANKING, RULES_RANKING, MIXTURE = "ranking.safetensors", "rules.safetensors", "mixture.json"
_HELD_OUT = 6  # one case in this many chooses the network's weight
_WEIGHTS = (0.0, 0.25, 0.5, 0.75)

_Answers = list[list[RankedValue]]


class Mixture(Schema):
    network_weight: float = Field(ge=0, le=1)


@dataclass(frozen=True)
class Solver:
    """Mixes two rankings: one that knows only the rules, and one that also hears the network."""

    rules: Ranking
    both: Ranking
    weight: float  # of `both`

    @classmethod
    def fit(cls, cases: Sequence[Case], network: Network) -> Self:
        """Fit both rankings, and give the network as much weight as held-out cases justify."""
        rules, both, held_out = fit_on(cases, None), fit_on(cases, network), cases[1::_HELD_OUT]
        asked = [case.terms for case in held_out], [case.proposals for case in held_out]
        alone, heard = rank(*asked, rules, None), rank(*asked, both, network)
        right = [
            [
                _mixed(first, second, weight)[0].value == case.truth
                for first, second, case in zip(alone, heard, held_out, strict=True)
            ]
            for weight in _WEIGHTS
        ]
        last = np.array([case.terms[-1] is None for case in held_out], bool)
        return cls(rules, both, _WEIGHTS[best_weight(np.array(right, int), last)])

    def answers(
        self, questions: Sequence[Question], proposals: Sequence[list[Proposal]], network: Network
    ) -> _Answers:
        """Return every proposed value of each question, best first."""
        alone = rank(questions, proposals, self.rules, None)
        heard = rank(questions, proposals, self.both, network)
        return [_mixed(*pair, self.weight) for pair in zip(alone, heard, strict=True)]

    def save(self, folder: Path) -> None:
        self.rules.save(folder / RULES_RANKING)
        self.both.save(folder / RANKING)
        Mixture(network_weight=self.weight).write(folder / MIXTURE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with reporting_damage(folder / MIXTURE):
            weight = Mixture.read(folder / MIXTURE).network_weight
        return cls(Ranking.load(folder / RULES_RANKING), Ranking.load(folder / RANKING), weight)


def best_weight(right: np.ndarray, last: np.ndarray) -> int:
    """Return the row of `right`, [weights, cases], that gains most on the first, the rules alone.

    It may lose neither on the `last` terms nor on the others. Of equals, the first wins.
    """
    gains = right - right[0]
    harmless = (gains[:, last].sum(1) >= 0) & (gains[:, ~last].sum(1) >= 0)
    return int((gains.sum(1) * harmless).argmax())


def load_network(recipe: SequenceRecipe, weights: Path | None) -> Network:
    """Load a network that answers questions. Without weights, it is untrained."""
    return model_named(recipe.name).predictor(recipe, weights)


def trained_network(trained: Path) -> Network:
    return load_network(read_recipe(trained / "recipe.json"), trained / "weights.safetensors")


def network_alone(network: Network, questions: Sequence[Question], k: int) -> _Answers:
    return [
        [RankedValue(Proposal(value, NETWORK, Support()), math.exp(log)) for value, log in best]
        for best in network.candidates(questions, k)
    ]


def fit_on(cases: Sequence[Case], network: Network | None) -> Ranking:
    """Fit a ranking on the cases that are not held out, with or without a network."""
    kept = [case for number, case in enumerate(cases) if number % _HELD_OUT != 1]
    evidence = gather_evidence([c.terms for c in kept], [c.proposals for c in kept], network)
    return fit_ranking(evidence, [case.truth for case in kept])


def rank(
    questions: Sequence[Question],
    proposals: Sequence[list[Proposal]],
    ranking: Ranking,
    network: Network | None,
) -> _Answers:
    """Rank each question's values with one ranking. A confirmed value comes first."""
    ranked = ranking.rank(gather_evidence(questions, proposals, network))
    return [_confirmed_first(*each) for each in zip(ranked, proposals, strict=True)]


def _confirmed_first(ranked: list[RankedValue], proposals: list[Proposal]) -> list[RankedValue]:
    """Move a confirmed value to the front. The probabilities stay in their places."""
    if not (confirmed := next((p for p in proposals if p.confirmed), None)):
        return ranked
    order = [confirmed, *(each.proposal for each in ranked if each.value != confirmed.value)]
    return [RankedValue(p, each.probability) for p, each in zip(order, ranked, strict=True)]


def _mixed(alone: list[RankedValue], heard: list[RankedValue], weight: float) -> list[RankedValue]:
    mixed = {each.value: each._replace(probability=weight * each.probability) for each in heard}
    for proposal, probability in alone:
        other = mixed[proposal.value]
        strongest = other.proposal if other.probability > (1 - weight) * probability else proposal
        mixed[proposal.value] = RankedValue(
            strongest, (1 - weight) * probability + other.probability
        )
    return sorted(mixed.values(), key=lambda each: -each.probability)
