"""The paper's model written plainly, and generated arrays to time it on. Torch and NumPy only."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from seqtab.ads.paper.network import PaperNetwork
from seqtab.data.encode.arrays import Arrays, Bags, EncodedTable
from seqtab.data.ragged import Ints, offsets_of
from seqtab.nn.encoder import Encoder
from seqtab.schemas.features import RESERVED, Clock, Layout, Numeric, Symbolic, TableLayout


class Padded(nn.Module):
    """`nn.TransformerEncoder` with an `Encoder`'s weights, on padded batches.

    With several `buckets`, a batch is sorted by length and split, and each part is padded only to
    its own longest history.
    """

    def __init__(self, ours: Encoder, nested: bool, buckets: int) -> None:
        super().__init__()
        self.buckets = buckets
        first = ours.blocks[0]
        shape = (first.up.in_features, first.heads, first.up.out_features, 0.0, "gelu")
        # Torch's nested tensors refuse pre-norm blocks. Post-norm ones take the same arithmetic.
        layer = nn.TransformerEncoderLayer(*shape, batch_first=True, norm_first=not nested)
        self.stack = nn.TransformerEncoder(layer, len(ours.blocks), ours.norm, nested)
        for layer, block in zip(self.stack.layers, ours.blocks, strict=True):
            layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = block.qkv.parameters()
            layer.self_attn.out_proj, layer.linear1, layer.linear2 = (
                block.merge,
                block.up,
                block.down,
            )
            layer.norm1, layer.norm2 = block.attention_norm, block.feedforward_norm

    def forward(self, tokens: Tensor, lengths: Tensor, causal: bool, read: Ints) -> Tensor:
        assert not causal
        starts, outputs, places = lengths.cumsum(0) - lengths, [], []
        for bucket in lengths.argsort(stable=True).chunk(self.buckets):
            steps = torch.arange(int(lengths[bucket].max()))
            real = steps < lengths[bucket, None]  # [sequences, longest]
            places.append((starts[bucket, None] + steps)[real])
            slots = real.flatten().nonzero()[:, 0].to(tokens.device)
            own = tokens.index_select(0, places[-1].to(tokens.device))
            padded = tokens.new_zeros(real.numel(), tokens.shape[1]).index_copy(0, slots, own)
            found = self.stack(padded.unflatten(0, real.shape), None, ~real.to(tokens.device))
            outputs.append(found.flatten(0, 1).index_select(0, slots))
        wanted = torch.cat(places).argsort()[torch.from_numpy(read)]
        return torch.cat(outputs).index_select(0, wanted.to(tokens.device))


def plainly(model: PaperNetwork, nested: bool = False, buckets: int = 1) -> PaperNetwork:
    """The embeddings, the heads and the loss are the same, and never see padding either."""
    plain = copy.deepcopy(model, {id(model.encoder.compiled): None})
    plain.encoder = Padded(plain.encoder, nested, buckets)
    return plain


def generated(users: int, full: bool) -> Arrays:
    """Log-normal lengths with a mean of 28 and a cap of 100, or all of 100 events."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(2.95, 1.0, users).round().clip(1, 100).astype(np.int64)
    offsets = offsets_of(np.full(users, 100) if full else lengths)

    def table(
        rows: int, sizes: list[int], text: bool, numerics: int
    ) -> tuple[TableLayout, EncodedTable]:
        kinds = ["text" if text and not i else "categorical" for i in range(len(sizes))]
        layout = TableLayout(
            symbolic=[
                Symbolic(name=f"s{i}", kind=kind, size=RESERVED + size, unknown_share=0)
                for i, (kind, size) in enumerate(zip(kinds, sizes, strict=True))
            ],
            numeric=[Numeric(name=f"n{i}", mean=0, scale=1) for i in range(numerics)],
        )
        codes = (RESERVED + rng.random((rows, len(sizes))) ** 3 * sizes).astype(np.int32)
        bag_offsets = 3 * np.arange(RESERVED + sizes[0] + 1)
        bags = Bags(rng.integers(sizes[0], size=bag_offsets[-1], dtype=np.int32), bag_offsets)
        numbers, unread = rng.standard_normal((rows, numerics), np.float32), codes[:0]
        return layout, EncodedTable(
            codes, numbers, {}, {0: bags} if text else {}, {}, unread, unread, unread, unread, []
        )

    of_events, events = table(offsets[-1], [50_000, 50_000, 50_000, 50], True, 2)
    of_users, static = table(users, [5000, 200, 30, 8, 4], False, 2)
    clock, layout = Clock(as_of=None, start=0, end=1), Layout(events=of_events, static=of_users)
    return Arrays(layout, clock, offsets, np.zeros(offsets[-1], np.int64), events, static)
