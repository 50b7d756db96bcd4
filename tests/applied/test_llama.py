"""Llama equals transformers' models, and a model with no padding id treats 0 as any other token."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tfm_helpers as tfm

IDS = torch.tensor([[0, 3, 0, 9, 4, 1, 10], [5, 2, 7, 0, 0, 8, 0]])
SIZES = {"vocab_size": 11, "hidden_size": 24, "intermediate_size": 20, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 6, "num_key_value_heads": 2}
CAUSAL = {
    "llama": lambda: tfm.Llama(11, 16, 4, 2, 20, kv_heads=2, qk_norm=True),
    "language_model": lambda: tfm.LanguageModel(11, 16, 4, 2, 20, pad_id=None),
}
every_model = pytest.mark.parametrize("name", CAUSAL)


def disturbed(model):
    """Norms start at 1 and biases at 0, where no mistake in them would show."""
    for parameter in model.parameters():
        nn.init.normal_(parameter, mean=float(parameter.dim() == 1), std=0.4)
    return model.eval()


def published(family, head="ForCausalLM", **options):
    transformers = pytest.importorskip("transformers")
    config = getattr(transformers, f"{family}Config")(**SIZES | options)
    return disturbed(getattr(transformers, family + head)(config))


@pytest.mark.parametrize("family", ["Llama", "Qwen2", "Qwen3"])
@pytest.mark.parametrize(
    "options",
    [
        {"head_dim": 4},
        {"head_dim": 10, "num_key_value_heads": 1, "tie_word_embeddings": True},
        {"num_key_value_heads": 6, "rms_norm_eps": 0.1, "rope_parameters": {"rope_theta": 7.0}},
    ],
)
def test_a_copy_equals_transformers(family, options):
    theirs = published(family, **options, attn_implementation="eager")
    ours, expected = tfm.Llama.from_transformers(theirs), theirs(IDS, output_attentions=True)
    logits, weights = ours(IDS, return_weights=True)
    for found in (logits, ours(IDS), ours.head(ours.hidden(IDS))):
        assert_close(found, expected.logits, atol=1e-4, rtol=1e-4)
    assert_close(weights, list(expected.attentions), atol=1e-4, rtol=1e-4)
    assert sum(p.numel() for p in ours.parameters()) == theirs.num_parameters()
    assert ours.head.weight.data_ptr() != theirs.lm_head.weight.data_ptr()


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("Llama", {"hidden_act": "gelu"}, "hidden_act"),
        ("Llama", {"mlp_bias": True}, "mlp_bias"),
        ("Llama", {"attention_dropout": 0.1}, "attention_dropout"),
        ("Llama", {"is_causal": False}, "is_causal"),
        ("Llama", {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}, "rope_type"),
        ("Qwen2", {"use_sliding_window": True, "max_window_layers": 1}, "sliding_window"),
        ("Qwen3", {"attention_bias": True}, "attention_bias"),
        ("Llama", {"head": "Model"}, "LlamaModel cannot be copied"),
        ("Mistral", {}, "MistralForCausalLM cannot be copied"),
    ],
)
def test_what_is_not_implemented_is_refused(family, options, message):
    with pytest.raises(ValueError, match=message):
        tfm.Llama.from_transformers(published(family, **options))


def test_a_published_model_with_further_layers_is_refused():
    with pytest.raises(ValueError, match="not those of its config"):
        tfm.Llama.from_transformers(tfm.add_lora(published("Llama"), 1, targets="q_proj"))


@pytest.mark.parametrize("options", [{"kv_heads": 3}, {"d_k": 3}, {"nhead": 5}, {"num_layers": 0}])
def test_sizes_that_cannot_work_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tfm.Llama(11, 16, **options)


def test_the_cache_holds_only_the_shared_heads():
    cache = tfm.read_prefix(CAUSAL["llama"](), IDS)
    assert {x.shape for pair in cache.layers.values() for x in pair} == {(2, 2, 7, 4)}


@pytest.mark.parametrize("place", ["meta", torch.bfloat16])
def test_it_follows_its_weights(place):
    model = CAUSAL["llama"]().to(place)
    logits = model(IDS.to(model.head.weight.device))
    assert (logits.dtype, logits.device) == (model.head.weight.dtype, model.head.weight.device)


@every_model
def test_reading_in_parts_equals_reading_at_once(name):
    model, cache = disturbed(CAUSAL[name]()), tfm.KeyValueCache()
    parts = [model(part, cache=cache) for part in IDS.split([3, 1, 3], dim=1)]
    assert_close(torch.cat(parts, dim=1), model(IDS), atol=1e-4, rtol=1e-4)


@every_model
def test_id_0_can_change_places_with_any_other(name):
    model, swap = disturbed(CAUSAL[name]()), torch.tensor([6, 1, 2, 3, 4, 5, 0, 7, 8, 9, 10])
    logits, written = model(IDS), tfm.generate(model, IDS, 4, banned_ids=[1, 2])
    for parameter in model.parameters():
        parameter.data = parameter.data[swap] if len(parameter) == 11 else parameter.data
    assert_close(model(swap[IDS]), logits[..., swap])
    assert torch.equal(tfm.generate(model, swap[IDS], 4, banned_ids=[1, 2]), swap[written])
    assert tfm.generate(model, IDS, 2, banned_ids=range(1, 11)).tolist() == [[0, 0], [0, 0]]


@every_model
@pytest.mark.parametrize("prefix_rows", [0, 1, 4])
def test_prompts_of_any_length_are_continued_as_if_alone(name, prefix_rows):
    model, prompts = disturbed(CAUSAL[name]()), [[0, 4], [3], [7, 0], [5, 0, 2]]
    opening = torch.randint(11, (prefix_rows, 3))
    prefix = tfm.read_prefix(model, opening) if prefix_rows else None
    before = opening.expand(4, -1).tolist() if prefix_rows else [[]] * 4
    whole = [[start + prompt] for start, prompt in zip(before, prompts, strict=True)]
    alone = torch.cat([tfm.generate(model, ids, 6, use_cache=False) for ids in whole])
    assert torch.equal(tfm.generate(model, prompts, 6, prefix=prefix), alone)
    end_id = int(alone[0, 1])
    ended = alone.masked_fill((alone == end_id).cumsum(dim=1) > 0, end_id)
    assert torch.equal(tfm.generate(model, prompts, 6, prefix=prefix, end_id=end_id), ended)
