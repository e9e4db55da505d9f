import pytest
import torch
from torch import nn

from seqtab.nn import encoder as encoder_module
from seqtab.nn.attention import Packing, attend_in_buckets, attend_packed
from seqtab.nn.encoder import Encoder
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


def test_a_large_batch_in_pieces_equals_the_whole(monkeypatch):
    encoder, tokens = setup()
    whole = encoder(tokens, LENGTHS)
    monkeypatch.setattr(encoder_module, "CPU_ACTIVATIONS", 1000)
    assert_same_with_gradients(encoder(tokens, LENGTHS), whole, [tokens, *encoder.parameters()])


def test_the_cuda_kernel_accepts_our_arguments():
    qkv = torch.empty(int(LENGTHS.sum()), 3, 2, 8, dtype=torch.bfloat16, device="meta")
    assert attend_packed(qkv, Packing(LENGTHS, qkv.device), True).shape == qkv[:, 0].shape


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
def test_the_cuda_kernel_agrees_with_the_buckets(causal):
    qkv = torch.randn(int(LENGTHS.sum()), 3, 2, 16, device="cuda", dtype=torch.bfloat16)
    packing = Packing(LENGTHS, qkv.device)
    expected = attend_in_buckets(qkv.float(), packing, causal)
    torch.testing.assert_close(
        attend_packed(qkv, packing, causal).float(), expected, atol=0.03, rtol=0
    )
