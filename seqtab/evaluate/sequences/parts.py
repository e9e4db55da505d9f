"""Measures how well a network tells a sequence's continuation from another sequence's."""

from collections.abc import Sequence
from random import Random

import numpy as np

from seqtab.bertis.answering.predictor import Network
from seqtab.bertis.answering.questions import FIRST_TERMS, sample_of
from seqtab.bertis.network.negatives import matched_negatives
from seqtab.evaluate.intervals import mean_of
from seqtab.schemas.results.estimates import Estimate


def next_part(network: Network, sequences: Sequence[list[int]], count: int) -> dict[str, Estimate]:
    """Return the balanced accuracy against random negatives, and against matched ones."""
    if not sequences:
        return {}
    size = min(FIRST_TERMS, int(np.median(list(map(len, sequences)))) // 2)  # of a part
    chosen = sample_of([terms for terms in sequences if len(terms) >= 2 * size], count, "parts")
    firsts, seconds = [s[:size] for s in chosen], [s[size : 2 * size] for s in chosen]
    if len(set(map(tuple, seconds))) < 2:
        return {}
    rng = Random(0)

    def any_other(true_part: list[int]) -> list[int]:
        while (other := rng.choice(seconds)) == true_part:
            pass
        return other

    def accepted(parts: list[list[int]]) -> np.ndarray:
        return network.follows(list(zip(firsts, parts, strict=True))) > 0.5

    negatives = {
        "random": list(map(any_other, seconds)),
        "matched": [seconds[index] for index in matched_negatives(seconds)],
    }
    true = accepted(seconds).astype(float)
    return {kind: mean_of((true + ~accepted(parts)) / 2) for kind, parts in negatives.items()}
