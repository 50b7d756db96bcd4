"""LoRA starts as the identity, trains only itself, merges back, and travels alone."""

import copy
import random

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tfm_helpers as tfm

IDS = torch.tensor([[2, 3, 4, 5], [4, 5, 6, 2]])


def llama(seed=0, **options):
    torch.manual_seed(seed)
    return tfm.Llama(9, 16, 4, 2, 12, kv_heads=2, tie_embeddings=True, **options).eval()


def trained(model):
    tfm.fit(model, lambda model, ids: model(ids)[..., 0].mean(), [IDS], epochs=3, lr=0.05)
    return model


@pytest.mark.parametrize("seed", range(6))
def test_it_starts_as_the_identity_trains_only_itself_and_merges_back(seed):
    rng = random.Random(seed)
    base = llama(seed, qkv_bias=True) if seed % 2 else tfm.LanguageModel(9, 16, 4, 2, 12).eval()
    targets = rng.sample(["w_q", "w_k", "w_v", "w_o", "up", "down"], rng.randint(1, 4))
    options = {"alpha": rng.choice([None, 0.5, 16]), "targets": targets}
    model = tfm.add_lora(copy.deepcopy(base), rng.randint(1, 4), **options)
    assert torch.equal(model(IDS), base(IDS))
    tuned = trained(model)(IDS)
    assert not tuned.allclose(base(IDS))
    kept = {name.replace(".base", ""): p for name, p in model.state_dict().items()}
    assert all(torch.equal(kept[name], p) for name, p in base.state_dict().items())
    assert_close(tfm.merge_lora(model)(IDS), tuned, atol=1e-4, rtol=1e-4)
    assert repr(model) == repr(base) and all(p.requires_grad for p in model.parameters())


def test_the_correction_has_its_rank_and_its_scale():
    model = tfm.add_lora(nn.Sequential(nn.Linear(5, 7)), 2, alpha=6, targets="0")
    a, b = (nn.init.ones_(p) for p in model.parameters() if p.requires_grad)
    assert (a.shape, b.shape) == ((2, 5), (7, 2))
    x = torch.ones(5)
    assert_close(model(x) - model[0].base(x), torch.full((7,), 6 / 2 * 2 * 5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0}, "rank"),
        ({"rank": 2, "targets": ["w_q", "q"]}, r"targets=\['q'\].*'w_q'"),
        ({"rank": 2, "targets": ["w_q", "head"]}, "head shares its matrix"),
    ],
)
def test_a_refusal_leaves_the_model_as_it_was(options, message):
    model = llama()
    with pytest.raises(ValueError, match=message):
        tfm.add_lora(model, **options)
    assert repr(model) == repr(llama()) and all(p.requires_grad for p in model.parameters())


def test_steps_out_of_order_are_explained(tmp_path):
    for step in (tfm.merge_lora, lambda model: tfm.save_lora(tmp_path, model)):
        with pytest.raises(ValueError, match="no LoRA layer"):
            step(llama())
    with pytest.raises(ValueError, match="already"):
        tfm.add_lora(tfm.add_lora(llama(), 2), 2)
    with pytest.raises(ValueError, match="Merge it first"):
        tfm.merge_lora(tfm.quantise_int8(tfm.add_lora(llama(), 2)))


def test_the_adapter_saves_alone_or_with_its_model(tmp_path):
    model = tfm.add_lora(llama(), 2, alpha=5)
    model.norm.requires_grad_(True)
    tfm.save_lora(tmp_path / "alone", trained(model))
    tfm.save_model(tmp_path / "whole", model)
    loaded, state = llama(), torch.get_rng_state()
    for _ in range(2):  # a cell may be run again
        assert torch.equal(tfm.load_lora(tmp_path / "alone", loaded)(IDS), model(IDS))
    assert torch.equal(tfm.load_model(tmp_path / "whole")[0](IDS), model(IDS))
    assert torch.equal(torch.get_rng_state(), state)
    alone, whole = (next(tmp_path.glob(f"{name}/*.safetensors")) for name in ("alone", "whole"))
    assert alone.stat().st_size < whole.stat().st_size / 2
    assert tfm.load_lora(tmp_path / "alone", llama().bfloat16())(IDS).dtype == torch.bfloat16
    with pytest.raises(ValueError, match="load_lora"):
        tfm.load_model(tmp_path / "alone")
    with pytest.raises(ValueError, match="must not replace"):
        tfm.save_lora(tmp_path / "whole", model)


def test_an_adapter_is_refused_by_another_model(tmp_path):
    model = trained(tfm.add_lora(llama(), 2))
    tfm.save_lora(tmp_path, model)
    for other, message in [
        (llama(seed=1), "another model"),
        (tfm.merge_lora(model), "another model"),
        (llama(rope_base=5), "rope_base"),
    ]:
        with pytest.raises(ValueError, match=message):
            tfm.load_lora(tmp_path, other)
        assert repr(other) == repr(llama()) and all(p.requires_grad for p in other.parameters())
