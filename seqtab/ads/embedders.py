"""Turns features into tokens: equations 3 to 7 of the paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqtab.ads.batches import RowTensors, SymbolTensors
from seqtab.schemas.features import TableLayout

_PROJECTED_FIELD = 16


class SymbolEmbedder(nn.Module):
    """Embeds a category, or sums the embeddings of a text's words: the paper's E(x)."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(size, width) * (0.1 if size > 512 else 0.5))

    def forward(self, symbols: SymbolTensors) -> Tensor:
        if symbols.words is None or symbols.bag_of is None:
            return F.embedding(symbols.codes, self.table)
        bags = F.embedding_bag(
            symbols.words, self.table, symbols.bag_offsets, mode="sum", include_last_offset=True
        )
        return bags.index_select(0, symbols.bag_of)


class EventEmbedder(nn.Module):
    """Concatenates an event's fields, whose widths add up to the model's: the paper's R(X).

    Only a schema with too many fields for that, or with no symbolic field to fill the width, is
    followed by a linear map.
    """

    def __init__(self, layout: TableLayout, width: int) -> None:
        super().__init__()
        fitting = layout.field_widths(width)
        widths = fitting or [_PROJECTED_FIELD] * len(layout.symbolic)
        self.symbols = nn.ModuleList(
            SymbolEmbedder(column.size, w)
            for column, w in zip(layout.symbolic, widths, strict=True)
        )
        joined = sum(widths) + 2 * len(layout.numeric)
        self.fit_width = nn.Identity() if fitting else nn.Linear(joined, width)

    def forward(self, rows: RowTensors) -> Tensor:
        fields = [embed(column) for embed, column in zip(self.symbols, rows.symbols, strict=True)]
        return self.fit_width(torch.cat([*fields, rows.numbers.flatten(1)], 1))  # [events, width]


class StaticEmbedder(nn.Module):
    """Makes a token of each symbolic attribute, and one of all numeric ones: the paper's R(T)."""

    def __init__(self, layout: TableLayout, width: int) -> None:
        super().__init__()
        self.tokens = len(layout.symbolic) + bool(layout.numeric)
        self.symbols = nn.ModuleList(SymbolEmbedder(c.size, width) for c in layout.symbolic)
        self.numbers = None
        if layout.numeric:
            self.numbers = nn.Sequential(
                nn.Linear(2 * len(layout.numeric), width), nn.ReLU(), nn.Linear(width, width)
            )

    def forward(self, rows: RowTensors) -> Tensor:
        tokens = [embed(column) for embed, column in zip(self.symbols, rows.symbols, strict=True)]
        if self.numbers is not None:
            tokens.append(self.numbers(rows.numbers.flatten(1)).float())
        return torch.stack(tokens, 1)  # [sequences, static tokens, width]
