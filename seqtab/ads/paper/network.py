"""The paper's network. Its two baselines are the same network under other recipes."""

import torch
from torch import Tensor, nn

from seqtab.ads.batches import TokenBatch, TokenInputs
from seqtab.ads.embedders import EventEmbedder, StaticEmbedder
from seqtab.ads.losses import Heads, contrastive_loss
from seqtab.data.ragged import Ints
from seqtab.nn.encoder import Encoder
from seqtab.nn.transfer import to_device
from seqtab.schemas.features import MISSING, RESERVED, UNKNOWN, Layout
from seqtab.schemas.recipes import Recipe
from seqtab.train.objective import Term


class PaperNetwork(nn.Module):
    def __init__(self, layout: Layout, recipe: Recipe) -> None:
        super().__init__()
        width, heads = recipe.encoder.width, (recipe.output, recipe.softmax_up_to)
        self.causal = recipe.objective == "next"
        self.events = EventEmbedder(layout.events, width)
        self.event_heads = Heads("events", layout.events, self.events.symbols, *heads)
        self.static: StaticEmbedder | None = None
        if recipe.static and layout.static.fields:
            self.static = StaticEmbedder(layout.static, width)
            self.static_heads = Heads("users", layout.static, self.static.symbols, *heads)
        # [CLS] is one more tabular column. A causal model uses it as its start token.
        self.cls = nn.Parameter(torch.randn(width) * 0.1)
        columns = 2 + (self.static.tokens if self.static else 0)
        self.columns = nn.Parameter(torch.randn(columns, width) * 0.1)
        self.positions = nn.Parameter(torch.randn(recipe.max_events + 1, width) * 0.1)
        self.encoder = Encoder(recipe.encoder)
        self.output = nn.Linear(width, recipe.output)

    @torch.no_grad()
    def fill_untrained(self, layout: Layout) -> None:
        """Set an unknown or missing code that training never met to the mean of the others.

        The default recipe trains them instead, but the paper's recipes are kept as they are.
        """
        for embedder, table in ((self.events, layout.events), (self.static, layout.static)):
            for symbols, column in zip(
                embedder.symbols if embedder else (), table.symbolic, strict=False
            ):
                entries = symbols.get_parameter("table")
                for code, share in (
                    (UNKNOWN, column.unknown_share),
                    (MISSING, column.missing_share),
                ):
                    if share == 0 and column.size > RESERVED:
                        entries[code] = entries[RESERVED:].mean(0)

    def tokens(self, inputs: TokenInputs) -> Tensor:
        """Compute equation 8, [tokens, width]."""
        leading = self.cls.expand(len(inputs.lengths), 1, -1)
        if self.static is not None:
            leading = torch.cat([self.static(inputs.static), leading], 1)
        leading = self.positions[0] + self.columns[1:] + leading  # [sequences, leading, width]
        positions = self.positions.index_select(0, inputs.positions)
        events = positions + self.columns[0] + self.events(inputs.events)  # [events, width]
        return torch.cat([leading.flatten(0, 1), events]).index_select(0, inputs.order)

    def outputs(self, inputs: TokenInputs, read: Ints | None = None) -> Tensor:
        """Return [tokens, output], or only the outputs of the tokens in `read`."""
        return self.output(self.encoder(self.tokens(inputs), inputs.lengths, self.causal, read))

    def embed(self, inputs: TokenInputs) -> Tensor:
        """Return the embeddings, [sequences, output]."""
        return self.outputs(inputs, inputs.readout)

    def forward(self, batch: TokenBatch) -> list[Term]:
        read = self.outputs(batch.inputs, batch.read)
        outputs = read.new_zeros(len(batch.inputs.order), read.shape[1])  # [tokens, output]
        outputs = outputs.index_copy(0, to_device(batch.read, read.device), read)
        terms: list[Term] = self.event_heads(outputs, batch.events, self.events.symbols)
        if self.static is not None:
            terms += self.static_heads(outputs, batch.static, self.static.symbols)
        if not self.causal:
            readout = to_device(batch.inputs.readout, outputs.device)
            first, second = outputs.index_select(0, readout).tensor_split(2)
            loss = contrastive_loss(first, second, batch.users, batch.ranks)
            terms.append(Term("contrast", loss.sum(), len(loss)))
        return terms
