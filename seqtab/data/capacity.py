"""Says how much memory a stage may use, and how its shards are spread over workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from seqtab.schemas.features import Features
from seqtab.schemas.project.settings import Scale

# Calls a function on each item, maybe on another machine, and returns the results in order.
Each = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]

# Estimates of memory in bytes, including the copies that are made along the way.
_ROW = 250
_CELL = {"categorical": 150, "numeric": 50, "datetime": 50, "text": 600, "vector": 6000}
_SAMPLED_USER = 40_000
_EXPORTED_USER = 8_000  # an export streams its rows, so this only limits what a retry repeats


def serial_map(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


@dataclass(frozen=True)
class Capacity:
    """A memory budget in bytes, and the sizes of shards and samples that follow from it."""

    memory: int = Scale().memory
    each: Each = serial_map

    def shard_rows(self, features: Features) -> int:
        return max(1, self.memory // (_ROW + sum(_CELL[kind] for kind in features.values())))

    @property
    def sampled_users(self) -> int:
        return max(1000, self.memory // _SAMPLED_USER)

    @property
    def exported_users(self) -> int:
        return self.memory // _EXPORTED_USER


DEFAULT = Capacity()
