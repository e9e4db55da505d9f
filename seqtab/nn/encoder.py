"""The transformer encoder, over ragged batches."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from seqtab.data.ragged import Ints, offsets_of
from seqtab.nn.attention import attend_in_tiles, layout_for
from seqtab.nn.compiled import Compiled
from seqtab.nn.transfer import to_device
from seqtab.schemas.training import EncoderShape

# Tokens x width x blocks whose activations a CPU keeps at once (about 2 GB). Larger batches are
# recomputed in pieces: the paper's batch of 4096 would otherwise need up to 60 GB.
CPU_ACTIVATIONS = 2**25
# Tokens x width that it takes at once without gradients, so that they stay in its cache.
CPU_CACHED = 2**20

Attend = Callable[[Tensor], Tensor]


class Block(nn.Module):
    def __init__(self, shape: EncoderShape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.pre_norm = shape.norm == "pre"
        self.qkv = nn.Linear(shape.width, 3 * shape.width)
        self.merge = nn.Linear(shape.width, shape.width)
        self.up = nn.Linear(shape.width, shape.feedforward)
        self.down = nn.Linear(shape.feedforward, shape.width)
        self.attention_norm = nn.LayerNorm(shape.width)
        self.feedforward_norm = nn.LayerNorm(shape.width)
        self.dropout = nn.Dropout(shape.dropout)

    def forward(self, x: Tensor, attend: Attend, read: Tensor | None = None) -> Tensor:
        """Past attention, only the rows in `read` are computed."""
        qkv = self.qkv(self.attention_norm(x) if self.pre_norm else x)
        mixed = attend(qkv.unflatten(1, (3, self.heads, -1)))  # [slots, width]
        if read is not None:
            x, mixed = x.index_select(0, read), mixed.index_select(0, read)
        x = x + self.dropout(self.merge(mixed))
        if self.pre_norm:
            return x + self._feedforward(self.feedforward_norm(x))
        x = self.attention_norm(x)
        return self.feedforward_norm(x + self._feedforward(x))

    def _feedforward(self, x: Tensor) -> Tensor:
        return self.dropout(self.down(F.gelu(self.up(x))))


class Encoder(nn.Module):
    def __init__(self, shape: EncoderShape) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.blocks))
        self.norm = nn.LayerNorm(shape.width) if shape.norm == "pre" else nn.Identity()
        self.head_width = shape.width // shape.heads
        self.compiled: Compiled | None = None  # `on_tiles`, for training

    def forward(
        self, tokens: Tensor, lengths: Tensor, causal: bool = False, read: Ints | None = None
    ) -> Tensor:
        """[tokens, width] -> [tokens, width], or the rows of the sorted tokens in `read`.

        `lengths` cuts the tokens into sequences.
        """
        sizes = lengths.cpu().numpy()
        read = np.arange(len(tokens)) if read is None else read
        learns = torch.is_grad_enabled()
        most = CPU_ACTIVATIONS // len(self.blocks) if learns else CPU_CACHED
        if not tokens.is_cpu or tokens.numel() <= most:
            return self._encode(tokens, sizes, causal, read)
        encode = partial(checkpoint, self._encode, use_reentrant=False) if learns else self._encode
        groups = np.array_split(sizes, min(len(sizes), -(-tokens.numel() // most)))
        starts = offsets_of(np.array([group.sum() for group in groups]))
        reads = np.split(read, np.searchsorted(read, starts[1:-1]))
        pieces = zip(tokens.split(np.diff(starts).tolist()), groups, reads, starts, strict=False)
        return torch.cat([encode(x, own, causal, rows - start) for x, own, rows, start in pieces])

    def _encode(self, tokens: Tensor, lengths: Ints, causal: bool, read: Ints) -> Tensor:
        layout = layout_for(lengths, causal, tokens.device, self.head_width)
        x, rows = (
            tokens.index_select(0, layout.gather),
            to_device(layout.slots[read], tokens.device),
        )
        if self.compiled and self.training and layout.mask is not None:
            return self.compiled(x, layout.mask, rows)
        return self._through(x, layout.attend, rows)

    def on_tiles(self, x: Tensor, mask: Tensor, read: Tensor) -> Tensor:
        return self._through(x, partial(attend_in_tiles, mask), read)

    def _through(self, x: Tensor, attend: Attend, read: Tensor) -> Tensor:
        *earlier, last = self.blocks
        for block in earlier:
            x = block(x, attend)
        return self.norm(last(x, attend, read))
