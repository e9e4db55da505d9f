"""Implements the `Network` interface for the `bertis` model."""

from collections.abc import Sequence

import numpy as np

from seqtab.bertis.answering.predictor import Network, Parts
from seqtab.bertis.network import decoding
from seqtab.bertis.network.distribution import TermDistribution
from seqtab.bertis.network.features import DirectedBatch, DirectedTerms
from seqtab.bertis.network.network import Bertis
from seqtab.bertis.terms import term_records


class BertisNetwork(Network):
    model: Bertis

    def __init__(self, model: Bertis) -> None:
        self.model, self.recipe = model.eval(), model.recipe

    def distribution(self, gaps: Sequence[Parts]) -> TermDistribution:
        """Predict each gap, with both sides cropped to about the length that training shows."""
        context, window = self.recipe.context, min(self.recipe.window, self.recipe.context)
        streams = []
        for before, after in gaps:
            after = after[: max(window - 1 - len(before), window // 2)]
            before = before[max(len(before) + 1 + len(after) - context, 0) :]
            streams.append(DirectedTerms(term_records(before)))
            streams.append(DirectedTerms(term_records(after), backward=True, start=len(before) + 1))
        # A question with no known term still needs a token for its absent neighbours to index.
        directed = DirectedBatch.of([*streams, DirectedTerms(term_records([0]))])
        last = np.where(directed.lengths > 0, directed.first + directed.lengths - 1, -1)[:-1]
        return self.model.distribution(directed, self.model.encode(directed), last[::2], last[1::2])

    def compared(self, embeddings: np.ndarray) -> np.ndarray:
        # A statistic that hardly varies would, once standardised, outweigh all the other columns.
        return embeddings[:, : 2 * self.recipe.encoder.width]

    def _candidates(self, gaps: Sequence[Parts], k: int) -> list[list[tuple[int, float]]]:
        return decoding.likeliest(self.distribution(gaps), _nearest_first(gaps), k)

    def _log_probs(
        self, gaps: Sequence[Parts], values: Sequence[Sequence[int]]
    ) -> list[list[float]]:
        return decoding.log_probs(self.distribution(gaps), values)

    def _follows(self, pairs: Sequence[Parts]) -> list[float]:
        length = self.recipe.part
        cropped = [(first[-length:], second[:length]) for first, second in pairs]
        streams = [DirectedTerms(term_records(first + second)) for first, second in cropped]
        directed = DirectedBatch.of(streams)
        seams = directed.first + [len(first) for first, _ in cropped]
        tokens = np.stack([directed.first, seams, directed.first + directed.lengths], 1)
        return self.model.pair_logits(self.model.encode(directed), tokens).sigmoid().tolist()


def _nearest_first(gaps: Sequence[Parts]) -> list[decoding.Sides]:
    return [(before[::-1], after) for before, after in gaps]
