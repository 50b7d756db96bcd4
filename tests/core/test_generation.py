import pytest
import torch

import tfm_helpers as tfm
from tfm_helpers.core.decoding import generate, read_prefix


def language_model(positions="sinusoidal"):
    """In fp64, so that rounding cannot decide between two nearly equal logits."""
    return tfm.LanguageModel(30, 16, 2, 2, 32, positions=positions, max_len=40).double()


@pytest.mark.parametrize("positions", ["sinusoidal", "learned", "rope", "none"])
def test_each_token_is_the_likeliest_with_or_without_the_cache(positions):
    model, ids = language_model(positions), torch.randint(1, 30, (3, 5))
    written = generate(model, ids, 12)
    assert model.training
    assert torch.equal(written, generate(model, ids, 12, use_cache=False))
    logits = model.eval()(torch.cat([ids, written], dim=1))[:, 4:-1]
    assert torch.equal(written, logits[..., 1:].argmax(dim=-1) + 1)


def test_the_cache_reads_each_token_once():
    model, ids, read = language_model(), torch.randint(1, 30, (1, 7)), []
    prefix = read_prefix(model, ids[:, :5])
    model.register_forward_pre_hook(lambda module, inputs: read.append(inputs[0].size(1)))
    generate(model, ids, 3)
    generate(model, ids, 3, use_cache=False)
    generate(model, ids[:, 5:], 3, prefix=prefix)
    assert read == [7, 1, 1, 7, 8, 9, 2, 1, 1]


@pytest.mark.parametrize("positions", ["sinusoidal", "rope"])
@pytest.mark.parametrize("use_cache", [True, False])
def test_a_prefix_serves_many_prompts_and_stays_as_it_was(positions, use_cache):
    model, opening = language_model(positions), torch.randint(1, 30, (1, 6))
    prefix = read_prefix(model, opening)
    for batch, length in [(1, 1), (2, 3), (1, 4)]:
        ids = torch.randint(1, 30, (batch, length))
        expected = generate(model, torch.cat([opening.expand(batch, -1), ids], dim=1), 8)
        assert torch.equal(generate(model, ids, 8, prefix=prefix, use_cache=use_cache), expected)
        assert torch.equal(prefix.ids, opening)


def test_rows_end_on_their_own():
    model, ids = language_model(), torch.randint(1, 30, (6, 3))
    free = generate(model, ids, 10)
    is_end = free == free[0, 2]
    after_the_end = is_end.cumsum(dim=1) - is_end.long() > 0
    ended = generate(model, ids, 10, end_id=int(free[0, 2]))
    assert torch.equal(ended, free.masked_fill(after_the_end, 0))


def test_padding_is_never_written():
    model = language_model()
    model.head.bias.data[0] = 100
    assert generate(model, torch.tensor([[3]]), 4).all()
    assert generate(model, torch.tensor([[3]]), 0).shape == (1, 0)


def test_bad_input():
    model, ids = language_model(), torch.tensor([[3, 4]] * 3)
    for arguments, options, message in [
        ((model.head, ids, 1), {}, "LanguageModel"),
        ((model, "国足", 1), {}, "batch, length"),
        ((model, ids[0], 1), {}, "batch, length"),
        ((model, ids[:, :0], 1), {}, "at least one token"),
        ((model, ids.float(), 1), {}, "integers"),
        ((model, tfm.pad([[3, 4], [5]]), 1), {}, "padding"),
        ((model, ids, -1), {}, "negative"),
        ((model, ids, 50), {}, "max_len"),
        ((model, ids, 1), {"prefix": ids}, "read_prefix"),
        ((model, ids, 1), {"prefix": read_prefix(language_model(), ids)}, "same model"),
        ((model, ids, 1), {"prefix": read_prefix(model, ids[:2])}, "2 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            generate(*arguments, **options)


def test_it_follows_the_models_device():
    assert generate(language_model().to("meta"), torch.tensor([[3, 4]]), 2).is_meta


@pytest.mark.gpu
def test_cuda_writes_what_the_cpu_writes():
    model, ids = language_model(), torch.randint(1, 30, (1, 6))
    expected = generate(model, ids, 10)
    prefix = read_prefix(model.cuda(), ids[:, :4])
    assert torch.equal(generate(model, ids[:, 4:], 10, prefix=prefix).cpu(), expected)
