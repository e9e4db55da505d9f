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

from seqtab.bertis.network.distribution import OUTPUTS, GapNeighbours, TermDistribution
from seqtab.bertis.network.features import (
    DirectedBatch,
    DirectedTerms,
    FeatureEmbedding,
    gap_features,
    term_features,
)
from seqtab.bertis.network.views import ClozeBatch
from seqtab.bertis.terms import Terms, term_records
from seqtab.data.ragged import Ints, spans
from seqtab.nn.encoder import Encoder
from seqtab.schemas.bertis_recipes import BertisRecipe
from seqtab.train.objective import Term

_SEAM = 3  # this many terms after the seam between a pair's parts are also pooled by themselves


class Bertis(nn.Module):
    """The encoder, with one head for the term in a gap and one for whether two parts join."""

    def __init__(self, recipe: BertisRecipe) -> None:
        super().__init__()
        self.recipe, width = recipe, recipe.encoder.width
        self.embedding_width = 2 * width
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

    def forward(self, batch: ClozeBatch) -> list[Term]:
        """Return the losses of the three tasks: masked terms, next terms and next parts."""
        states = self.encode(batch.directed)
        left, term, right = batch.gaps.T
        distribution = self.distribution(batch.directed, states, left, right)
        losses = -distribution.log_prob(batch.directed.terms[term])
        masked = torch.as_tensor(right >= 0, device=states.device)
        logits = self.pair_logits(states, batch.pairs).float()
        true = (torch.arange(len(logits), device=states.device) % 2 == 0).float()
        pairs = F.binary_cross_entropy_with_logits(logits, true, reduction="sum")
        return [
            Term("masked", (losses * masked).sum(), int((right >= 0).sum())),
            Term("next_term", (losses * ~masked).sum(), int((right < 0).sum())),
            Term("next_part", self.recipe.pair_weight * pairs, len(logits)),
        ]

    def encode(self, directed: DirectedBatch) -> Tensor:
        tokens = self.terms(term_features(directed, self.recipe.context))
        lengths = torch.as_tensor(directed.lengths)
        return self.encoder(tokens, lengths, causal=True)  # [tokens, width]

    def distribution(
        self, directed: DirectedBatch, states: Tensor, left: Ints, right: Ints
    ) -> TermDistribution:
        """Predict the term between the tokens `left` and `right`, where -1 means no token."""
        beside = torch.as_tensor(np.stack([left, right], 1) + 1, device=states.device)
        x = F.embedding(beside, F.pad(states, (0, 0, 1, 0))).flatten(1)  # [gaps, 2 * width]
        x = self.sides(x) + self.gap(gap_features(directed, left, right))  # [gaps, width]
        outputs = self.outputs(self.norm(x + self.mix(x)))  # [gaps, OUTPUTS]
        return TermDistribution(outputs, GapNeighbours.of(directed, left, right))

    def pair_logits(self, states: Tensor, pairs: Ints) -> Tensor:
        """Return the logit that the tokens from `seam` to `stop` continue those from `start`."""
        start, seam, stop = pairs.T
        starts = np.stack([start, seam - 1, seam, seam, seam], 1)
        stops = np.stack([seam, seam, seam + 1, np.minimum(seam + _SEAM, stop), stop], 1)
        means = _pooled(states, starts.ravel(), (stops - starts).ravel(), "mean")
        return self.pair(means.unflatten(0, starts.shape).flatten(1))[:, 0]  # [pairs]

    def embed(self, sequences: Sequence[Terms]) -> Tensor:
        """Return the mean and the maximum of each sequence's forward states."""
        streams = [DirectedTerms(terms[: self.recipe.context]) for terms in sequences]
        directed = DirectedBatch.of(streams)
        states = self.encode(directed)
        pools = [_pooled(states, directed.first, directed.lengths, how) for how in ("mean", "max")]
        return torch.cat(pools, 1)  # [sequences, 2 * width]


def _pooled(states: Tensor, starts: Ints, lengths: Ints, how: str) -> Tensor:
    tokens = torch.as_tensor(spans(starts, lengths), device=states.device)
    offsets = torch.as_tensor(lengths.cumsum() - lengths, device=states.device)
    return F.embedding_bag(tokens, states.float(), offsets, mode=how)  # [spans, width]
