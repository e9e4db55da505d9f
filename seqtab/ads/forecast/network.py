"""The default model's network.

Three input tables (aggregates, value counts and attributes) and a transformer over the latest
events feed one embedding. Each table also has a linear shortcut into its own part of it. The losses
predict the future and reconstruct the tables, through heads that are linear, as a probe will be.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqtab.ads.forecast.batches import ForecastBatch, ForecastInputs, FutureTargets
from seqtab.ads.forecast.future import FutureHeads
from seqtab.ads.forecast.tabular import PARTS, Binning, TabularInput
from seqtab.ads.forecast.transformer import EventTransformer
from seqtab.schemas.features import Layout
from seqtab.schemas.recipes import Recipe
from seqtab.train.objective import Term

# "mixes" is the name under which weights and losses store the value counts.
_RECONSTRUCTION_WEIGHTS = {"aggregates": 2.0, "mixes": 20.0, "attributes": 2.0}
_LEAST_SCALE = {"aggregates": 0.2, "mixes": None, "attributes": 0.5}
_VALUE_COUNTS_NORM = 6.0


class ForecastNetwork(nn.Module):
    def __init__(self, layout: Layout, recipe: Recipe) -> None:
        super().__init__()
        assert recipe.forecast
        plan, hidden = recipe.forecast, recipe.forecast.hidden
        self.binning, self.reconstructs = (
            Binning(plan.columns["aggregates"]),
            "past" not in plan.without,
        )
        self.tables: dict[str, TabularInput] = {}
        self.shortcuts = 0
        for name, width in plan.shortcuts.items():
            columns = plan.columns[name] * (PARTS if name == "aggregates" else 1)
            place = slice(self.shortcuts, self.shortcuts + width)
            self.tables[name] = TabularInput(
                columns, hidden, place, recipe.output, self.reconstructs
            )
            self.add_module(name, self.tables[name])
            self.shortcuts += width
        self.events = None
        if "events" not in plan.without:
            self.events = EventTransformer(layout.events, recipe, plan.columns["context"], hidden)
        self.mix = nn.Sequential(
            nn.LayerNorm(hidden),
            nn.Linear(hidden, 2 * hidden),
            nn.GELU(),
            nn.Linear(2 * hidden, hidden),
        )
        self.output = nn.Linear(hidden, recipe.output)
        self.future = None
        if "future" not in plan.without:
            self.future = FutureHeads(recipe.output, len(plan.horizons), plan.columns["mixes"])

    @torch.no_grad()
    def fit(
        self, sample: Sequence[ForecastInputs], future: FutureTargets, kept: Tensor, start: bool
    ) -> None:
        """Fit the scales on a sample and, with `start`, the principal components too.

        `kept` marks the aggregates that the embedding should hold.
        """
        self.binning.fit(torch.cat([inputs.aggregates for inputs in sample]))
        parts, inverses = [self._raw(inputs) for inputs in sample], {}
        for name, table in self.tables.items():
            values = torch.cat([part[name] for part in parts])
            table.fit(values, _LEAST_SCALE[name])
            if name == "aggregates":
                table.kept = kept.repeat_interleave(PARTS).float()
            if start:
                inverses[name] = table.start(table(values))
        if start:
            self.output.weight[: self.shortcuts] = 0
            self.output.bias[: self.shortcuts] = 0
        if self.future is not None:
            place = self.tables["mixes"].place if "mixes" in self.tables else slice(0)
            self.future.start(future, place, inverses.get("mixes"))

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

    def _raw(self, inputs: ForecastInputs) -> dict[str, Tensor]:
        return {
            "aggregates": self.binning(inputs.aggregates),
            # Normalised, so that they say what a user does. The aggregates say how much.
            "mixes": _VALUE_COUNTS_NORM * F.normalize(inputs.value_counts.log1p()),
            "attributes": inputs.attributes.asinh(),
        }

    def _scaled(self, inputs: ForecastInputs) -> dict[str, Tensor]:
        raw = self._raw(inputs)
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
        return learned + F.pad(direct, (0, learned.shape[1] - self.shortcuts)), outputs
