"""Computes self-attention within each sequence of a ragged batch.

This is the only module that knows how each device wants its tokens arranged. A layout puts every
token in a slot, once for all blocks. A CPU gets groups of sequences of equal length. A GPU gets
sequences packed into tiles, or a variable-length kernel when sequences are long.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from seqtab.data.ragged import Ints, offsets_of, row_indices_of, spans
from seqtab.nn.tiles import pack
from seqtab.nn.transfer import to_device

_SHORTEST_TILE, _LONGEST_TILE = 64, 256
_TILE_ALIGNMENT = 16

Attend = Callable[[Tensor], Tensor]  # [slots, 3, heads, head width] -> [slots, width]


class AttentionLayout(NamedTuple):
    gather: Tensor  # [slots], the token in each slot
    slots: Ints  # [tokens], the slot of each token
    attend: Attend
    mask: Tensor | None = None  # [tiles, 1, tile, tile], in a packed layout only


def choose_layout(lengths: Ints, causal: bool, tokens: Tensor, head_width: int) -> AttentionLayout:
    if tokens.is_cpu:
        return grouped_layout(lengths, causal, tokens.device)
    return gpu_layout(lengths, causal, tokens, head_width)


def gpu_layout(lengths: Ints, causal: bool, tokens: Tensor, head_width: int) -> AttentionLayout:
    if not len(tokens):
        return grouped_layout(lengths, causal, tokens.device)
    if lengths.max() <= _LONGEST_TILE:
        return packed_layout(lengths, causal, tokens.device)
    in_bf16 = torch.is_autocast_enabled("cuda") and tokens.dtype != torch.float64  # never cast
    if in_bf16 and head_width % 8 == 0:  # the kernel needs both
        return varlen_layout(lengths, causal, tokens.device)
    return grouped_layout(lengths, causal, tokens.device)


def grouped_layout(lengths: Ints, causal: bool, device: torch.device) -> AttentionLayout:
    """Group the sequences by length, so that they need neither padding nor a mask."""
    order = np.argsort(lengths, kind="stable")
    gather = spans(offsets_of(lengths)[order], lengths[order])
    slots = np.empty_like(gather)
    slots[gather] = np.arange(len(gather))
    sizes, counts = np.unique(lengths[lengths > 0], return_counts=True)

    def attend(qkv: Tensor) -> Tensor:
        if not len(qkv):  # a rank may get no share of a small batch
            return qkv[:, 2].flatten(1)
        groups = zip(qkv.split((sizes * counts).tolist()), sizes.tolist(), strict=True)
        return torch.cat([_attention(group, size, None, causal) for group, size in groups])

    return AttentionLayout(to_device(gather, device), slots, attend)


def packed_layout(lengths: Ints, causal: bool, device: torch.device) -> AttentionLayout:
    """Pack several sequences into each tile, and keep them apart with a mask.

    A GPU kernel spends as much time on one short sequence as on a full tile.
    """
    size = max(_SHORTEST_TILE, -(-int(lengths.max()) // _TILE_ALIGNMENT) * _TILE_ALIGNMENT)
    starts, tiles = pack(lengths, size)
    tiles = _rounded_tile_count(tiles)
    slots = spans(starts, lengths)
    # Empty slots copy different tokens, so that their gradients do not queue for one row.
    gather = np.arange(tiles * size) % len(slots)
    gather[slots] = np.arange(len(slots))
    sequences = np.full(tiles * size, -1, np.int32)  # empty slots attend only to each other
    sequences[slots] = row_indices_of(lengths)
    sequence = to_device(sequences, device).view(tiles, 1, size)
    mask = sequence[..., None] == sequence[..., None, :]
    mask = mask.tril() if causal else mask
    return AttentionLayout(to_device(gather, device), slots, partial(attend_packed, mask), mask)


def _rounded_tile_count(tiles: int) -> int:
    """Round up to a square number, because cuDNN spends about a second on each new shape.

    The count varies between batches by about its square root, as do the gaps between squares, so
    any batch size gives only a few counts. It is never 1, which would be compiled separately.
    """
    return max(2, math.isqrt(tiles - 1) + 1) ** 2


def attend_packed(mask: Tensor, qkv: Tensor) -> Tensor:
    return _attention(qkv, mask.shape[-1], mask, False)


def varlen_layout(lengths: Ints, causal: bool, device: torch.device) -> AttentionLayout:
    """Leave the tokens in their order, for torch's variable-length attention kernel."""
    from torch.nn.attention.varlen import varlen_attn

    offsets = to_device(offsets_of(lengths).astype(np.int32), device)
    longest = int(lengths.max())
    slots = np.arange(lengths.sum())

    def attend(qkv: Tensor) -> Tensor:
        query, key, value = qkv.unbind(1)
        window = (-1, 0) if causal else (-1, -1)
        mixed = varlen_attn(
            query, key, value, offsets, offsets, longest, longest, window_size=window
        )
        assert isinstance(mixed, Tensor)
        return mixed.flatten(1)

    return AttentionLayout(to_device(slots, device), slots, attend)


def _attention(qkv: Tensor, size: int, mask: Tensor | None, causal: bool) -> Tensor:
    """Attend within each consecutive `size` slots."""
    # Each of the three is [sequences, heads, size, head width].
    query, key, value = (x.transpose(1, 2) for x in qkv.unflatten(0, (-1, size)).unbind(2))
    mixed = F.scaled_dot_product_attention(query, key, value, mask, is_causal=causal)
    return mixed.transpose(1, 2).flatten(0, 1).flatten(1)
