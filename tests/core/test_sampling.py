import math

import pytest
import torch
from torch.testing import assert_close

import tfm_helpers as tfm
from tfm_helpers import generate, read_prefix, sampling_probabilities

LOGITS = torch.tensor([0.15, 0.5, 0.05, 0.3]).log()
PROMPTS = [[3, 9, 4, 1, 10], [5], [7, 8, 6]]


def language_model(positions="rope"):
    """In fp64, so that rounding cannot decide between two nearly equal logits."""
    return tfm.LanguageModel(30, 16, 2, 2, 32, positions=positions, max_len=40).double()


@pytest.mark.parametrize(
    ("options", "proportions"),
    [
        ({}, [15, 50, 5, 30]),
        ({"temperature": 0.5}, [225, 2500, 25, 900]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 1e-37}, [0, 1, 0, 0]),
        ({"temperature": 1e-300}, [0, 1, 0, 0]),
        ({"top_k": 2}, [0, 50, 0, 30]),
        ({"top_k": 99, "top_p": 1}, [15, 50, 5, 30]),
        ({"top_p": 0.85}, [15, 50, 0, 30]),
        ({"top_p": 1e-60}, [0, 1, 0, 0]),
        ({"temperature": 0.5, "top_p": 0.85}, [0, 25, 0, 9]),
        ({"top_k": 2, "top_p": 0.6}, [0, 1, 0, 0]),
    ],
)
def test_worked_numbers(options, proportions):
    expected = torch.tensor(proportions) / sum(proportions)
    assert_close(sampling_probabilities(LOGITS + 100, **options), expected)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9, 0.999])
def test_top_p_keeps_the_fewest_likeliest_tokens_that_reach_p(p):
    logits = 3 * torch.randn(4, 25, 40, dtype=torch.float64)
    before, kept = logits.softmax(dim=-1), sampling_probabilities(logits, top_p=p) > 0
    mass, least = (before * kept).sum(dim=-1), before.masked_fill(~kept, 1).amin(dim=-1)
    assert (mass >= p).all() and (mass - least < p).all()
    assert (least >= (before * ~kept).amax(dim=-1)).all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_summed_in_fp32(dtype):
    logits = torch.randn(2, 3000).to(dtype)
    expected = sampling_probabilities(logits.float(), 0.7, top_p=0.9)
    assert_close(sampling_probabilities(logits, 0.7, top_p=0.9), expected)


@pytest.mark.parametrize("options", [{"temperature": 0.5}, {"top_k": 3}, {"top_p": 0.5}])
def test_tokens_are_drawn_as_often_as_their_probabilities_say(options):
    model, ids = language_model().eval(), torch.tensor([[3]])
    logits = model(ids)[0, -1].detach().index_fill(0, torch.tensor([0, 4]), -math.inf)
    expected = sampling_probabilities(logits, **options)
    drawn = generate(model, ids.expand(4000, 1), 1, banned_ids=[4], **options)
    shares = drawn.flatten().bincount(minlength=30) / 4000
    assert (shares - expected).abs().max() < 0.03 and not shares[expected == 0].any()


def test_the_default_is_greedy_and_draws_no_random_number():
    model, ids = language_model(), torch.randint(1, 30, (3, 4))
    state, greedy = torch.get_rng_state(), generate(model, ids, 8)
    assert torch.equal(state, torch.get_rng_state())
    for options in ({"temperature": 0, "top_k": 5}, {"top_k": 1}, {"top_p": 1e-6}):
        assert torch.equal(generate(model, ids, 8, **options), greedy)


def test_a_seed_gives_the_same_sample_with_or_without_the_cache():
    model = language_model()

    def sample(seed, **options):
        torch.manual_seed(seed)
        return generate(model, PROMPTS, 10, temperature=1.0, **options)

    assert torch.equal(sample(1), sample(1, use_cache=False))
    assert not torch.equal(sample(1), sample(2))


def test_sampled_rows_stay_ended():
    written = generate(language_model(), [[3]] * 50, 30, temperature=5.0, end_id=7)
    is_end = written == 7
    after_the_end = is_end.cumsum(dim=1) - is_end.long() > 0
    assert after_the_end.any() and torch.equal(written == 0, after_the_end)


def test_greedy_decoding_avoids_banned_ids_too():
    model = language_model()
    model.head.bias.data[[1, 2]] = torch.tensor([200.0, 100.0]).double()
    assert generate(model, [[3]], 3, banned_ids=[1]).tolist() == [[2, 2, 2]]


@pytest.mark.parametrize("positions", ["rope", "none"])
@pytest.mark.parametrize("use_cache", [True, False])
def test_unequal_prompts_continue_as_each_would_alone(positions, use_cache):
    model = language_model(positions)
    alone = torch.cat([generate(model, torch.tensor([row]), 12) for row in PROMPTS])
    assert torch.equal(generate(model, PROMPTS, 12, use_cache=use_cache), alone)


def test_lists_of_equal_length_suit_any_model_and_a_prefix():
    model, rows = language_model("learned"), [[3, 4], [5, 6]]
    prefix = read_prefix(model, torch.tensor([[7]]))
    expected = generate(model, torch.tensor(rows), 5, prefix=prefix)
    assert torch.equal(generate(model, rows, 5, prefix=prefix), expected)


def test_only_a_table_of_positions_limits_the_length():
    assert generate(language_model(), [[3] * 50, [4]], 2, top_k=3).all()
    with pytest.raises(ValueError, match="max_len"):
        generate(language_model("learned"), [[3] * 50], 2, top_k=3)


def test_unequal_prompts_are_refused_where_padding_would_change_the_result():
    model = language_model()
    with pytest.raises(ValueError, match="no prefix"):
        generate(model, PROMPTS, 1, prefix=read_prefix(model, torch.tensor([[7]])))
    with pytest.raises(ValueError, match="rope"):
        generate(language_model("sinusoidal"), PROMPTS, 1)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([], "at least one token"),
        ([[3], []], "at least one token"),
        ([3, 4], "list of lists"),
        (["白日"], "vocab.encode"),
        ([["白", "日"]], "integers"),
        ([[3], [4.5, 1]], "integers"),
        ([[3, 0], [4]], "padding"),
        ([[3], [30, 4]], "knows 0 to 29"),
    ],
)
def test_bad_prompts(ids, message):
    with pytest.raises(ValueError, match=message):
        generate(language_model(), ids, 1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("temperature", [-1, math.nan, math.inf, "1"]),
        ("top_k", [0, 0.9, "5"]),
        ("top_p", [0, 90, math.nan]),
        ("banned_ids", [1, [30], [-1], ["<unk>"], range(30)]),
    ],
)
def test_bad_settings_are_refused_even_if_nothing_is_written(name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            generate(language_model(), [[3]], 0, **{name: value})


@pytest.mark.parametrize("logits", [[1.0, 2.0], torch.tensor(1.0), torch.empty(2, 0)])
def test_bad_logits(logits):
    with pytest.raises(ValueError, match="vocab_size"):
        sampling_probabilities(logits)


def test_sampling_follows_the_models_device():
    assert generate(language_model().to("meta"), PROMPTS, 2, top_k=5, top_p=0.9).is_meta


@pytest.mark.gpu
def test_cuda_samples_from_what_the_cpu_does():
    logits, model = torch.randn(4, 50, dtype=torch.float64), language_model()
    on_gpu = sampling_probabilities(logits.cuda(), 0.8, 20, 0.9)
    assert_close(on_gpu.cpu(), sampling_probabilities(logits, 0.8, 20, 0.9))
    expected = generate(model, PROMPTS, 10, banned_ids=[1])
    written = generate(model.cuda(), PROMPTS, 10, top_k=1, banned_ids=[1])
    assert torch.equal(written.cpu(), expected)


def test_a_huge_temperature_evens_out_all_but_the_removed_tokens():
    logits = torch.tensor([-math.inf, 1.0, 2.0])
    assert_close(sampling_probabilities(logits, 1e300), torch.tensor([0, 0.5, 0.5]))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"new_tokens": 2.5}, "whole number"), ({"new_tokens": 3, "end_id": "<eos>"}, "an id")],
)
def test_a_fraction_of_a_token_or_a_token_for_its_id_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        generate(language_model(), PROMPTS, **options)
