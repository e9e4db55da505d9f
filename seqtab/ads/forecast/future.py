"""The heads that predict what follows a row's moment: whether anything, how much, and what."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqtab.ads.forecast.batches import VALUE_HORIZONS, FutureTargets
from seqtab.train.objective import Term

_WHETHER, _WHICH = 4.0, 20.0  # the weights of these losses; that of the amounts is 1


class FutureHeads(nn.Module):
    def __init__(self, embedding: int, horizons: int, values: int) -> None:
        super().__init__()
        self.activity = nn.Linear(embedding, 3 * horizons)
        self.values = nn.Linear(embedding, len(VALUE_HORIZONS) * values) if values else None
        self.exposure = nn.Parameter(torch.ones(())) if values else None

    @torch.no_grad()
    def start(self, future: FutureTargets) -> None:
        """Start near the base rates of a sample."""
        self.activity.weight.mul_(0.02)
        seen = (future.observed == 1).float()
        targets = torch.stack([future.events > 0, future.visits.log1p(), future.events.log1p()])
        means = ((targets * seen).sum(1) + 0.1) / (seen.sum(0) + 1)  # [3, horizons]
        self.activity.bias.copy_(torch.cat([means[0].logit(), *means[1:]]))
        if self.values is not None:
            seen = future.observed[:, VALUE_HORIZONS, None].sum(0)
            rates = (future.values.sum(0) + 0.1) / (seen + 1)
            self.values.bias.copy_(rates.clamp(max=0.95).logit().flatten())
            self.values.weight.mul_(0.02)

    def forward(self, embedding: Tensor, future: FutureTargets) -> list[Term]:
        # A horizon that reaches past `as_of` is no target.
        seen = future.observed == 1
        any_, visits, events = self.activity(embedding).float().chunk(3, 1)
        whether = F.binary_cross_entropy_with_logits(
            any_, (future.events > 0).float(), reduction="none"
        )
        amount = (visits - future.visits.log1p()).square()
        amount = amount + (events - future.events.log1p()).square() / 4
        targets = seen.sum()
        terms = [
            Term("future/whether", _WHETHER * (whether * seen).sum(), targets),
            Term("future/amount", (amount * seen).sum(), targets),
        ]
        if self.values is not None and self.exposure is not None:
            # For values, such a horizon is shortened instead, and the odds shrink with it.
            observed = future.observed[:, VALUE_HORIZONS, None]
            logits = self.values(embedding).float().view(future.values.shape)
            logits = logits + self.exposure * observed.clamp(min=1e-3).log()
            which = F.binary_cross_entropy_with_logits(logits, future.values, reduction="none")
            terms.append(
                Term("future/which", _WHICH * (which * observed).mean((1, 2)).sum(), len(which))
            )
        return terms
