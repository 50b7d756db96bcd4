import copy
import os
import random
import subprocess
import sys

import pytest
import safetensors.torch
import torch
from torch import nn

import tfm_helpers as tfm
from tfm_helpers.applied import quantisation
from tfm_helpers.applied.quantisation import Int8Linear, has_int8_kernel, quantise_int8
from tfm_helpers.core.decoding import generate

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(
    params=[pytest.param("kernel", marks=pytest.mark.may_skip_on("darwin")), "fallback"]
)
def route(request, monkeypatch):
    if request.param == "fallback":
        monkeypatch.setattr(quantisation, "has_int8_kernel", lambda: False)
    elif not has_int8_kernel():
        pytest.skip("this CPU has no int8 kernel")


@pytest.fixture
def new_trial():
    has_int8_kernel.cache_clear()
    yield
    has_int8_kernel.cache_clear()


def classifier():
    return tfm.TransformerClassifier(40, 32, 4, 2, 64, max_len=32)


@pytest.mark.parametrize("seed", range(8))
def test_the_error_stays_within_the_rounding_bound(route, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    linear = nn.Linear(rng.randint(1, 70), rng.randint(1, 70), bias=seed % 2 == 0)
    x = torch.randn(*[rng.randint(1, 5) for _ in range(seed % 4)], linear.in_features)
    x = x * 10.0 ** rng.randint(-3, 3)
    layer = quantise_int8(linear)
    x_error = x.abs().amax(dim=-1, keepdim=True) / 63 / 2
    bound = x_error * layer.weight.abs().sum(dim=1)
    bound += x.abs().sum(dim=-1, keepdim=True) * layer.scale.flatten() / 2
    assert layer.integers.dtype == torch.int8
    assert ((layer(x) - linear(x)).abs() <= 1.001 * bound + 1e-6).all()


def test_the_largest_products_do_not_saturate(route):
    linear = nn.Linear(512, 8, bias=False)
    nn.init.ones_(linear.weight)
    x = torch.tensor([[1.0], [-1.0]]).expand(2, 512)
    torch.testing.assert_close(quantise_int8(linear)(x), linear(x))


@pytest.mark.slow
@pytest.mark.may_skip_on("darwin")
def test_the_kernel_is_exact_without_vnni_too():
    if not has_int8_kernel():
        pytest.skip("this CPU has no int8 kernel")
    code = f"from {quantisation.__name__} import has_int8_kernel; assert has_int8_kernel()"
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == 0


def test_the_fallback_gives_the_kernels_answers(monkeypatch):
    layer, x = quantise_int8(nn.Linear(48, 20)), torch.randn(3, 7, 48)
    expected = layer(x)
    monkeypatch.setattr(quantisation, "has_int8_kernel", lambda: False)
    torch.testing.assert_close(layer(x), expected)
    with torch.autocast("cpu", torch.float16):
        torch.testing.assert_close(layer(x), expected)


@pytest.mark.parametrize("machine", ["arm64", "aarch64"])
def test_arm_falls_back(new_trial, monkeypatch, machine):
    monkeypatch.setattr(quantisation.platform, "machine", lambda: machine)
    monkeypatch.setattr(quantisation, "_pack", lambda *args: pytest.fail("used the kernel"))
    linear, x = nn.Linear(16, 4), torch.randn(2, 16)
    torch.testing.assert_close(quantise_int8(linear)(x), linear(x), atol=0.05, rtol=0)


@pytest.mark.parametrize("fault", [AttributeError, RuntimeError, "wrong sums"])
def test_a_missing_or_wrong_kernel_falls_back(new_trial, monkeypatch, fault):
    def multiply(shifted, packed):
        if fault == "wrong sums":
            return torch.zeros(len(shifted), len(packed[1]))
        raise fault

    monkeypatch.setattr(quantisation, "_multiply", multiply)
    linear, x = nn.Linear(16, 4), torch.randn(2, 16)
    torch.testing.assert_close(quantise_int8(linear)(x), linear(x), atol=0.05, rtol=0)


def test_a_token_does_not_depend_on_the_others(route):
    layer, x = quantise_int8(nn.Linear(16, 8)), torch.randn(5, 16)
    torch.testing.assert_close(layer(torch.cat([x, 1000 * x]))[:5], layer(x))


def test_zeros_nan_and_no_rows(route):
    linear = nn.Linear(4, 3)
    linear.weight.data[0] = 0
    layer = quantise_int8(linear)
    torch.testing.assert_close(layer(torch.zeros(4)), linear.bias)
    assert layer(torch.ones(4))[0] == linear.bias[0]
    assert layer(torch.tensor([1, torch.nan, 0, 0])).isnan().all()
    assert layer(torch.zeros(0, 4)).shape == (0, 3)


def test_a_model_is_copied_and_keeps_its_answers(route):
    model, ids = classifier(), tfm.pad([[3, 4, 5, 6], [7], []])
    before = copy.deepcopy(model.state_dict())
    small = quantise_int8(model)
    assert model.training and not small.training and isinstance(model.head, nn.Linear)
    assert sum(isinstance(module, Int8Linear) for module in small.modules()) == 2 * 6 + 1
    with torch.inference_mode():
        torch.testing.assert_close(small(ids), model.eval()(ids), atol=0.05, rtol=0)
    for tensor in small.state_dict().values():
        tensor.zero_()
    torch.testing.assert_close(model.state_dict(), before)


def test_a_used_model_can_be_copied_saved_and_loaded(route):
    first, second = quantise_int8(classifier()), quantise_int8(classifier())
    ids = torch.randint(1, 40, (2, 6))
    assert not torch.allclose(first(ids), second(ids))
    second.load_state_dict(safetensors.torch.load(safetensors.torch.save(first.state_dict())))
    assert torch.equal(second(ids), first(ids))
    assert torch.equal(copy.deepcopy(first)(ids), first(ids))


def test_pytorchs_own_encoder_works(route):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 5, 16)
    with torch.no_grad():
        torch.testing.assert_close(quantise_int8(model)(x), model(x), atol=0.1, rtol=0)


def test_a_quantised_language_model_generates():
    model = quantise_int8(tfm.LanguageModel(20, 16, 2, 1, 32))
    assert generate(model, torch.tensor([[3, 4]]), 5).count_nonzero() == 5


def test_bad_input():
    broken = classifier()
    broken.head.weight.data[0, 0] = torch.nan
    for model, message in [
        ("model", "nn.Module"),
        (quantise_int8(classifier()), "quantised already"),
        (broken, "head hold NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            quantise_int8(model)
    with pytest.raises(ValueError, match=r"\(\.\.\., 4\)"):
        quantise_int8(nn.Linear(4, 2))(torch.zeros(4, 2))


@pytest.mark.gpu
def test_cuda_gives_the_cpus_answers():
    model, ids = classifier(), torch.randint(1, 40, (4, 9))
    small = quantise_int8(model)
    expected = small(ids)
    for on_cuda in (small.cuda(), quantise_int8(model.cuda())):
        torch.testing.assert_close(on_cuda(ids.cuda()).cpu(), expected, atol=0.03, rtol=0)
