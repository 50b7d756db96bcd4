"""The pieces of chapters 04 to 06, written in other ways than the folded solutions."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tfm_helpers as tfm


class Embedding(nn.Module):
    def __init__(self, vocab_size, d_model, max_len=512, std=0.02):
        super().__init__()
        self.tokens = nn.Embedding(vocab_size, d_model)
        self.tokens.weight.data *= std
        self.register_buffer("table", tfm.sinusoids(max_len, d_model)[None], persistent=False)

    def forward(self, ids):
        x = self.tokens(ids)
        return self.table[:, : ids.size(1)] + x * x.size(-1) ** 0.5


class Layer(nn.Module):
    def __init__(self, d_model, nhead, dim_ff, dropout=0.1, norm_first=True, activation=F.relu):
        super().__init__()
        self.norm2, self.norm1 = nn.LayerNorm(d_model), nn.LayerNorm(d_model)
        self.feed_forward = tfm.FeedForward(d_model, dim_ff, activation=activation.__name__)
        self.self_attention = tfm.MultiHeadAttention(d_model, nhead)
        self.p, self.norm_first = dropout, norm_first

    def block(self, x, sublayer, norm):
        x = x + F.dropout(sublayer(norm(x) if self.norm_first else x), self.p, self.training)
        return x if self.norm_first else norm(x)

    def forward(self, x, mask=None):
        x = self.block(x, lambda h: self.self_attention(h, h, h, mask), self.norm1)
        return self.block(x, self.feed_forward, self.norm2)


def stack(container, make_layers=lambda new, count: [new() for _ in range(count)]):
    class Encoder(nn.Module):
        def __init__(self, d_model, nhead, num_layers, dim_ff, dropout=0.1, **options):
            super().__init__()
            self.layers = container(
                make_layers(lambda: Layer(d_model, nhead, dim_ff, dropout, **options), num_layers)
            )
            self.norm = nn.LayerNorm(d_model) if options.get("norm_first", True) else None

        def forward(self, x, mask=None):
            for layer in self.layers:
                x = layer(x, mask)
            return self.norm(x) if self.norm else x

    return Encoder


class NormOverwritesTheStream(Layer):
    def block(self, x, sublayer, norm):
        if not self.norm_first:
            return super().block(x, sublayer, norm)
        x = norm(x)
        return x + F.dropout(sublayer(x), self.p, self.training)


class OneNorm(Layer):
    def forward(self, x, mask=None):
        x = self.block(x, lambda h: self.self_attention(h, h, h, mask), self.norm1)
        return self.block(x, self.feed_forward, self.norm1)


def complex_rope(x):
    length, d_k = x.shape[-2:]
    angles = torch.outer(torch.arange(length), 10_000 ** -(torch.arange(0, d_k, 2) / d_k))
    turned = torch.complex(x[..., 0::2], x[..., 1::2]) * torch.exp(1j * angles)
    return torch.view_as_real(turned).flatten(-2)


def empty_rows_left_open(scores, mask):
    if mask is None:
        return scores
    mask = mask.unsqueeze(1) if scores.dim() > mask.dim() else mask
    return torch.where(mask | ~mask.any(-1, keepdim=True), scores, -math.inf)


def heads_forgotten(scores, mask):
    return scores if mask is None else torch.where(mask, scores, torch.finfo(scores.dtype).min)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("embedding", Embedding),
        ("rope", tfm.rope),
        ("rope", complex_rope),
        ("encoder_layer", Layer),
        ("encoder", stack(nn.ModuleList)),
        ("encoder", stack(lambda layers: nn.Sequential(*layers))),
        ("padding_mask", tfm.padding_mask),
        ("apply_mask", empty_rows_left_open),
    ],
)
def test_another_right_answer_passes(name, answer):
    feedback = tfm.check(name, answer)
    assert feedback.passed, feedback.message


@pytest.mark.parametrize(
    ("name", "answer", "mistake"),
    [
        ("encoder_layer", OneNorm, "one_norm_twice"),
        ("encoder_layer", NormOverwritesTheStream, "residual_after_norm"),
        ("encoder", stack(list), "plain_list"),
        ("encoder", stack(nn.ModuleList, lambda new, count: [new()] * count), "shared_layer"),
        ("apply_mask", heads_forgotten, "batch_meets_heads"),
    ],
)
def test_a_usual_mistake_is_named(name, answer, mistake):
    feedback = tfm.check(name, answer)
    assert (feedback.passed, feedback.mistake) == (False, mistake), feedback.message
