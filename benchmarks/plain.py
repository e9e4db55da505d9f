"""Any model with PyTorch's own padded encoder, and generated arrays to time it on.

It needs only torch, NumPy, safetensors and pydantic.
"""

import copy
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from seqtab.bertis.arrays import SequenceArrays
from seqtab.bertis.corpus import Corpus
from seqtab.bertis.synthetic import generate
from seqtab.data.encode.arrays import Arrays, Bags, EncodedTable
from seqtab.data.encode.popularity import Popularity
from seqtab.data.ragged import Ints, offsets_of, positions_of, row_indices_of
from seqtab.nn.encoder import Encoder
from seqtab.nn.transfer import to_device
from seqtab.schemas.features import DAY, RESERVED, Clock, Layout, Numeric, Symbolic, TableLayout
from seqtab.schemas.project.synthetic import Synthetic

_PERIOD = 60 * DAY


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
        pre_norm = first.pre_norm and not nested
        layer = nn.TransformerEncoderLayer(*shape, batch_first=True, norm_first=pre_norm)
        self.stack = nn.TransformerEncoder(layer, len(ours.blocks), ours.norm, nested)
        for layer, block in zip(self.stack.layers, ours.blocks, strict=True):
            layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = block.qkv.parameters()
            layer.self_attn.out_proj, layer.linear1, layer.linear2 = (
                block.merge,
                block.up,
                block.down,
            )
            layer.norm1, layer.norm2 = block.attention_norm, block.feedforward_norm

    def forward(
        self, tokens: Tensor, lengths: Tensor, causal: bool = False, read: Ints | None = None
    ) -> Tensor:
        moved = partial(to_device, device=tokens.device)
        starts, outputs, places = lengths.cumsum(0) - lengths, [], []
        for bucket in lengths.argsort(stable=True).chunk(self.buckets):
            steps = torch.arange(int(lengths[bucket].max()))
            real = steps < lengths[bucket, None]  # [sequences, longest]
            places.append((starts[bucket, None] + steps)[real].numpy())
            slots = moved(np.flatnonzero(real))
            own = tokens.index_select(0, moved(places[-1]))
            padded = tokens.new_zeros(real.numel(), tokens.shape[1]).index_copy(0, slots, own)
            padded = padded.unflatten(0, real.shape)
            if causal:  # the padding comes last, so no token can see it
                later = nn.Transformer.generate_square_subsequent_mask(len(steps), tokens.device)
                found = self.stack(padded, later, is_causal=True)
            else:
                found = self.stack(padded, None, None if real.all() else moved((~real).numpy()))
            outputs.append(found.flatten(0, 1).index_select(0, slots))
        rows = np.empty(len(tokens), np.int64)
        rows[np.concatenate(places)] = np.arange(len(tokens))
        return torch.cat(outputs).index_select(0, moved(rows if read is None else rows[read]))


def encoders_of(model: nn.Module) -> dict[str, Encoder]:
    return {name: part for name, part in model.named_modules() if isinstance(part, Encoder)}


def pad_encoders(model: nn.Module, nested: bool = False, buckets: int = 1) -> nn.Module:
    """Replace a model's encoders in place. Its embeddings, heads and loss never see padding."""
    for name, encoder in encoders_of(model).items():
        model.set_submodule(name, Padded(encoder, nested, buckets))
    return model


def plainly(model: nn.Module, nested: bool = False, buckets: int = 1) -> nn.Module:
    """Return a copy of a model, with padded encoders."""
    return pad_encoders(copy.deepcopy(model), nested, buckets)


def generated(users: int, full: bool, longest: int = 100, vocabulary: int = 50_000) -> Arrays:
    """Generate histories that are all `longest`, or log-normal with a mean of 28% of that."""
    rng = np.random.default_rng(0)
    skewed = rng.lognormal(2.95, 1.0, users) * (longest / 100)
    lengths = np.full(users, longest) if full else skewed.round().clip(1, longest).astype(np.int64)
    offsets, positions = offsets_of(lengths), positions_of(lengths)

    def table(
        earlier: Ints, sizes: list[int], text: bool, numerics: int
    ) -> tuple[TableLayout, EncodedTable]:
        """`earlier` says how many rows of the same user come before each row."""
        rows = len(earlier)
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
        stats = rng.uniform(1, 20, (len(bag_offsets) - 1, 2)).astype(np.float32)
        # These need not agree with the codes to cost the same work.
        back = np.minimum(codes % 4, earlier[:, None]).astype(np.int32)
        popularity = [
            Popularity.fit(np.arange(RESERVED + size), [(values, rng.integers(_PERIOD, size=rows))])
            for size, values in zip(sizes, codes.T, strict=True)
        ]
        return layout, EncodedTable(
            codes=codes,
            numbers=rng.standard_normal((rows, numerics), np.float32),
            dates={},
            bags={0: bags} if text else {},
            text_stats={0: stats} if text else {},
            seen=back,
            back=back,
            popular=codes,
            ties=np.ones_like(codes),
            popularity=popularity,
        )

    of_events, events = table(positions, [vocabulary] * 3 + [50], True, 2)
    of_users, static = table(np.zeros(users, int), [vocabulary // 10, 200, 30, 8, 4], False, 2)
    shares = (positions + rng.random(len(positions))) / lengths[row_indices_of(lengths)]
    times = (shares * _PERIOD).astype(np.int64)
    clock = Clock(as_of=_PERIOD, start=0, end=_PERIOD)
    return Arrays(Layout(events=of_events, static=of_users), clock, offsets, times, events, static)


def generated_sequences(count: int, longest: int, largest: int) -> SequenceArrays:
    """Generate the thesis's synthetic sequences, cut to between a third of `longest` and all."""
    whole = generate(Synthetic(count=count, length=longest, max_value=largest))
    lengths = np.random.default_rng(0).integers(longest // 3, longest + 1, count)
    sequences = [terms[:length] for terms, length in zip(whole, lengths, strict=True)]
    return SequenceArrays.of(Corpus.build([f"A{n:06}" for n in range(count)], sequences))
