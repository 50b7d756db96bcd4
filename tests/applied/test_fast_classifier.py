"""The fast model's own tricks. test_every_model.py covers padding, precision and devices."""

from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import tfm_helpers as tfm
from tfm_helpers.applied.fast_classifier import FastLayer, cheap_dropout
from tfm_helpers.applied.ngrams import NgramEmbedding

IDS = torch.tensor([[2, 3, 4, 5, 6, 7], [3, 2, 4, 0, 0, 0], [0, 0, 0, 0, 0, 0], [5, 0, 0, 0, 0, 0]])
CLASSES = torch.tensor([0, 1, 2, 3])


@pytest.mark.parametrize("readable", [False, True])
def test_the_layer_equals_torchs_in_outputs_and_gradients(readable):
    ours = FastLayer(16, 4, 24, 0.0)
    theirs = nn.TransformerEncoderLayer(16, 4, 24, 0.0, batch_first=True, norm_first=True)
    for mine, their in zip(ours.parameters(), theirs.parameters(), strict=True):
        their.data = nn.init.normal_(mine, std=0.3).detach().clone()
    x, padding = torch.randn(4, 6, 16), torch.arange(6) >= torch.tensor([[6], [3], [2], [1]])
    bias = torch.zeros(4, 6).masked_fill(padding, -torch.inf)[:, None, None]
    outputs = ours(x, bias, readable)[0], theirs(x, src_key_padding_mask=padding)
    assert_close(*outputs)
    slopes = [
        torch.autograd.grad(output.square().mean(), list(layer.parameters()))
        for output, layer in zip(outputs, (ours, theirs), strict=True)
    ]
    assert_close(*slopes)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_cheap_dropout_drops_its_share_everywhere_and_keeps_the_mean(p):
    dropped = cheap_dropout(torch.ones(40_001, 8), p, training=True)
    assert_close((dropped == 0).float().mean(dim=0), torch.full((8,), p), atol=0.012, rtol=0)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)
    assert cheap_dropout(torch.ones(3), p, training=False).tolist() == [1, 1, 1]


def test_dropout_in_place_gives_the_outputs_and_gradients_of_the_plain_formula():
    layer, x, results = FastLayer(8, 2, 24, 0.3), torch.randn(3, 5, 8), []

    def plain(x):
        return layer.down(cheap_dropout(layer.up(x).relu(), 0.3, True)).flatten(0, 1)

    for function in (layer._feed_forward, plain):
        torch.manual_seed(1)
        output, parameters = function(x), [*layer.up.parameters(), *layer.down.parameters()]
        results.append([output, *torch.autograd.grad(output.square().sum(), parameters)])
    assert_close(*results)


def test_common_ngrams_equal_a_plain_count():
    texts = [torch.randint(1, 6, (length,)).tolist() for length in [*range(12)] * 2]
    counts = Counter(
        tuple(t[i : i + n]) for t in texts for n in (2, 3) for i in range(len(t) - n + 1)
    )
    found = [tuple(filter(None, ngram)) for ngram in tfm.common_ngrams(texts).tolist()]
    assert sorted(found) == sorted(ngram for ngram, count in counts.items() if count >= len(ngram))
    assert [counts[ngram] for ngram in found] == sorted(map(counts.get, found), reverse=True)
    assert torch.equal(tfm.common_ngrams(texts, max_size=3), tfm.common_ngrams(texts)[:3])
    assert not tfm.common_ngrams(texts, longest=2)[:, 2].any()
    assert len(tfm.common_ngrams(texts, min_counts=(1, 1))) == len(counts)
    assert tfm.common_ngrams([]).shape == (0, 3)


def test_exactly_the_listed_ngrams_are_found_and_each_has_its_own_row():
    ids = torch.randint(0, 5, (40, 9))
    listed = tfm.common_ngrams(ids[:20].tolist())
    rows, seen = NgramEmbedding(listed, 4).find(ids).flatten(0, 1).tolist(), {}
    for (a, b, c), found in zip(
        F.pad(ids, (0, 2)).unfold(1, 3, 1).flatten(0, 1).tolist(), rows, strict=True
    ):
        for ngram, row in zip([[a, b, 0], [a, b, c or None]], found, strict=True):
            assert (row != 0) == (ngram in listed.tolist())
            assert not row or seen.setdefault(row, ngram) == ngram
    assert len(seen) == len(listed) > 16


def test_loading_weights_brings_their_ngrams_along():
    first, second = (tfm.FastClassifier(8, ngrams=torch.tensor([[2, n, 0]])) for n in (3, 4))
    second.load_state_dict(first.state_dict())
    assert_close(second(IDS), first(IDS))


def test_token_dropout_keeps_a_share_of_each_texts_own_vectors():
    model = tfm.FastClassifier(8, ngrams=torch.tensor([[2, 3, 0]]), token_dropout=0.5)
    whole, real = model.eval().embed(IDS)
    for _ in range(10):
        x, keep = model.train().embed(IDS)
        assert keep.sum(dim=1).tolist() == [3, 2, 0, 1]
        matches = (x[:, :, None] == whole[:, None]).all(dim=-1) & real[:, None] & keep[:, :, None]
        assert torch.equal(matches.any(dim=2), keep) and matches.sum(dim=1).max() == 1


def test_the_weights_ignore_padding():
    model = tfm.FastClassifier(8, num_layers=2).eval()
    logits, weights = model(IDS, return_weights=True)
    assert_close(logits, model(IDS))
    assert [layer.shape for layer in weights] == [(4, 4, 6, 6)] * 2
    assert not weights[1][1, :, :, 3:].any()


def test_the_adversarial_step_raises_the_loss_and_leaves_no_gradient():
    model, batch = tfm.FastClassifier(8), (IDS, CLASSES)
    losses = [tfm.adversarial_loss(model, batch, size=s, smoothing=0) for s in (0, 0.02, 0.1)]
    assert_close(losses[0], tfm.classification_loss(model, batch))
    assert losses[0] < losses[1] < losses[2]
    assert all(parameter.grad is None for parameter in model.parameters())
    assert_close(tfm.adversarial_loss(model.eval(), batch), losses[0])
