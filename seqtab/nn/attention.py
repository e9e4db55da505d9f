"""Self-attention within each sequence of a ragged batch.

This is the only place that knows how a device wants its tokens. A layout arranges them once, for
all blocks: a CPU gets runs of equal length, and a GPU gets full tiles, or a variable-length kernel
where sequences are long.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from seqtab.data.ragged import Ints, offsets_of, spans
from seqtab.nn.tiles import pack
from seqtab.nn.transfer import to_device

LONGEST_TILE = 256
_LEAST_TILE, _ALIGNMENT = 64, 16


class AttentionLayout(NamedTuple):
    gather: Tensor  # [slots] the token in each
    slots: Ints  # [tokens] the slot of each
    attend: Callable[[Tensor], Tensor]  # [slots, 3, heads, head width] -> [slots, width]
    mask: Tensor | None = None  # of tiles: [tiles, 1, tile, tile]


def layout_for(
    lengths: Ints, causal: bool, device: torch.device, head_width: int
) -> AttentionLayout:
    if device.type == "cpu" or not len(lengths):
        return in_runs(lengths, causal, device)
    if lengths.max() <= LONGEST_TILE:
        return in_tiles(lengths, causal, device)
    half = torch.is_autocast_enabled("cuda") and head_width % 8 == 0
    return (end_to_end if half else in_runs)(lengths, causal, device)


def in_runs(lengths: Ints, causal: bool, device: torch.device) -> AttentionLayout:
    """Sorted by length, so that there is neither padding nor a mask."""
    order = np.argsort(lengths, kind="stable")
    gather = spans(offsets_of(lengths)[order], lengths[order])
    slots = np.empty_like(gather)
    slots[gather] = np.arange(len(gather))
    sizes, counts = np.unique(lengths[lengths > 0], return_counts=True)

    def attend(qkv: Tensor) -> Tensor:
        if not len(qkv):  # a rank with no share of a small batch
            return qkv[:, 2].flatten(1)
        runs = zip(qkv.split((sizes * counts).tolist()), sizes.tolist(), strict=True)
        return torch.cat([_within(run, size, None, causal) for run, size in runs])

    return AttentionLayout(to_device(gather, device), slots, attend)


def in_tiles(lengths: Ints, causal: bool, device: torch.device) -> AttentionLayout:
    """Several sequences to a tile, kept apart by a mask. Kernels spend as much on a short one."""
    size = max(_LEAST_TILE, -(-int(lengths.max()) // _ALIGNMENT) * _ALIGNMENT)
    starts, tiles = pack(lengths, size)
    slots = spans(starts, lengths)
    gather, owners = np.zeros(tiles * size, np.int64), np.full(tiles * size, -1, np.int32)
    gather[slots], owners[slots] = np.arange(len(slots)), np.arange(len(lengths)).repeat(lengths)
    owner = to_device(owners, device).view(tiles, 1, size)  # empty slots attend to each other
    mask = owner[..., None] == owner[..., None, :]
    mask = mask.tril() if causal else mask
    return AttentionLayout(to_device(gather, device), slots, partial(attend_in_tiles, mask), mask)


def attend_in_tiles(mask: Tensor, qkv: Tensor) -> Tensor:
    return _within(qkv, mask.shape[-1], mask, False)


def end_to_end(lengths: Ints, causal: bool, device: torch.device) -> AttentionLayout:
    from torch.nn.attention.varlen import varlen_attn

    offsets, longest = to_device(offsets_of(lengths).astype(np.int32), device), int(lengths.max())

    def attend(qkv: Tensor) -> Tensor:
        query, key, value = qkv.unbind(1)
        window = (-1, 0) if causal else (-1, -1)
        mixed = varlen_attn(
            query, key, value, offsets, offsets, longest, longest, window_size=window
        )
        assert isinstance(mixed, Tensor)
        return mixed.flatten(1)

    return AttentionLayout(to_device(slots := np.arange(lengths.sum()), device), slots, attend)


def _within(qkv: Tensor, size: int, mask: Tensor | None, causal: bool) -> Tensor:
    # 3 of [sequences, heads, size, head width]
    query, key, value = (x.transpose(1, 2) for x in qkv.unflatten(0, (-1, size)).unbind(2))
    mixed = F.scaled_dot_product_attention(query, key, value, mask, is_causal=causal)
    return mixed.transpose(1, 2).flatten(0, 1).flatten(1)
