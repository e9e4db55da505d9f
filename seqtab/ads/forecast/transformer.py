"""The transformer over a user's latest events, which also reads the tabular inputs as tokens."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqtab.ads.batches import Targets
from seqtab.ads.embedders import EventEmbedder
from seqtab.ads.forecast.batches import ForecastInputs, leading_tokens
from seqtab.ads.losses import Heads
from seqtab.nn.encoder import Encoder
from seqtab.nn.transfer import to_device
from seqtab.schemas.features import TableLayout
from seqtab.schemas.recipes import Recipe
from seqtab.train.objective import Term

_FIELD = 16
_MASKED = 0.2  # the weight of the auxiliary loss


class EventTransformer(nn.Module):
    def __init__(self, layout: TableLayout, recipe: Recipe) -> None:
        super().__init__()
        assert recipe.forecast
        width, hidden = recipe.encoder.width, recipe.forecast.hidden
        fields = _FIELD * len(layout.symbolic) + 2 * len(layout.numeric)
        self.fields = EventEmbedder(layout, fields)
        self.event = nn.Linear(fields + recipe.forecast.columns["context"], width)
        self.positions = nn.Parameter(torch.randn(recipe.max_events, width) * 0.1)
        self.tabular = nn.Linear(hidden, width)
        self.leading = nn.Parameter(torch.randn(leading_tokens(recipe.forecast), width) * 0.1)
        self.encoder = Encoder(recipe.encoder)
        self.pooled = nn.Linear(3 * width, hidden)
        self.heads = None
        if recipe.mask_rate:
            self.heads = Heads("events", layout, self.fields.symbols, width, recipe.softmax_up_to)

    def forward(self, inputs: ForecastInputs, tabular: Tensor) -> tuple[Tensor, Tensor]:
        """Read `tabular`, [rows, tables, hidden]. Return [rows, hidden] and each token's output."""
        tokens, spare = inputs.tokens, len(self.leading) - tabular.shape[1]
        leading = F.pad(self.tabular(tabular), (0, 0, 0, spare)) + self.leading
        events = self.event(torch.cat([self.fields(tokens.events), inputs.context], 1))
        events = events + self.positions.index_select(0, inputs.from_end)  # [events, width]
        flat = torch.cat([leading.flatten(0, 1), events]).index_select(0, tokens.order)
        outputs = self.encoder(flat, tokens.lengths).float()  # [tokens, width]
        pools = [
            F.embedding_bag(inputs.event_tokens, outputs, inputs.event_offsets, mode=how)
            for how in ("mean", "max")
        ]
        cls = outputs.index_select(0, to_device(tokens.readout, outputs.device))
        return self.pooled(torch.cat([cls, *pools], 1)), outputs

    def masked_loss(self, outputs: Tensor, targets: Targets) -> list[Term]:
        if self.heads is None:
            return []
        terms = self.heads(outputs, targets, self.fields.symbols)
        total = torch.stack([term.total for term in terms]).mean()
        return [Term("masked", _MASKED * total, max(int(term.targets) for term in terms))]
