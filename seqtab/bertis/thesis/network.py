"""The network of Lackner's thesis (figure 2.1), which computes in float64 like its inputs."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from seqtab.bertis.terms import Terms
from seqtab.bertis.thesis.views import ThesisTensors, features
from seqtab.nn.encoder import Encoder
from seqtab.nn.transfer import to_device
from seqtab.schemas.bertis_recipes import ThesisRecipe
from seqtab.train.objective import Term


class ThesisBertis(nn.Module):
    """Reads a pair of windows, and predicts their masked terms and whether they join."""

    def __init__(self, recipe: ThesisRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        terms = 2 * recipe.window
        self.embedding_width = recipe.encoder.width
        inputs = features(np.zeros((1, terms)), np.zeros((1, terms), bool), recipe).shape[2]
        self.embedding = nn.Linear(inputs, recipe.encoder.width)
        self.encoder = Encoder(recipe.encoder)
        self.reverse_embedding = nn.Linear(recipe.encoder.width, inputs)
        self.masked_head = nn.Sequential(
            nn.Linear(terms, terms), nn.ReLU(), nn.Linear(terms, terms)
        )
        self.pair_head = nn.Sequential(
            nn.Linear(terms, terms), nn.ReLU(), nn.Linear(terms, 1), nn.Sigmoid()
        )
        # The mask vector hides a term's place, so only this head can tell where to copy from.
        # Starting near the identity, it has less to learn.
        for layer in (self.masked_head[0], self.masked_head[2]):
            layer.get_parameter("weight").data += torch.eye(terms)
        self.double()

    def forward(self, batch: ThesisTensors) -> list[Term]:
        # The network reads and predicts raw integers, which bf16 rounds from 257 on.
        with torch.autocast(batch.inputs.device.type, enabled=False):
            values, follows = self.predict(batch.inputs)
        # The idle task's loss stays in the graph as zero, because DDP needs every gradient.
        masked = ((values - batch.targets) * batch.chosen).square().sum()
        pairs = (follows - batch.true.double()).square().sum() * batch.train_pairs
        return [
            Term("masked", masked, batch.masked_count),
            Term("next_part", pairs, len(follows) * batch.train_pairs),
        ]

    def encode(self, inputs: Tensor) -> Tensor:
        """Return the encoder's states: [pairs, terms, features] -> [pairs, terms, width]."""
        x = self.embedding(inputs.to(self.embedding.weight.dtype))
        # The fused kernel recomputes scores for its gradient, and on huge values the rounding
        # difference between the two overflows.
        with sdpa_kernel(SDPBackend.MATH) if x.dtype == torch.float64 else nullcontext():
            return self.encoder(x.flatten(0, 1), torch.full((len(x),), x.shape[1])).view(x.shape)

    def predict(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return every term's value, [pairs, terms], and each pair's probability, [pairs]."""
        sliced = self.reverse_embedding(self.encode(inputs))[..., 0]  # [pairs, terms]
        return self.masked_head(sliced), self.pair_head(sliced)[:, 0]

    def embed(self, sequences: Sequence[Terms]) -> Tensor:
        """Return the mean state of the terms in each sequence's first two windows."""
        values = np.zeros((len(sequences), 2 * self.recipe.window))
        real = np.zeros(values.shape, bool)
        for row, terms in enumerate(sequences):
            count = min(len(terms), values.shape[1])
            values[row, :count], real[row, :count] = terms["value"][:count], True
        device = self.embedding.weight.device
        states = self.encode(to_device(features(values, np.zeros_like(real), self.recipe), device))
        weights = to_device(real / real.sum(1, keepdims=True), device)
        return (states * weights[..., None]).sum(1).float()  # [sequences, width]
