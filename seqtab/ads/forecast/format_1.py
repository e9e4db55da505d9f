"""The default model's network in folders of format 1, which can be used and trained further.

Each input table has a trained linear shortcut into the embedding, and a head that reconstructs it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqtab.ads.forecast.batches import ForecastBatch, ForecastInputs
from seqtab.ads.forecast.binning import PARTS, Binning
from seqtab.ads.forecast.future import FutureHeads
from seqtab.ads.forecast.network import feedforward
from seqtab.ads.forecast.transformer import EventTransformer
from seqtab.schemas.features import Layout
from seqtab.schemas.recipes import Recipe
from seqtab.train.objective import Term

# "mixes" is the name under which weights and losses store the value counts.
_RECONSTRUCTION_WEIGHTS = {"aggregates": 2.0, "mixes": 20.0, "attributes": 2.0}
_VALUE_COUNTS_NORM = 6.0


class TabularInput(nn.Module):
    """One input table: a layer into the network, a shortcut to the embedding, and a head back."""

    mean: Tensor
    scale: Tensor
    kept: Tensor

    def __init__(self, columns: int, hidden: int, shortcut: int, recalled_from: int | None) -> None:
        super().__init__()
        for name in ("mean", "scale", "kept"):  # `kept` is 0 for what is not reconstructed
            self.register_buffer(name, torch.ones(columns))
        self.inward = nn.Linear(columns, hidden)
        self.shortcut = nn.Linear(columns, shortcut, bias=False)
        self.recall = nn.Linear(recalled_from, columns) if recalled_from else None

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.scale).nan_to_num()

    def loss(self, embedding: Tensor, scaled: Tensor) -> Tensor:
        """Return the reconstruction's mean squared error over columns, summed over rows."""
        assert self.recall is not None
        return ((self.recall(embedding).float() - scaled).square() * self.kept).mean(1).sum()


class Format1Network(nn.Module):
    def __init__(self, layout: Layout, recipe: Recipe) -> None:
        super().__init__()
        assert recipe.forecast
        plan, hidden = recipe.forecast, recipe.forecast.hidden
        self.binning = Binning(plan.columns["aggregates"])
        self.reconstructs = "past" not in plan.without
        self.tables: dict[str, TabularInput] = {}
        for name, width in plan.shortcuts.items():
            columns = plan.columns[name] * (PARTS if name == "aggregates" else 1)
            recalled_from = recipe.output if self.reconstructs else None
            self.tables[name] = TabularInput(columns, hidden, width, recalled_from)
            self.add_module(name, self.tables[name])
        self.events = None
        if "events" not in plan.without:
            self.events = EventTransformer(layout.events, recipe)
        self.mix = feedforward(hidden)
        self.output = nn.Linear(hidden, recipe.output)
        self.future = None
        if "future" not in plan.without:
            self.future = FutureHeads(recipe.output, len(plan.horizons), plan.columns["mixes"])

    def embed(self, inputs: ForecastInputs) -> Tensor:
        """Return the embeddings, [rows, output]."""
        return self._encode(inputs, self._scaled(inputs))[0]

    def forward(self, batch: ForecastBatch) -> list[Term]:
        scaled = self._scaled(batch.inputs)
        embedding, outputs = self._encode(batch.inputs, scaled)
        terms: list[Term] = self.future(embedding, batch.future) if self.future else []
        for name, table in self.tables.items() if self.reconstructs else ():
            loss = _RECONSTRUCTION_WEIGHTS[name] * table.loss(embedding, scaled[name])
            terms.append(Term(f"past/{name}", loss, len(embedding)))
        if self.events is not None and outputs is not None:
            terms += self.events.masked_loss(outputs, batch.masked)
        return terms

    def _scaled(self, inputs: ForecastInputs) -> dict[str, Tensor]:
        raw = {
            "aggregates": self.binning(inputs.aggregates),
            "mixes": _VALUE_COUNTS_NORM * F.normalize(inputs.value_counts.log1p()),
            "attributes": inputs.attributes.asinh(),
        }
        return {name: table(raw[name]) for name, table in self.tables.items()}

    def _encode(
        self, inputs: ForecastInputs, scaled: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        # In training the network often goes without the attributes, so that it cannot use them
        # to memorise a user. Their shortcut always holds them.
        shown = {"attributes": inputs.attributes_shown[:, None]}
        tokens = [
            table.inward(scaled[name]) * shown.get(name, 1) for name, table in self.tables.items()
        ]
        tabular = torch.stack(tokens, 1)  # [rows, tables, hidden]
        x, outputs = tabular.sum(1), None
        if self.events is not None:
            pooled, outputs = self.events(inputs, tabular)
            x = x + pooled
        learned = self.output(x + self.mix(x)).float()  # [rows, output]
        direct = torch.cat([table.shortcut(scaled[name]) for name, table in self.tables.items()], 1)
        return learned + F.pad(direct, (0, learned.shape[1] - direct.shape[1])), outputs
