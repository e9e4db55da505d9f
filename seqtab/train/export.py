"""Exports embeddings. Each rank writes one part, and the parts in rank order hold every row."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from seqtab.data.npy import save_array
from seqtab.data.ragged import Ints
from seqtab.progress import counted
from seqtab.train.objective import Embedder
from seqtab.train.ranks import Ranks

_BATCH_SIZE = 512


def part_path(folder: Path, rank: int) -> Path:
    return folder / f"part-{rank:05}.npy"


def export_share(embed: Embedder, ranks: Ranks, folder: Path, only: Ints | None = None) -> None:
    """Write the embeddings of this rank's share of all rows, or of the rows in `only`."""
    share = ranks.share(len(embed if only is None else only))
    rows = range(share.start, share.stop) if only is None else only[share]
    save_array(
        part_path(folder, ranks.rank), embed_in_batches(embed, rows), (len(rows), embed.width)
    )


@torch.no_grad()
def embed_in_batches(embed: Embedder, rows: range | Ints) -> Iterator[np.ndarray]:
    """Yield embeddings in batches, always in float32 so that a row does not depend on its batch."""
    yield np.zeros((0, embed.width), np.float32)  # a share may be empty
    starts = range(0, len(rows), _BATCH_SIZE)
    for start in counted("batches", starts, len(starts)):
        yield embed(np.array(rows[start : start + _BATCH_SIZE])).cpu().numpy()
