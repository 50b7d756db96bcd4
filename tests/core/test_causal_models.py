"""The language model and the encoder-decoder: no view of the future, and an exact cache."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tfm_helpers import EncoderDecoder, KeyValueCache, LanguageModel

SIZE = {"d_model": 16, "nhead": 4, "num_layers": 2, "dim_ff": 24, "dropout": 0}
every_position = pytest.mark.parametrize("positions", ["sinusoidal", "learned", "rope", "none"])
both_norms = pytest.mark.parametrize("norm_first", [False, True])


def tokens(length):
    return torch.randint(1, 11, (4, length))


@every_position
@both_norms
@pytest.mark.parametrize("with_source", [False, True])
def test_a_token_changes_its_own_logits_and_no_earlier_ones(positions, norm_first, with_source):
    options = {"positions": positions, "norm_first": norm_first, **SIZE}
    model = EncoderDecoder(11, 11, **options) if with_source else LanguageModel(11, **options)
    source, ids = [tokens(3)] if with_source else [], tokens(6)
    before = model(*source, ids)
    for place in range(6):
        changed = ids.clone()
        changed[:, place:] = ids[:, place:] % 10 + 1
        after = model(*source, changed)
        assert_close(after[:, :place], before[:, :place], atol=1e-6, rtol=0)
        assert (after - before)[:, place].abs().amax(dim=-1).min() > 1e-3


@every_position
@both_norms
@pytest.mark.parametrize("steps", [[7], [1] * 7, [4, 1, 1, 1], [2, 3, 2], [3, 0, 4]], ids=str)
@pytest.mark.parametrize("readable", [False, True])
def test_cached_logits_equal_uncached(positions, norm_first, steps, readable):
    model = LanguageModel(11, positions=positions, norm_first=norm_first, **SIZE)
    ids, cache = tokens(7), KeyValueCache()
    ids[1, :3] = ids[2, 5:] = ids[3] = 0
    parts = [model(part, cache=cache, return_weights=readable) for part in ids.split(steps, dim=1)]
    assert_close(torch.cat([part[0] if readable else part for part in parts], dim=1), model(ids))
    assert cache.length == 7


def test_a_refused_step_leaves_the_cache_usable():
    model, ids, cache = LanguageModel(11, max_len=5, **SIZE), tokens(5), KeyValueCache()
    model(ids[:, :3], cache=cache)
    for bad, message in [(ids, "max_len"), (ids[:2, 3:], "new batch"), (ids[:, 3:] + 11, "knows")]:
        with pytest.raises(ValueError, match=message):
            model(bad, cache=cache)
    assert_close(model(ids[:, 3:], cache=cache), model(ids)[:, 3:])


def test_with_rope_padding_on_the_left_changes_nothing_and_there_is_no_longest_text():
    model, ids = LanguageModel(11, positions="rope", max_len=4, **SIZE), tokens(5)
    assert_close(model(F.pad(ids, (3, 0)))[:, 3:], model(ids))


@every_position
def test_the_cache_runs_on_the_meta_device(positions):
    model, cache = LanguageModel(11, positions=positions, **SIZE).to("meta"), KeyValueCache()
    model(tokens(3).to("meta"), cache=cache)
    logits, weights = model(tokens(2).to("meta"), cache=cache, return_weights=True)
    assert logits.is_meta and weights[0].shape == (4, 4, 2, 5)


@every_position
def test_teacher_forcing_equals_decoding_one_token_at_a_time(positions):
    model, source, target = (
        EncoderDecoder(11, 13, positions=positions, **SIZE),
        tokens(6),
        tokens(4),
    )
    encoded = model.encode(source)
    steps = [model.decode(target[:, :end], *encoded)[:, -1] for end in range(1, 5)]
    assert steps[0].shape == (4, 13)
    assert_close(torch.stack(steps, dim=1), model(source, target))


def test_the_first_target_token_sees_the_last_source_token():
    model, source, target = EncoderDecoder(11, 11, **SIZE), tokens(6), tokens(4)
    changed = torch.cat([source[:, :-1], source[:, -1:] % 10 + 1], dim=1)
    assert (model(changed, target) - model(source, target))[:, 0].abs().amax(dim=-1).min() > 1e-4


@pytest.mark.gpu
@every_position
def test_cached_logits_on_cuda_equal_uncached_on_the_cpu(positions):
    model, ids, cache = LanguageModel(11, positions=positions, **SIZE), tokens(7), KeyValueCache()
    ids[1, :3] = 0
    on_gpu = copy.deepcopy(model).cuda()
    parts = [on_gpu(part, cache=cache) for part in ids.cuda().split([3, 1, 3], dim=1)]
    assert_close(torch.cat(parts, dim=1).cpu(), model(ids), atol=1e-4, rtol=0)
