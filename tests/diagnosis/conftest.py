"""Small models in several styles. Each is healthy unless it is given the name of a fault."""

import math
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

VOCAB, WIDTH, HEADS, CLASSES, LENGTH = 20, 16, 4, 3, 8


class FromTorch(nn.Module):
    """nn.TransformerEncoder, with learned positions for exactly LENGTH places."""

    def __init__(self, fault=None, pooling="mean", pad_id=0, causal=False):
        super().__init__()
        self.fault, self.pooling, self.pad_id, self.causal = fault, pooling, pad_id, causal
        self.tokens = nn.Embedding(VOCAB, WIDTH, padding_idx=pad_id)
        self.places = None if fault == "no_positions" else nn.Embedding(LENGTH, WIDTH)
        first = fault != "batch_second"
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 32, batch_first=first)
        self.encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=first)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, ids):
        x, keep, length = self.tokens(ids), ids != self.pad_id, ids.size(1)
        if self.places is not None:
            x = x + self.places(torch.arange(length, device=ids.device))
        blocked = {"no_mask": None, "inverted": keep, "batch_second": None}.get(self.fault, ~keep)
        future = torch.ones(length, length, dtype=torch.bool, device=ids.device).triu(1)
        future = {"float_mask": future.to(x), "off_by_one": future.triu(2)}.get(self.fault, future)
        x = self.encoder(x, future if self.causal else None, blocked, is_causal=False)
        if self.fault == "plain_mean":
            x = x.mean(1)
        elif self.pooling == "mean":
            x = x.masked_fill(~keep[..., None], 0).sum(1) / keep.sum(1, keepdim=True).clamp(min=1)
        elif self.pooling == "first":
            x = x[:, 0]
        elif self.pooling == "last":
            x = x[torch.arange(len(x)), keep.sum(1) - 1]
        return self.head(x)


class ByHand(nn.Module):
    """No attention layer of torch.nn. `fixed` takes rows of LENGTH only."""

    def __init__(self, fault=None, fixed=False):
        super().__init__()
        self.fault, self.fixed = fault, fixed
        self.table = nn.Embedding(VOCAB, WIDTH)
        self.where = nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.a, self.b, self.c = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.out = nn.Linear(WIDTH, CLASSES)

    def forward(self, ids):
        fault, (batch, length), keep = self.fault, ids.shape, ids != 0
        where = self.where if self.fixed else self.where[:length]
        x = self.table(ids * (fault != "input_lost"))
        x = x + (self.where[:batch, None] if fault == "positions_on_batch" else where)
        if fault == "view":
            x = x.view(length, batch, WIDTH).transpose(0, 1)
        q, k, v = (
            f(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for f in (self.a, self.b, self.c)
        )
        mask = keep[:, None] if fault == "mask_on_heads" else keep[:, None, None]
        scores = q @ k.mT / 2
        if fault != "no_mask":
            lowest = -math.inf if fault == "minus_infinity" else torch.finfo(scores.dtype).min
            scores = scores.masked_fill(~mask, lowest)
        mixed = (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)
        if fault == "fused_dropout":
            mixed = F.scaled_dot_product_attention(q, k, v, mask, 0.2).transpose(1, 2).flatten(2)
        if fault in ("detach", "times_zero"):
            mixed = mixed.detach() if fault == "detach" else mixed * 0
        x = (x + mixed).tanh() * keep[..., None]
        count = length if fault == "counts_padding" else keep.sum(1, keepdim=True).clamp(min=1)
        return self.out(x.sum(1) / count)


class Recurrent(nn.Module):
    def __init__(self, fault=None, kind=nn.LSTM):
        super().__init__()
        self.fault, self.embed = fault, nn.Embedding(VOCAB, WIDTH)
        self.rnn = kind(WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * WIDTH, CLASSES)

    def forward(self, ids):
        x, lengths = self.embed(ids), (ids != 0).sum(1).clamp(min=1)
        if self.fault == "unpacked":
            return self.head(self.rnn(x)[0].amax(1))
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), True, enforce_sorted=False)
        states, _ = nn.utils.rnn.pad_packed_sequence(self.rnn(packed)[0], batch_first=True)
        mean = states.mean(1) if self.fault == "plain_mean" else states.sum(1) / lengths[:, None]
        return self.head(mean)


class Convolutional(nn.Module):
    def __init__(self, fault=None):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, WIDTH, padding_idx=0)
        self.conv = nn.Conv1d(WIDTH, WIDTH, 3, padding=1)
        self.norm = nn.BatchNorm1d(WIDTH, track_running_stats=fault != "batch_statistics")
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, ids):
        x = self.conv(self.embed(ids).mT).relu() * (ids != 0)[:, None]
        return self.head(self.norm(x.amax(-1)))


class Then(nn.Module):
    """A model, followed by a function or a module."""

    def __init__(self, model, after):
        super().__init__()
        self.model, self.after = model, after

    def forward(self, ids):
        return self.after(self.model(ids))


def batch(lengths=(8, 5, 3, 6, 7, 4), pad_id=0, left=False):
    ids = torch.randint(1, VOCAB - 1, (len(lengths), LENGTH))
    ids[torch.arange(LENGTH) >= torch.tensor(lengths)[:, None]] = pad_id
    return ids.flip(1) if left else ids, torch.arange(len(lengths)) % CLASSES


@pytest.fixture
def zoo():
    return SimpleNamespace(**globals())
