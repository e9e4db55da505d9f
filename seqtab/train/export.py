"""Embeddings of all rows: each rank writes one part, and the parts in order are the whole."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from seqtab.train.objective import Embedder
from seqtab.train.ranks import Ranks

_ROWS_AT_ONCE = 512


def part_path(folder: Path, rank: int) -> Path:
    return folder / f"part-{rank:05}.npy"


@torch.no_grad()
def export_share(embed: Embedder, ranks: Ranks, folder: Path) -> None:
    """Runs in float32 on every device, so that a row's embedding does not depend on its batch."""
    mine = ranks.share(len(embed))
    shape = (mine.stop - mine.start, embed.width)
    part = np.lib.format.open_memmap(part_path(folder, ranks.rank), "w+", np.float32, shape)
    for rows in _chunks(len(part)):
        part[rows] = embed(rows + mine.start).cpu().numpy()
    part.flush()


def _chunks(count: int) -> Iterator[np.ndarray]:
    for start in range(0, count, _ROWS_AT_ONCE):
        yield np.arange(start, min(start + _ROWS_AT_ONCE, count))
