"""The registry of models: the one place that knows which models exist.

To add a model, give it a folder with a subclass of `EventLogModel` or `IntegerSequenceModel`, and
an entry in `MODELS`. docs/development.md has the steps. An entry holds what other code must know
without waiting for torch to load.
"""

import pkgutil
from typing import Any, Literal, NamedTuple

Flow = Literal["ads", "bertis"]


class ModelEntry(NamedTuple):
    flow: Flow
    implementation: str  # module:Class
    # Whether it reads the `users` table. If not, a change to that table does not retrain it.
    # For a model of event logs, it must equal the recipe's `static`.
    reads_attributes: bool = True
    # Whether it reads aggregates of whole histories, for which its folder stores popularity.
    reads_aggregates: bool = False
    # Whether it is evaluated as in its paper: bots by clusters, and no probe with few labels.
    from_paper: bool = False
    # Whether its answers about a sequence are ranked together with those of the exact rules.
    uses_rules: bool = False

    @property
    def module(self) -> str:
        return self.implementation.partition(":")[0]


_PAPER = "seqtab.ads.paper.model"
# The first model of each flow is its default.
MODELS = {
    "seqtab": ModelEntry("ads", "seqtab.ads.forecast.model:ForecastModel", reads_aggregates=True),
    "sequence-mlm": ModelEntry(
        "ads", f"{_PAPER}:MaskedModel", reads_attributes=False, from_paper=True
    ),
    "sequence-gpt": ModelEntry(
        "ads", f"{_PAPER}:CausalModel", reads_attributes=False, from_paper=True
    ),
    "sequence-tab-mlm": ModelEntry("ads", f"{_PAPER}:MaskedModel", from_paper=True),
    "bertis": ModelEntry("bertis", "seqtab.bertis.network.model:BertisModel", uses_rules=True),
    "bertis-thesis": ModelEntry("bertis", "seqtab.bertis.thesis.model:ThesisModel"),
}


def names_of(flow: Flow) -> tuple[str, ...]:
    return tuple(name for name, entry in MODELS.items() if entry.flow == flow)


def model_named(name: str) -> Any:
    """Import and return the implementation of a model, which is a `Model` of its flow."""
    return pkgutil.resolve_name(MODELS[name].implementation)(name)
