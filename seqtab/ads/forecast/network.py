"""The default model's network.

The embedding has two parts. One is the principal components of the input tables, and sums up the
past. The other is learned: a transformer reads those components and the latest events, and is
trained to predict the future through heads that are linear, as a probe will be.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqtab.ads.forecast.batches import ForecastBatch, ForecastInputs
from seqtab.ads.forecast.future import FutureHeads
from seqtab.ads.forecast.summary import PrincipalComponents
from seqtab.ads.forecast.transformer import EventTransformer
from seqtab.schemas.features import Layout
from seqtab.schemas.recipes import Recipe
from seqtab.train.objective import Term

_LEARNED_SCALE = 1.5  # of a learned dimension, beside that of an average component
# Adam moves a weight by about the learning rate in each step. Heads with so few inputs would never
# get large enough in a short training, unless those inputs are large.
_LENGTH_FOR_HEADS = 32.0


def feedforward(width: int) -> nn.Module:
    layers = nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
    return nn.Sequential(nn.LayerNorm(width), *layers)


class ForecastNetwork(nn.Module):
    rotation: Tensor

    def __init__(self, layout: Layout, recipe: Recipe) -> None:
        super().__init__()
        assert recipe.forecast
        plan, self.without = recipe.forecast, recipe.forecast.without
        self.summary = PrincipalComponents(plan)
        self.inward = nn.Linear(plan.components, plan.hidden)
        nn.init.zeros_(self.inward.weight)  # or at first the components would drown the events
        self.events = None if "events" in plan.without else EventTransformer(layout.events, recipe)
        self.mix = feedforward(plan.hidden)
        self.output = nn.Linear(plan.hidden, plan.learned)
        self.future = FutureHeads(plan.learned, len(plan.horizons), plan.columns["mixes"])
        # A probe standardises each dimension, which would make weak components as large as strong
        # ones. After a random rotation all dimensions are alike, and standardising changes little.
        square = torch.randn(recipe.output, recipe.output)
        self.register_buffer("rotation", torch.linalg.qr(square).Q.contiguous())

    def embed(self, inputs: ForecastInputs) -> Tensor:
        """Return the embeddings, [rows, output]."""
        components = self.summary(inputs)
        parts = [] if "past" in self.without else [components]
        if "future" not in self.without:
            parts.append(_LEARNED_SCALE * self._learned(inputs, components)[0])
        return torch.cat(parts, 1) @ self.rotation

    def forward(self, batch: ForecastBatch) -> list[Term]:
        learned, outputs = self._learned(batch.inputs, self.summary(batch.inputs))
        terms: list[Term] = self.future(_LENGTH_FOR_HEADS * F.normalize(learned), batch.future)
        if self.events is not None and outputs is not None:
            terms += self.events.masked_loss(outputs, batch.masked)
        return terms

    def _learned(self, inputs: ForecastInputs, components: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the learned part, [rows, learned], and the transformer's output for each token."""
        x, outputs = self.inward(components), None  # [rows, hidden]
        if self.events is not None:
            pooled, outputs = self.events(inputs, x[:, None])
            x = x + pooled
        learned = self.output(x + self.mix(x)).float()
        return F.rms_norm(learned, learned.shape[1:]), outputs
