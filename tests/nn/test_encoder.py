import numpy as np
import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend

from seqtab.data.ragged import spans
from seqtab.nn import encoder as encoder_module
from seqtab.nn.attention import gpu_layout, varlen_layout
from seqtab.nn.compiled import Compiled
from seqtab.nn.encoder import Encoder
from seqtab.nn.tiles import pack
from seqtab.schemas.training import EncoderShape

LENGTHS = torch.tensor([1, 17, 3, 40, 15, 2, 33])


def setup(norm="pre"):
    torch.manual_seed(0)
    shape = EncoderShape(width=16, blocks=2, heads=2, feedforward=24, norm=norm)
    return Encoder(shape), torch.randn(int(LENGTHS.sum()), 16, requires_grad=True)


def plain(encoder, norm, sequence, causal):
    mask = nn.Transformer.generate_square_subsequent_mask(len(sequence)) if causal else None
    for block in encoder.blocks:
        layer = nn.TransformerEncoderLayer(16, 2, 24, 0.0, "gelu", norm_first=norm == "pre")
        layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = block.qkv.parameters()
        layer.self_attn.out_proj, layer.linear1, layer.linear2 = block.merge, block.up, block.down
        sequence = layer(sequence, mask)
    return encoder.norm(sequence)


def assert_same_with_gradients(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs)
    weights = torch.randn_like(ours)
    gradients = (torch.autograd.grad(result, inputs, weights) for result in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("norm", ["pre", "post"])
def test_a_ragged_batch_equals_torchs_layer_on_each_sequence(norm, causal):
    encoder, tokens = setup(norm)
    expected = [plain(encoder, norm, s, causal) for s in tokens.split(LENGTHS.tolist())]
    assert_same_with_gradients(encoder(tokens, LENGTHS, causal), torch.cat(expected), tokens)


@pytest.mark.parametrize("with_grad", [False, True])
@pytest.mark.parametrize("read", [None, np.array([0, 20, 21, 110])])
def test_pieces_and_read_rows_equal_the_whole(monkeypatch, with_grad, read):
    encoder, tokens = setup()
    whole = encoder(tokens, LENGTHS)[slice(None) if read is None else read]
    monkeypatch.setattr(encoder_module, "CPU_ACTIVATIONS", 1000)
    monkeypatch.setattr(encoder_module, "CPU_CACHED", 100)
    with torch.set_grad_enabled(with_grad):
        ours = encoder(tokens, LENGTHS, read=read)
    torch.testing.assert_close(ours, whole)
    if with_grad:
        assert_same_with_gradients(ours, whole, [tokens, *encoder.parameters()])


@pytest.mark.parametrize("seed", range(5))
def test_tiles_hold_each_sequence_once_and_are_nearly_full(seed):
    lengths = (
        np.random.default_rng(seed).lognormal(2.9, 1, 3000).clip(0, 100).astype(int) + 7 * seed % 12
    )
    starts, tiles = pack(lengths, 112)
    slots = spans(starts, lengths)
    assert len(set(slots)) == len(slots) and 0 <= slots.min() <= slots.max() < tiles * 112
    assert (starts % 112 + lengths <= 112).all() and len(slots) > 0.97 * tiles * 112


@pytest.fixture
def tiled(monkeypatch):
    """The layout of a GPU, on any device."""
    return lambda: monkeypatch.setattr(encoder_module, "choose_layout", gpu_layout)


@pytest.mark.parametrize("causal", [False, True])
def test_the_packed_layout_agrees_with_the_grouped_one(tiled, causal):
    encoder, tokens = setup()
    expected = encoder(tokens, LENGTHS, causal)
    tiled()
    assert_same_with_gradients(
        encoder(tokens, LENGTHS, causal), expected, [tokens, *encoder.parameters()]
    )


def test_tiles_compile_once_for_any_number_and_size_of_them(tiled):
    encoder, _ = setup()
    tiled()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = Compiled(encoder.forward_packed, counter)
    for copies, stretch in ((3, 1), (7, 1), (4, 2), (1, 5), (1, 0.5)):
        lengths = (LENGTHS.repeat(copies) * stretch).long()
        tokens = torch.randn(int(lengths.sum()), 16, requires_grad=True)
        read = np.arange(0, len(tokens), 7)
        encoder.compiled = None
        expected = encoder(tokens, lengths, read=read)
        encoder.compiled = compiled
        assert_same_with_gradients(
            encoder(tokens, lengths, read=read), expected, [tokens, *encoder.parameters()]
        )
    assert counter.frame_count == 1 and compiled.fast


def test_a_compiler_that_fails_is_said_once_and_changes_nothing(tiled, caplog):
    def broken(*_):
        raise RuntimeError("no C compiler")

    encoder, tokens = setup()
    expected = encoder(tokens, LENGTHS)
    tiled()
    encoder.compiled = Compiled(encoder.forward_packed, broken)
    for _ in range(2):
        torch.testing.assert_close(encoder(tokens, LENGTHS), expected)
    assert caplog.text.count("torch.compile cannot run") == 1


def test_the_variable_length_kernel_accepts_our_arguments():
    qkv = torch.empty(int(LENGTHS.sum()), 3, 2, 8, dtype=torch.bfloat16, device="meta")
    assert varlen_layout(LENGTHS.numpy(), True, qkv.device).attend(qkv).shape == (len(qkv), 16)


@pytest.mark.parametrize(("batch", "most_padding"), [(4096, 0.04), (256, 0.15)])
def test_120_steps_give_attention_few_shapes(batch, most_padding):
    """cuDNN builds a plan for each shape. These are the paper's two views of skewed histories."""
    rng, shapes, tokens, slots = np.random.default_rng(0), set(), 0, 0
    for _ in range(120):
        lengths = np.tile(7 + rng.lognormal(2.95, 1, batch).round().clip(1, 100).astype(int), 2)
        layout = gpu_layout(lengths, False, torch.empty(lengths.sum(), 256, device="meta"), 32)
        shapes.add(layout.mask.shape)
        tokens, slots = tokens + lengths.sum(), slots + len(layout.gather)
    assert len(shapes) <= 8
    assert 1 - tokens / slots < most_padding


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_variable_length_kernel_never_gets_float64(monkeypatch, dtype):
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: True)
    monkeypatch.setattr("seqtab.nn.attention.varlen_layout", lambda *_: None)
    layout = gpu_layout(np.array([300]), False, torch.empty(300, 16, dtype=dtype), 8)
    assert (layout is None) == (dtype == torch.float32)


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("path", ["tiles", "compiled", "long"])
def test_each_gpu_path_agrees_with_the_cpu(path, causal):
    encoder, _ = setup()
    lengths = LENGTHS.repeat(4) * (10 if path == "long" else 1)
    tokens = torch.randn(int(lengths.sum()), 16, requires_grad=True)
    weights, expected = torch.randn_like(tokens), encoder(tokens, lengths, causal)
    (gradient,) = torch.autograd.grad(expected, tokens, weights)
    encoder.cuda().compiled = Compiled(encoder.forward_packed) if path == "compiled" else None
    with torch.autocast("cuda", torch.bfloat16):
        ours = encoder(tokens.cuda(), lengths, causal).float().cpu()
    torch.testing.assert_close(ours, expected, atol=0.1, rtol=0.05)
    torch.testing.assert_close(
        torch.autograd.grad(ours, tokens, weights)[0], gradient, atol=0.1, rtol=0.05
    )
    assert path != "compiled" or encoder.compiled.fast
