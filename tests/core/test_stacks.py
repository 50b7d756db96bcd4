from itertools import combinations

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tfm_helpers import Decoder, DecoderLayer, Encoder, EncoderLayer, FeedForward, KeyValueCache

both_stacks = pytest.mark.parametrize(("kind", "inputs"), [(Encoder, 1), (Decoder, 2)])


@pytest.mark.parametrize("kind", [Encoder, Decoder])
def test_no_two_matrices_of_a_stack_start_equal(kind):
    matrices = [p for p in kind(8, 2, 3).parameters() if p.dim() == 2]
    assert not any(torch.equal(a, b) for a, b in combinations(matrices, 2))


@both_stacks
@pytest.mark.parametrize("norm_first", [None, False])
def test_a_new_stack_is_pre_ln_with_a_last_norm_unless_told_otherwise(kind, inputs, norm_first):
    ours = kind(8, 2, 2, **({} if norm_first is None else {"norm_first": False})).eval()
    assert [layer.norm_first for layer in ours.layers] == [norm_first is None] * 2
    assert isinstance(ours.norm, nn.LayerNorm) == (norm_first is None)
    output = ours(*10 * torch.randn(inputs, 2, 3, 8))
    assert_close(output.var(dim=-1, correction=0), torch.ones(2, 3), atol=1e-3, rtol=0)


def test_the_base_encoder_has_as_many_parameters_as_pytorchs():
    with torch.device("meta"):
        ours, theirs = Encoder(512, 8, 6, norm_first=False), nn.TransformerEncoderLayer(512, 8)
    count = sum(p.numel() for p in ours.parameters())
    assert count == 6 * sum(p.numel() for p in theirs.parameters()) == 18_914_304


def test_the_feed_forward_network_treats_each_position_alone():
    module, x = FeedForward(4), torch.randn(2, 5, 4)
    assert module.up.out_features == 16
    assert_close(module(x)[:, 2], module(x[:, 2]))


def test_the_decoder_returns_each_layers_two_kinds_of_weights():
    decoder, x, memory = Decoder(8, 2, 3, dropout=0), torch.randn(1, 4, 8), torch.randn(1, 6, 8)
    _, own, cross = decoder(x, memory, return_weights=True)
    assert [w.shape for w in own] == [(1, 2, 4, 4)] * 3
    assert [w.shape for w in cross] == [(1, 2, 4, 6)] * 3
    first = decoder.layers[0]
    assert_close(own[0], first.self_attention(*[first.norm1(x)] * 3, return_weights=True)[1])


@both_stacks
def test_checkpointing_recomputes_each_layer_and_changes_no_gradient(kind, inputs):
    stack, calls = kind(8, 2, 2, dropout=0.3), []
    tensors = torch.randn(inputs, 2, 4, 8, requires_grad=True)
    upstream = torch.randn(2, 4, 8)
    stack.layers[0].register_forward_pre_hook(lambda *_: calls.append(stack.checkpoint_activations))

    def gradients(checkpoint):
        torch.manual_seed(1)
        stack.checkpoint_activations = checkpoint
        return torch.autograd.grad(stack(*tensors), [tensors, *stack.parameters()], upstream)

    assert_close(gradients(True), gradients(False))
    assert calls == [True, True, False]


def test_checkpointing_fills_a_cache_and_a_list_of_weights_only_once():
    encoder, cache = Encoder(8, 2, 2), KeyValueCache()
    encoder.checkpoint_activations = True
    output, weights = encoder(torch.randn(1, 3, 8), return_weights=True, cache=cache)
    output.sum().backward()
    assert len(weights) == 2
    assert [key.size(2) for key, _ in cache.layers.values()] == [3, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Encoder(8, 2, 0), "at least 1"),
        (
            lambda: EncoderLayer.from_torch(
                nn.TransformerEncoderLayer(8, 2, 8, 0, nn.GELU("tanh"))
            ),
            "exact GELU",
        ),
        (lambda: EncoderLayer.from_torch(nn.TransformerDecoderLayer(8, 2, 8)), "cannot be copied"),
        (lambda: DecoderLayer.from_torch(nn.TransformerEncoderLayer(8, 2, 8)), "cannot be copied"),
        (lambda: EncoderLayer.from_torch(nn.MultiheadAttention(8, 2)), "cannot be copied"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "activation", ["gelu", nn.GELU(), nn.functional.gelu, nn.ReLU(inplace=True)]
)
def test_a_copy_of_pytorchs_layer_keeps_its_activation(activation):
    x, options = torch.randn(2, 4, 8), {"activation": activation, "batch_first": True}
    theirs = nn.TransformerEncoderLayer(8, 2, 8, 0, **options)
    assert_close(EncoderLayer.from_torch(theirs)(x), theirs(x))
    theirs = nn.TransformerDecoderLayer(8, 2, 8, 0, **options)
    assert_close(DecoderLayer.from_torch(theirs)(x, x), theirs(x, x))


def test_a_gelu_decoder_equals_pytorchs():
    layer = nn.TransformerDecoderLayer(8, 2, 32, 0, "gelu", batch_first=True)
    theirs, x = nn.TransformerDecoder(layer, 2), torch.randn(2, 4, 8)
    ours = Decoder(8, 2, 2, dropout=0, norm_first=False, activation="gelu")
    ours.load_state_dict(Decoder.from_torch(theirs).state_dict())
    assert_close(ours(x, x), theirs(x, x))
