"""Self-attention within each sequence of a ragged batch.

This is the only place that knows how a device wants its tokens: a variable-length kernel for
half precision on CUDA, and padded buckets of similar length everywhere else.
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

# A bucket's longest sequence is at most this many times its shortest.
_BUCKET_RATIO = 1.3


class _Buckets(NamedTuple):
    gather: Tensor  # [padded tokens] the token in each padded slot
    restore: Tensor  # [tokens] the slot of each token
    real: list[Tensor]  # a bucket each: [sequences, longest], False in padding


class Packing:
    """Where the sequences lie in a flat list of tokens. Built once for all blocks."""

    def __init__(self, lengths: Tensor, device: torch.device) -> None:
        self.lengths = lengths.cpu()
        self.offsets = F.pad(self.lengths.cumsum(0), (1, 0))
        self.device = device

    @cached_property
    def kernel_offsets(self) -> Tensor:
        return self.offsets.to(self.device, torch.int32)

    @cached_property
    def buckets(self) -> _Buckets:
        bucket_of = (self.lengths.clamp(min=4).log() / torch.tensor(_BUCKET_RATIO).log()).long()
        slots, reals = [], []
        for bucket in bucket_of.unique():
            members = (bucket_of == bucket).nonzero()[:, 0]
            lengths = self.lengths[members, None]
            position = torch.arange(int(lengths.max()))
            reals.append(position < lengths)
            # Padding repeats the sequence's own first token, so no other sequence is touched.
            slots.append((self.offsets[members, None] + position * reals[-1]).flatten())
        gather = torch.cat(slots)
        filled = torch.cat([real.flatten() for real in reals]).nonzero()[:, 0]
        restore = torch.empty_like(filled).scatter_(0, gather[filled], filled)
        return _Buckets(
            gather.to(self.device), restore.to(self.device), [r.to(self.device) for r in reals]
        )


def attend(qkv: Tensor, packing: Packing, causal: bool) -> Tensor:
    """[tokens, 3, heads, head width] -> [tokens, heads, head width]."""
    if len(qkv) == 0:  # a rank with no share of a small batch
        return qkv[:, 2]
    if qkv.is_cuda and qkv.dtype == torch.bfloat16 and qkv.shape[-1] % 8 == 0:
        return attend_packed(qkv, packing, causal)
    return attend_in_buckets(qkv, packing, causal)


def attend_packed(qkv: Tensor, packing: Packing, causal: bool) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn

    query, key, value = qkv.unbind(1)
    offsets, longest = packing.kernel_offsets, int(packing.lengths.max())
    window = (-1, 0) if causal else (-1, -1)
    mixed = varlen_attn(query, key, value, offsets, offsets, longest, longest, window_size=window)
    assert isinstance(mixed, Tensor)
    return mixed


def attend_in_buckets(qkv: Tensor, packing: Packing, causal: bool) -> Tensor:
    gather, restore, reals = packing.buckets
    parts = qkv.index_select(0, gather).split([real.numel() for real in reals])
    mixed = []
    for part, real in zip(parts, reals, strict=True):
        # 3 of [sequences, heads, longest, head width]
        query, key, value = (x.transpose(1, 2) for x in part.unflatten(0, real.shape).unbind(2))
        # Padding comes last, so causal attention never reaches it.
        mask = None if causal else real[:, None, None, :]
        result = F.scaled_dot_product_attention(query, key, value, mask, is_causal=causal)
        mixed.append(result.transpose(1, 2).flatten(0, 1))  # [padded tokens, heads, head width]
    return torch.cat(mixed).index_select(0, restore)
