import copy

import pytest
import torch
from torch import nn

import tfm_helpers as tfm
from tfm_helpers.applied.efficiency import prune_units
from tfm_helpers.applied.quantisation import quantise_int8


def classifier():
    return tfm.TransformerClassifier(30, 16, 2, 2, 40, max_len=16).eval()


@pytest.mark.parametrize(("share", "left"), [(0, 40), (0.25, 30), (0.5, 20), (0.999, 1)])
def test_removing_units_equals_silencing_the_weakest(share, left):
    model, ids = classifier(), torch.randint(1, 30, (3, 7))
    before = copy.deepcopy(model.state_dict())
    pruned = prune_units(model, share)
    torch.testing.assert_close(model.state_dict(), before)
    assert (model.config["dim_ff"], pruned.config["dim_ff"]) == (40, left)
    for layer in model.encoder.layers:
        up, down = layer.feed_forward.up.weight.data, layer.feed_forward.down.weight.data
        down[:, (up.norm(dim=1) * down.norm(dim=0)).argsort()[: 40 - left]] = 0
    torch.testing.assert_close(pruned(ids), model(ids))


def test_units_that_say_nothing_go_first():
    network, x = tfm.FeedForward(6, 12), torch.randn(5, 6)
    network.down.weight.data[:, ::2] = 0
    torch.testing.assert_close(prune_units(network, 0.5)(x), network(x))


def test_the_copy_can_be_rebuilt_and_trained():
    pruned, ids = prune_units(classifier(), 0.5), torch.randint(1, 30, (3, 7))
    rebuilt = tfm.TransformerClassifier(**pruned.config).eval()
    rebuilt.load_state_dict(pruned.state_dict())
    torch.testing.assert_close(rebuilt(ids), pruned(ids))
    pruned(ids).sum().backward()
    assert all(parameter.grad is not None for parameter in pruned.parameters())


def test_bad_input():
    for model, share, message in [
        (classifier(), 1, "part to remove"),
        (classifier(), -0.1, "part to remove"),
        (classifier(), float("nan"), "part to remove"),
        ("model", 0.5, "nn.Module"),
        (nn.Linear(2, 2), 0.5, "no FeedForward"),
        (quantise_int8(classifier()), 0.5, "Prune it first"),
    ]:
        with pytest.raises(ValueError, match=message):
            prune_units(model, share)
