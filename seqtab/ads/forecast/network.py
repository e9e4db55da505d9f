"""The network of the recipe `seqtab`. Its heads are linear in the embedding, as a probe will be."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqtab.ads.forecast.batches import ForecastBatch, ForecastInputs, FutureTargets
from seqtab.ads.forecast.future import FutureHeads
from seqtab.ads.forecast.reader import EventReader
from seqtab.ads.forecast.summaries import PARTS, Binning, Summary
from seqtab.schemas.features import Layout
from seqtab.schemas.recipes import Recipe
from seqtab.train.objective import Term

_PAST = {"aggregates": 2.0, "mixes": 20.0, "attributes": 2.0}  # the weight of recalling each
_LEAST_SCALE = {"aggregates": 0.2, "mixes": None, "attributes": 0.5}
_MIX_LENGTH = 6.0


class ForecastNetwork(nn.Module):
    def __init__(self, layout: Layout, recipe: Recipe) -> None:
        super().__init__()
        assert recipe.forecast
        plan, hidden = recipe.forecast, recipe.forecast.hidden
        self.binning, self.recalls = Binning(plan.columns["aggregates"]), "past" not in plan.without
        self.tables: dict[str, Summary] = {}
        self.shortcuts = 0
        for name, width in plan.shortcuts.items():
            columns = plan.columns[name] * (PARTS if name == "aggregates" else 1)
            place = slice(self.shortcuts, self.shortcuts + width)
            self.tables[name] = Summary(columns, hidden, place, recipe.output, self.recalls)
            self.add_module(name, self.tables[name])
            self.shortcuts += width
        self.events = None
        if "events" not in plan.without:
            self.events = EventReader(layout.events, recipe, plan.columns["context"], hidden)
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
        """Scales from a sample, and with `start` the weights from which training sets out.

        `kept` marks the aggregates that the embedding should hold.
        """
        self.binning.fit(torch.cat([inputs.aggregates for inputs in sample]))
        parts, recalled = [self._raw(inputs) for inputs in sample], {}
        for name, table in self.tables.items():
            values = torch.cat([part[name] for part in parts])
            table.fit(values, _LEAST_SCALE[name])
            if name == "aggregates":
                table.kept = kept.repeat_interleave(PARTS).float()
            if start:
                recalled[name] = table.start(table(values))
        if start:
            self.output.weight[: self.shortcuts] = 0
            self.output.bias[: self.shortcuts] = 0
        if self.future is not None:
            place = self.tables["mixes"].place if "mixes" in self.tables else slice(0)
            self.future.start(future, place, recalled.get("mixes"))

    def embed(self, inputs: ForecastInputs) -> Tensor:
        """[users, output]"""
        return self._encode(inputs, self._scaled(inputs))[0]

    def forward(self, batch: ForecastBatch) -> list[Term]:
        scaled = self._scaled(batch.inputs)
        embedding, outputs = self._encode(batch.inputs, scaled)
        terms: list[Term] = self.future(embedding, batch.future) if self.future else []
        for name, table in self.tables.items() if self.recalls else ():
            loss = _PAST[name] * table.loss(embedding, scaled[name])
            terms.append(Term(f"past/{name}", loss, len(embedding)))
        if self.events is not None and outputs is not None:
            terms += self.events.masked_loss(outputs, batch.masked)
        return terms

    def _raw(self, inputs: ForecastInputs) -> dict[str, Tensor]:
        return {
            "aggregates": self.binning(inputs.aggregates),
            # Of one length for all: what a user does, apart from how much, which aggregates tell.
            "mixes": _MIX_LENGTH * F.normalize(inputs.mixes.log1p()),
            "attributes": inputs.attributes.asinh(),
        }

    def _scaled(self, inputs: ForecastInputs) -> dict[str, Tensor]:
        raw = self._raw(inputs)
        return {name: table(raw[name]) for name, table in self.tables.items()}

    def _encode(
        self, inputs: ForecastInputs, scaled: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        # In training the network often goes without the attributes, so that it cannot lean on
        # them to know a user by heart. Their shortcut always holds them.
        shown = {"attributes": inputs.attributes_shown[:, None]}
        tokens = [
            table.inward(scaled[name]) * shown.get(name, 1) for name, table in self.tables.items()
        ]
        tabular = torch.stack(tokens, 1)  # [users, tables, hidden]
        x, outputs = tabular.sum(1), None
        if self.events is not None:
            pooled, outputs = self.events(inputs, tabular)
            x = x + pooled
        learned = self.output(x + self.mix(x)).float()  # [users, output]
        direct = torch.cat([table.shortcut(scaled[name]) for name, table in self.tables.items()], 1)
        return learned + F.pad(direct, (0, learned.shape[1] - self.shortcuts)), outputs
