"""The transformer encoder, over ragged batches."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from seqtab.nn.attention import Packing, attend
from seqtab.schemas.training import EncoderShape

# Tokens x width x blocks whose activations a CPU keeps at once (about 2 GB). Larger batches are
# recomputed in pieces: the paper's batch of 4096 would otherwise need up to 60 GB.
CPU_ACTIVATIONS = 2**25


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

    def forward(self, x: Tensor, packing: Packing, causal: bool) -> Tensor:
        if self.pre_norm:
            x = x + self._attention(self.attention_norm(x), packing, causal)
            return x + self._feedforward(self.feedforward_norm(x))
        x = self.attention_norm(x + self._attention(x, packing, causal))
        return self.feedforward_norm(x + self._feedforward(x))

    def _attention(self, x: Tensor, packing: Packing, causal: bool) -> Tensor:
        qkv = self.qkv(x).unflatten(1, (3, self.heads, -1))  # [tokens, 3, heads, head width]
        return self.dropout(self.merge(attend(qkv, packing, causal).flatten(1)))

    def _feedforward(self, x: Tensor) -> Tensor:
        return self.dropout(self.down(F.gelu(self.up(x))))


class Encoder(nn.Module):
    def __init__(self, shape: EncoderShape) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.blocks))
        self.norm = nn.LayerNorm(shape.width) if shape.norm == "pre" else nn.Identity()

    def forward(self, tokens: Tensor, lengths: Tensor, causal: bool = False) -> Tensor:
        """[tokens, width] -> [tokens, width]; `lengths` cuts the tokens into sequences."""
        pieces = -(-tokens.numel() * len(self.blocks) // CPU_ACTIVATIONS)
        if tokens.is_cuda or pieces <= 1:
            return self._encode(tokens, lengths, causal)
        groups = lengths.chunk(pieces)
        parts = tokens.split([int(group.sum()) for group in groups])
        return torch.cat(
            [
                checkpoint(self._encode, part, group, causal, use_reentrant=False)
                for part, group in zip(parts, groups, strict=True)
            ]
        )

    def _encode(self, x: Tensor, lengths: Tensor, causal: bool) -> Tensor:
        packing = Packing(lengths, x.device)
        for block in self.blocks:
            x = block(x, packing, causal)
        return self.norm(x)
