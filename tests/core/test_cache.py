"""The cache writes into room that it has set aside, and nobody can tell."""

import pytest
import torch
from torch.testing import assert_close

import tfm_helpers as tfm

LAYER = torch.nn.Identity()


def extend(cache, x):
    return cache.extend(LAYER, x, -x)[0]


@torch.no_grad()
def test_old_tokens_are_seldom_moved():
    cache, x = tfm.KeyValueCache(), torch.randn(2, 3, 600, 4)
    steps = [extend(cache, token) for token in x.split(1, dim=2)]
    assert all(torch.equal(keys, x[:, :, : n + 1]) for n, keys in enumerate(steps))
    assert torch.equal(cache.layers[LAYER][1], -x)
    assert len({keys.data_ptr() for keys in steps}) <= 10


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_copy_and_its_original_go_their_own_ways(mode):
    cache, (a, b, c, d) = tfm.KeyValueCache(), torch.randn(4, 2, 1, 1, 4)
    with mode():
        extend(cache, a), extend(cache, b)
    with torch.no_grad():
        twin = cache.copy()
        ours, theirs = extend(cache, c), extend(twin, d)
        twin.select(torch.tensor([1, 0]))
        swapped = extend(twin, a)
    assert torch.equal(ours, torch.cat([a, b, c], dim=2))
    assert torch.equal(theirs, torch.cat([a, b, d], dim=2))
    assert torch.equal(swapped, torch.cat([theirs.flip(0), a], dim=2))


def test_gradients_pass_through_it():
    model, cache = tfm.LanguageModel(11, 8, 2, 1, 8).eval(), tfm.KeyValueCache()
    ids, weights = torch.randint(1, 11, (2, 5)), list(model.parameters())
    parts = torch.cat([model(token, cache=cache) for token in ids.split(1, dim=1)], dim=1)
    assert_close(*(torch.autograd.grad(x.square().mean(), weights) for x in (parts, model(ids))))


@pytest.mark.parametrize("kind", [tfm.LanguageModel, tfm.Llama])
def test_only_the_last_logits_are_computed_unless_a_model_does_not_offer_that(kind):
    class Own(kind):
        def forward(self, ids, cache=None):
            return super().forward(ids, cache=cache)

    ours, own, ids, scored = kind(11, 8, 2, 1, 8), Own(11, 8, 2, 1, 8), [[3, 4, 5, 6]], []
    own.load_state_dict(ours.state_dict())
    for model in (ours, own):
        model.head.register_forward_hook(lambda _, x, logits: scored.append(logits.size(1)))
    assert torch.equal(tfm.generate(ours, ids, 3), tfm.generate(own, ids, 3))
    assert scored == [1, 1, 1, 4, 1, 1]
