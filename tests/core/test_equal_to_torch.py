"""Our modules against torch.nn's on copied weights, in outputs and in every gradient."""

import copy

import pytest
import torch
from torch import nn

from tfm_helpers import (
    Decoder,
    DecoderLayer,
    Encoder,
    EncoderLayer,
    MultiHeadAttention,
    subsequent_mask,
)

WIDTH, HEADS = 16, 4
BATCH = HEADS  # so that a mask lined up with the heads would go unnoticed by its shape

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
pytestmark = pytest.mark.parametrize("device", DEVICES)


def perturbed(module):
    """As built, biases are 0, norms are 1 and stacked layers are equal, which hides mix-ups."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return module


def keep(length):
    return torch.arange(length) < torch.tensor([length, 1, 3, 2])[:, None]


def assert_equal(our_type, theirs, lengths, run_ours, run_theirs, device):
    """Ours runs on `device`, and PyTorch's always on the CPU."""
    tolerance = 1e-5 if device == "cpu" else 1e-4
    ours = our_type.from_torch(perturbed(theirs)).to(device)
    inputs = [torch.randn(BATCH, length, WIDTH, requires_grad=True) for length in lengths]
    expected = run_theirs(theirs, *inputs)
    actual = run_ours(ours, *(x.to(device) for x in inputs)).cpu()
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)

    upstream = torch.randn_like(expected) / 4
    our_grads = torch.autograd.grad(actual, [*inputs, *ours.parameters()], upstream)
    their_grads = torch.autograd.grad(expected, [*inputs, *theirs.parameters()], upstream)
    # Copying a module that holds their gradients as its weights puts these into our layout.
    holder = copy.deepcopy(theirs)
    for parameter, grad in zip(holder.parameters(), their_grads[len(inputs) :], strict=True):
        parameter.data = grad
    in_our_layout = [*their_grads[: len(inputs)], *our_type.from_torch(holder).parameters()]
    our_grads = [grad.cpu() for grad in our_grads]
    torch.testing.assert_close(our_grads, in_our_layout, atol=tolerance, rtol=0)


@pytest.mark.parametrize("readable", [False, True])
def test_multi_head_attention(device, readable):
    mask = (torch.rand(BATCH, 3, 5) < 0.6) | (torch.arange(5) == 0)

    def run_ours(module, *inputs):
        result = module(*inputs, mask.to(device), return_weights=readable)
        return torch.cat([part.flatten() for part in result]) if readable else result

    def run_theirs(module, *inputs):
        blocked = ~mask.repeat_interleave(HEADS, dim=0)
        result = module(*inputs, attn_mask=blocked, average_attn_weights=False)
        return torch.cat([part.flatten() for part in result]) if readable else result[0]

    theirs = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
    assert_equal(MultiHeadAttention, theirs, [3, 5, 5], run_ours, run_theirs, device)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("form", ["layer", "stack", "stack and norm", "readable stack"])
@pytest.mark.parametrize("causal", [False, True])
def test_encoder(device, norm_first, form, causal):
    theirs = nn.TransformerEncoderLayer(
        WIDTH, HEADS, 24, 0, batch_first=True, norm_first=norm_first
    )
    if form != "layer":
        norm = nn.LayerNorm(WIDTH) if "norm" in form else None
        theirs = nn.TransformerEncoder(theirs, 3, norm, enable_nested_tensor=False)
    order = subsequent_mask(5) | (not causal)

    def run_ours(module, x):
        mask = (keep(5)[:, None] & order).to(device)
        return module(x, mask, return_weights=True)[0] if "readable" in form else module(x, mask)

    def run_theirs(module, x):
        return module(x, ~order[0], ~keep(5))

    our_type = EncoderLayer if form == "layer" else Encoder
    assert_equal(our_type, theirs, [5], run_ours, run_theirs, device)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("form", ["layer", "stack", "stack and norm", "readable stack"])
def test_decoder(device, norm_first, form):
    theirs = nn.TransformerDecoderLayer(
        WIDTH, HEADS, 24, 0, batch_first=True, norm_first=norm_first
    )
    if form != "layer":
        theirs = nn.TransformerDecoder(theirs, 3, nn.LayerNorm(WIDTH) if "norm" in form else None)

    def run_ours(module, *inputs):
        masks = (keep(4)[:, None] & subsequent_mask(4)).to(device), keep(6)[:, None].to(device)
        if "readable" in form:
            return module(*inputs, *masks, return_weights=True)[0]
        return module(*inputs, *masks)

    def run_theirs(module, *inputs):
        return module(*inputs, ~subsequent_mask(4)[0], None, ~keep(4), ~keep(6))

    our_type = DecoderLayer if form == "layer" else Decoder
    assert_equal(our_type, theirs, [4, 6], run_ours, run_theirs, device)


@pytest.mark.parametrize("option", [{}, {"bias": False}, {"layer_norm_eps": 0.5}])
def test_a_copy_is_batch_first_and_keeps_the_options_of_the_original(device, option):
    theirs = perturbed(nn.TransformerEncoderLayer(WIDTH, HEADS, 24, **option)).eval()
    x = torch.randn(2, 5, WIDTH)
    ours = EncoderLayer.from_torch(copy.deepcopy(theirs).to(device))
    expected = theirs(x.transpose(0, 1)).transpose(0, 1)
    torch.testing.assert_close(ours(x.to(device)).cpu(), expected, atol=1e-5, rtol=1e-5)
