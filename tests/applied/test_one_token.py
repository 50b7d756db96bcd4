"""The short cut for one token computes what the plain layers compute."""

import pytest
import torch
from torch.testing import assert_close

import tfm_helpers as tfm
from tfm_helpers.applied import llama, one_token

IDS = torch.tensor([[0, 3, 0, 9, 4, 1, 10]])


def make(**options):
    model = tfm.Llama(12, 32, 4, 2, 64, kv_heads=2, eps=0.01, **options)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, mean=float(parameter.dim() == 1), std=0.2)
    return model.eval()


def with_lora():
    model = tfm.add_lora(make(), 2)
    torch.nn.init.normal_(model.layers[0].w_q.b)
    return model


@torch.no_grad()
def token_by_token(model):
    cache = tfm.KeyValueCache()
    return torch.cat([model(token, cache=cache) for token in IDS.split(1, dim=1)], dim=1)


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize(
    "build", [make, with_lora, lambda: make(qk_norm=True, qkv_bias=True, d_k=6)]
)
def test_it_equals_reading_at_once(build, threads, monkeypatch):
    model, taken = build(), []
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(one_token, "LARGE", 0)
    monkeypatch.setattr(
        llama, "through_layers", lambda *x: taken.append(1) or one_token.through_layers(*x)
    )
    assert_close(token_by_token(model), model(IDS), atol=1e-4, rtol=1e-4)
    assert len(taken) == IDS.size(1)


def test_in_int8_only_the_weights_are_rounded():
    model = make()
    small = tfm.quantise_int8(model)
    for name, linear in model.named_modules():
        if isinstance(linear, torch.nn.Linear):
            linear.weight.data = small.get_submodule(name).weight
    assert (token_by_token(small) - model(IDS)).norm() < 0.025 * model(IDS).norm()  # bf16


@pytest.mark.parametrize("name", ["layers.0", "layers.1.up", "layers.0.norm2", "head"])
def test_hooks_are_still_called(name):
    model, calls = make(), []
    model.get_submodule(name).register_forward_hook(lambda *_: calls.append(1))
    tfm.generate(model, IDS, 3)
    assert len(calls) == 3
