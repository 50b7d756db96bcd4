"""A learner's own classifier and translator, with attention written in each of the usual ways."""

import math

import torch
import torch.nn.functional as F
from torch import nn

import tfm_helpers as tfm

VOCAB, WIDTH, HEADS = 12, 16, 4


def with_operators(q, k, v, mask):
    scores = q @ k.transpose(-2, -1) / math.sqrt(q.size(-1))
    weights = scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(dim=-1)
    return weights @ v, weights


def with_functions(q, k, v, mask):
    scores = torch.matmul(q / q.size(-1) ** 0.5, k.mT)
    weights = F.softmax(torch.where(mask, scores, -math.inf), dim=-1).nan_to_num()
    return torch.matmul(weights, v), weights


def with_einsum(q, k, v, mask):
    scores = torch.einsum("...kd, ...qd -> ...qk", k, q) * q.size(-1) ** -0.5
    weights = torch.softmax(scores + (~mask) * -1e9, -1)
    return torch.einsum("bkhd,bhqk->bhqd", v.transpose(1, 2), weights), weights


def with_exp(q, k, v, mask):
    scores = (q @ k.mT / math.sqrt(q.size(-1))).masked_fill_(~mask, -1e9)
    powers = (scores - scores.amax(dim=-1, keepdim=True)).exp()
    weights = powers / powers.sum(dim=-1, keepdim=True)
    return weights @ v, weights


def with_bmm(q, k, v, mask):
    scores = torch.bmm(q.flatten(0, 1), k.flatten(0, 1).mT).unflatten(0, q.shape[:2])
    weights = nn.Softmax(dim=-1)(scores.masked_fill(~mask, -1e9) / math.sqrt(q.size(-1)))
    return weights.flatten(0, 1).bmm(v.flatten(0, 1)).view_as(q), weights


def head_by_head(q, k, v, mask):
    heads = [with_operators(q[:, h], k[:, h], v[:, h], mask[:, 0]) for h in range(q.size(1))]
    return tuple(torch.stack(parts, dim=1) for parts in zip(*heads, strict=True))


STYLES = [with_operators, with_functions, with_einsum, with_exp, with_bmm, head_by_head]


class Attention(nn.Module):
    def __init__(self, attend):
        super().__init__()
        self.attend = attend
        self.w_q, self.w_k, self.w_v, self.w_o = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, query, key, value, mask):
        q, k, v = (
            tfm.split_heads(x, HEADS) for x in (self.w_q(query), self.w_k(key), self.w_v(value))
        )
        heads, weights = self.attend(q, k, v, mask[:, None])
        self.weights = weights.detach()  # of the last call, for a test to compare with
        return self.w_o(tfm.join_heads(heads))


class Layer(nn.Module):
    def __init__(self, attend, cross=False):
        super().__init__()
        self.self_attention = Attention(attend)
        self.cross_attention = Attention(attend) if cross else None
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2 + cross))
        self.feed_forward = nn.Sequential(nn.Linear(WIDTH, 32), nn.ReLU(), nn.Linear(32, WIDTH))
        self.dropout = nn.Dropout(0.1)

    def forward(self, x, mask, memory=None, memory_mask=None):
        normed = self.norms[0](x)
        x = x + self.dropout(self.self_attention(normed, normed, normed, mask))
        if self.cross_attention:
            normed = self.norms[2](x)
            x = x + self.dropout(self.cross_attention(normed, memory, memory, memory_mask))
        return x + self.dropout(self.feed_forward(self.norms[1](x)))


class Stack(nn.Module):
    def __init__(self, attend, depth, cross=False):
        super().__init__()
        self.tokens, self.norm = nn.Embedding(VOCAB, WIDTH), nn.LayerNorm(WIDTH)
        nn.init.normal_(self.tokens.weight, std=0.1)
        self.register_buffer("table", tfm.PositionalEncoding(WIDTH).table, persistent=False)
        self.layers = nn.ModuleList(Layer(attend, cross) for _ in range(depth))

    def forward(self, ids, *rest):
        x = self.tokens(ids) * math.sqrt(WIDTH) + self.table[: ids.size(1)]
        for layer in self.layers:
            x = layer(x, *rest)
        return self.norm(x)


class Model(nn.Module):
    def mask(self, name, mask):
        """The mask, unless it is the one that was forgotten."""
        return torch.ones_like(mask) if name == self.forgets else mask


class Classifier(Model):
    def __init__(self, attend=with_operators, forgets=None, depth=2):
        super().__init__()
        self.forgets, self.encoder, self.head = forgets, Stack(attend, depth), nn.Linear(WIDTH, 3)

    def forward(self, ids):
        x = self.encoder(ids, self.mask("padding", (ids != 0)[:, None]))
        keep = self.mask("mean", ids != 0)[..., None]
        return self.head((x * keep).sum(dim=1) / keep.sum(dim=1).clamp(min=1))


class Translator(Model):
    def __init__(self, attend=with_operators, forgets=None, depth=2):
        super().__init__()
        self.forgets, self.head = forgets, nn.Linear(WIDTH, VOCAB)
        self.encoder, self.decoder = Stack(attend, 1), Stack(attend, depth, cross=True)

    def encode(self, source):
        mask = (source != 0)[:, None]
        return self.encoder(source, self.mask("padding", mask)), self.mask("memory", mask)

    def decode(self, target, memory, memory_mask):
        causal = torch.ones(1, target.size(1), target.size(1), dtype=torch.bool).tril()
        return self.head(self.decoder(target, self.mask("causal", causal), memory, memory_mask))

    def forward(self, source, target):
        return self.decode(target, *self.encode(source))
