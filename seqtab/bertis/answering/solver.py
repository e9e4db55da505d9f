"""Answers questions with a network, with the exact rules, or with both."""

import math
from collections.abc import Sequence
from pathlib import Path

from seqtab.bertis.answering.evidence import NETWORK, gather_evidence
from seqtab.bertis.answering.predictor import Network, Question
from seqtab.bertis.answering.questions import Case
from seqtab.bertis.answering.ranking import Candidate, Ranking, fit_ranking
from seqtab.registry import model_named
from seqtab.schemas.bertis_recipes import SequenceRecipe, read_recipe

RANKING = "ranking.safetensors"


def load_network(recipe: SequenceRecipe, weights: Path | None) -> Network:
    """Load a network that answers questions. Without weights, it is untrained."""
    return model_named(recipe.name).predictor(recipe, weights)


def trained_network(trained: Path) -> Network:
    return load_network(read_recipe(trained / "recipe.json"), trained / "weights.safetensors")


def network_alone(network: Network, questions: Sequence[Question], k: int) -> list[list[Candidate]]:
    return [
        [Candidate(value, math.exp(log_prob), NETWORK) for value, log_prob in best]
        for best in network.candidates(questions, k)
    ]


def fit_on(cases: Sequence[Case], network: Network | None) -> Ranking:
    """Fit the ranking of proposals. Without a network, it ranks those of the rules alone."""
    evidence = gather_evidence([c.terms for c in cases], [c.proposals for c in cases], network)
    return fit_ranking(evidence, [case.truth for case in cases])


def best_for(cases: Sequence[Case], ranking: Ranking, network: Network | None) -> list[Candidate]:
    evidence = gather_evidence([c.terms for c in cases], [c.proposals for c in cases], network)
    return [ranked[0] for ranked in ranking.rank(evidence)]
