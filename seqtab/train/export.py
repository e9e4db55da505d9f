"""Embeddings of all rows: each rank writes one part, and the parts in order are the whole."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from seqtab.data.npy import save_array
from seqtab.data.ragged import Ints
from seqtab.train.objective import Embedder
from seqtab.train.ranks import Ranks

_ROWS_AT_ONCE = 512


def part_path(folder: Path, rank: int) -> Path:
    return folder / f"part-{rank:05}.npy"


def export_share(embed: Embedder, ranks: Ranks, folder: Path, only: Ints | None = None) -> None:
    mine = ranks.share(len(embed if only is None else only))
    rows = range(mine.start, mine.stop) if only is None else only[mine]
    save_array(part_path(folder, ranks.rank), embedded(embed, rows), (len(rows), embed.width))


@torch.no_grad()
def embedded(embed: Embedder, rows: range | Ints) -> Iterator[np.ndarray]:
    """In float32 on every device, so that a row's embedding does not depend on its batch."""
    yield np.zeros((0, embed.width), np.float32)  # a share may be empty
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        yield embed(np.array(rows[start : start + _ROWS_AT_ONCE])).cpu().numpy()
