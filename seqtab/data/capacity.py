"""What a stage may use: how much memory, and who works through its shards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from seqtab.schemas.features import Features
from seqtab.schemas.project.settings import Scale

# Calls a function on each item, maybe on another machine, and returns the results in order.
Each = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]

# Bytes, with the copies that are made on the way.
_ROW, _CELL = 250, {"categorical": 150, "numeric": 50, "datetime": 50, "text": 600, "vector": 6000}
_SAMPLED_USER = 40_000
_EXPORTED_USER = 8_000  # an export streams, so this only keeps a retry short


def in_turn(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


@dataclass(frozen=True)
class Capacity:
    memory: int = Scale().memory
    each: Each = in_turn

    def shard_rows(self, features: Features) -> int:
        return max(1, self.memory // (_ROW + sum(_CELL[kind] for kind in features.values())))

    @property
    def sampled_users(self) -> int:
        return max(1000, self.memory // _SAMPLED_USER)

    @property
    def exported_users(self) -> int:
        return self.memory // _EXPORTED_USER


DEFAULT = Capacity()
