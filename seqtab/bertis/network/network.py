"""The `bertis` network, which predicts each term of a sequence from the terms around it.

The encoder reads a sequence causally, forward and backward, and a term is predicted from the two
states beside it. So each term is masked from its own prediction alone: one pass trains on all of
them, and a neighbour's differences and ratios cannot leak it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqtab.bertis.network import statistics
from seqtab.bertis.network.distribution import OUTPUTS, TermDistribution
from seqtab.bertis.network.features import (
    DirectedBatch,
    DirectedTerms,
    FeatureEmbedding,
    gap_features,
    term_features,
)
from seqtab.bertis.network.inputs import (
    POOLS_OF_A_PAIR,
    ClozeTensors,
    GapTensors,
    Pools,
    StreamTensors,
)
from seqtab.bertis.terms import Terms, term_records
from seqtab.data.ragged import Ints
from seqtab.nn.encoder import Encoder
from seqtab.nn.transfer import to_device
from seqtab.schemas.bertis_recipes import BertisRecipe
from seqtab.train.objective import Term


class Bertis(nn.Module):
    """The encoder, with one head for the term in a gap and one for whether two parts join."""

    def __init__(self, recipe: BertisRecipe) -> None:
        super().__init__()
        self.recipe, width = recipe, recipe.encoder.width
        self.embedding_width = 2 * width + statistics.WIDTH * recipe.statistics
        # The features of one dummy token give the sizes of the embeddings.
        example = DirectedBatch.of([DirectedTerms(term_records([0]))])
        token = np.zeros(1, np.int64)
        self.terms = FeatureEmbedding(term_features(example, recipe.context), width)
        self.encoder = Encoder(recipe.encoder)
        self.gap = FeatureEmbedding(gap_features(example, token, token), width)
        self.sides = nn.Linear(2 * width, width)
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.norm = nn.LayerNorm(width)
        self.outputs = nn.Linear(width, OUTPUTS)
        self.pair = nn.Sequential(nn.Linear(5 * width, width), nn.GELU(), nn.Linear(width, 1))
        nn.init.zeros_(self.outputs.weight)
        nn.init.zeros_(self.outputs.bias)

    @property
    def device(self) -> torch.device:
        return self.outputs.weight.device

    def forward(self, batch: ClozeTensors) -> list[Term]:
        """Return the losses of the three tasks: masked terms, next terms and next parts."""
        states = self._encode(batch.streams)
        losses = -self._distribution(states, batch.gaps).log_prob_of(batch.targets)
        logits = self._pair_logits(states, batch.pairs).float()
        true = (torch.arange(len(logits), device=states.device) % 2 == 0).float()
        pairs = F.binary_cross_entropy_with_logits(logits, true, reduction="sum")
        return [
            Term("masked", (losses * batch.masked).sum(), batch.masked_count),
            Term("next_term", (losses * ~batch.masked).sum(), len(losses) - batch.masked_count),
            Term("next_part", self.recipe.pair_weight * pairs, len(logits)),
        ]

    def encode(self, directed: DirectedBatch) -> Tensor:
        """Return the state of each token, [tokens, width]."""
        return self._encode(StreamTensors.of(directed, self.recipe.context, self.device))

    def distribution(
        self, directed: DirectedBatch, states: Tensor, left: Ints, right: Ints
    ) -> TermDistribution:
        """Predict the term between the tokens `left` and `right`, where -1 means no token."""
        return self._distribution(states, GapTensors.of(directed, left, right, self.device))

    def pair_logits(self, states: Tensor, pairs: Ints) -> Tensor:
        """Return the logit that the tokens from `seam` to `stop` continue those from `start`."""
        return self._pair_logits(states, Pools.of_pairs(pairs, self.device))

    def embed(self, sequences: Sequence[Terms]) -> Tensor:
        """Return the mean and the maximum of each sequence's forward states, and its statistics."""
        streams = [DirectedTerms(terms[: self.recipe.context]) for terms in sequences]
        directed = DirectedBatch.of(streams)
        states = self.encode(directed)
        whole = Pools.of(directed.first, directed.lengths, self.device)
        pools = [_pooled(states, whole, how) for how in ("mean", "max")]
        if self.recipe.statistics:
            pools.append(to_device(statistics.embedded_statistics(sequences), self.device))
        return torch.cat(pools, 1)  # [sequences, embedding_width]

    def _encode(self, streams: StreamTensors) -> Tensor:
        return self.encoder(self.terms(streams.features), streams.lengths, causal=True)

    def _distribution(self, states: Tensor, gaps: GapTensors) -> TermDistribution:
        x = F.embedding(gaps.beside, F.pad(states, (0, 0, 1, 0))).flatten(1)  # [gaps, 2 * width]
        x = self.sides(x) + self.gap(gaps.features)  # [gaps, width]
        x = self.norm(x + self.mix(x))
        # A sharp component needs its centre to six digits, and bf16 has fewer than three.
        with torch.autocast(x.device.type, enabled=False):
            return TermDistribution(self.outputs(x.float()), gaps.neighbours)

    def _pair_logits(self, states: Tensor, pools: Pools) -> Tensor:
        means = _pooled(states, pools, "mean").unflatten(0, (-1, POOLS_OF_A_PAIR))
        return self.pair(means.flatten(1))[:, 0]  # [pairs]


def _pooled(states: Tensor, pools: Pools, how: str) -> Tensor:
    return F.embedding_bag(pools.tokens, states.float(), pools.offsets, mode=how)  # [pools, width]
