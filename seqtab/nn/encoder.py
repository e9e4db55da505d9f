"""Defines the transformer encoder, which reads ragged batches without padding."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from seqtab.data.ragged import Ints, offsets_of
from seqtab.nn.attention import Attend, attend_packed, choose_layout
from seqtab.nn.compiled import Compiled
from seqtab.nn.transfer import to_device
from seqtab.schemas.training import EncoderShape

# A CPU keeps at most this many activations (tokens x width x blocks, about 2 GB). A larger batch is
# recomputed in chunks, because the paper's batch of 4096 would otherwise need up to 60 GB.
CPU_ACTIVATIONS = 2**25
# Without gradients, a CPU takes chunks of this size (tokens x width), which stay in its cache.
CPU_CACHED = 2**20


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
        """Apply attention and the feed-forward layer, and compute only the rows in `read`."""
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
        self.compiled: Compiled | None = None  # `forward_packed`, for training on a GPU

    def forward(
        self, tokens: Tensor, lengths: Tensor, causal: bool = False, read: Ints | None = None
    ) -> Tensor:
        """Encode [tokens, width], which `lengths` splits into sequences.

        The result has a row for each token, or for each of the sorted token indices in `read`.
        """
        sizes = lengths.cpu().numpy()
        read = np.arange(len(tokens)) if read is None else read
        with_grad = torch.is_grad_enabled()
        limit = CPU_ACTIVATIONS // len(self.blocks) if with_grad else CPU_CACHED
        if not tokens.is_cpu or tokens.numel() <= limit:
            return self._encode(tokens, sizes, causal, read)
        recomputing = partial(checkpoint, self._encode, use_reentrant=False)
        encode = recomputing if with_grad else self._encode
        groups = np.array_split(sizes, min(len(sizes), -(-tokens.numel() // limit)))
        starts = offsets_of(np.array([group.sum() for group in groups]))
        reads = np.split(read, np.searchsorted(read, starts[1:-1]))
        chunks = zip(tokens.split(np.diff(starts).tolist()), groups, reads, starts, strict=False)
        return torch.cat([encode(x, group, causal, rows - at) for x, group, rows, at in chunks])

    def _encode(self, tokens: Tensor, lengths: Ints, causal: bool, read: Ints) -> Tensor:
        layout = choose_layout(lengths, causal, tokens, self.head_width)
        x = tokens.index_select(0, layout.gather)  # [slots, width]
        rows = to_device(layout.slots[read], tokens.device)
        if self.compiled and self.training and layout.mask is not None:
            return self.compiled(x, layout.mask, rows)
        return self._apply_blocks(x, layout.attend, rows)

    def forward_packed(self, x: Tensor, mask: Tensor, read: Tensor) -> Tensor:
        """Encode packed tiles. All the arguments are tensors, so this can be compiled."""
        return self._apply_blocks(x, partial(attend_packed, mask), read)

    def _apply_blocks(self, x: Tensor, attend: Attend, read: Tensor) -> Tensor:
        *earlier, last = self.blocks
        for block in earlier:
            x = block(x, attend)
        return self.norm(last(x, attend, read))
