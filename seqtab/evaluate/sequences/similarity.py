"""Measures similarity search: whether sequences with near embeddings are related."""

from collections.abc import Sequence

import numpy as np

from seqtab.bertis.answering.predictor import Network
from seqtab.evaluate.intervals import estimate, mean_of, measure
from seqtab.evaluate.sequences.categories import LabelledSequences
from seqtab.nn.nearest import NearestNeighbours
from seqtab.schemas.results.estimates import Estimate

SHIFT, NEIGHBOURS = 3, 10


def shifted_copy(network: Network, sequences: Sequence[list[int]]) -> Estimate | None:
    """Return how often a sequence without its first terms is nearest to its own original."""
    distinct = list(dict.fromkeys(tuple(terms) for terms in sequences if len(terms) > SHIFT))
    if len(distinct) < 2:
        return None
    shifted = network.compared(network.embed([terms[SHIFT:] for terms in distinct]))
    found, _ = NearestNeighbours(network.compared(network.embed(distinct))).find(shifted, 1)
    return mean_of(found[:, 0] == np.arange(len(distinct)))


def category_precision(vectors: np.ndarray, labelled: LabelledSequences) -> Estimate:
    """Return the share of a test sequence's neighbours in its category, averaged by category."""
    known = labelled.is_train
    found, _ = NearestNeighbours(vectors[known]).find(vectors[~known], NEIGHBOURS)
    members = np.stack(list(labelled.labels.values()), 1) == 1  # [rows, categories]
    asked = members[~known].astype(float)
    shares = members[known][found].mean(1) * asked
    return estimate(measure(lambda w: float(np.mean(w @ shares / (w @ asked))), len(asked)))
