"""Embeddings of all rows: each rank writes one part, and the parts in order are the whole."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from seqtab.nn.npy import save_array
from seqtab.nn.ragged import Ints
from seqtab.train.objective import Embedder
from seqtab.train.ranks import Ranks

_ROWS_AT_ONCE = 512


def part_path(folder: Path, rank: int) -> Path:
    return folder / f"part-{rank:05}.npy"


@torch.no_grad()
def export_share(embed: Embedder, ranks: Ranks, folder: Path, only: Ints | None = None) -> None:
    """Runs in float32 on every device, so that a row's embedding does not depend on its batch."""
    mine = ranks.share(len(embed if only is None else only))

    def chunks() -> Iterator[np.ndarray]:
        yield np.zeros(0, np.float32)  # a share may be empty
        for start in range(mine.start, mine.stop, _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, mine.stop))
            yield embed(rows if only is None else only[rows]).cpu().numpy()

    save_array(part_path(folder, ranks.rank), chunks(), (mine.stop - mine.start, embed.width))
