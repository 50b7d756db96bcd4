"""The encoder-decoder's cache and depth, and its loss with label smoothing."""

import pytest
import torch
from torch.testing import assert_close

import tfm_helpers as tfm

SOURCE = tfm.pad([[4, 5, 6, 7], [8, 1], []])
TARGET = tfm.pad([[2, 4, 5, 6, 3], [2, 6, 3], [2, 5, 5, 3]])


def make_model(**options):
    return tfm.EncoderDecoder(9, 7, 12, 3, 2, 16, **options).eval()  # as many heads as rows


def in_pieces(model, source, target, sizes):
    cache, memory = tfm.KeyValueCache(), model.encode(source)
    return torch.cat([model.decode(x, *memory, cache=cache) for x in target.split(sizes, 1)], 1)


@pytest.mark.parametrize("sizes", [[5], [1] * 5, [2, 1, 2]])
@pytest.mark.parametrize(
    "options", [{}, {"norm_first": False}, {"positions": "rope"}, {"positions": "learned"}]
)
def test_cached_logits_equal_uncached(options, sizes):
    model = make_model(**options)
    assert_close(in_pieces(model, SOURCE, TARGET, sizes), model(SOURCE, TARGET))


def test_the_memory_is_projected_once():
    model, lengths = make_model(), []
    w_k = model.decoder.layers[0].cross_attention.w_k
    w_k.register_forward_hook(lambda _, inputs, output: lengths.append(output.size(1)))
    in_pieces(model, SOURCE, TARGET, 1)
    assert sum(lengths) == SOURCE.size(1)


def test_a_quantised_model_can_use_the_cache():
    model = tfm.quantise_int8(make_model())
    assert_close(in_pieces(model, SOURCE, TARGET, 1), model(SOURCE, TARGET), atol=0.05, rtol=0)


def test_selected_rows_go_on_from_their_own_past_and_a_copy_is_left_alone():
    model, cache, rows = make_model(), tfm.KeyValueCache(), torch.tensor([1, 0, 0, 1])
    cache.select(rows)  # an empty cache has nothing to select
    model.decode(TARGET[:, :4], *model.encode(SOURCE), cache=cache)
    twin = cache.copy()
    cache.select(rows)
    options = {"cache": cache, "return_weights": True}
    logits, _, cross = model.decode(TARGET[rows, 4:], *model.encode(SOURCE[rows]), **options)
    expected, _, all_cross = model(SOURCE[rows], TARGET[rows], return_weights=True)
    assert_close((logits, cross[1]), (expected[:, 4:], all_cross[1][:, :, 4:]))
    assert {len(twin.ids), *(len(key) for key, _ in twin.layers.values())} == {3}


def test_it_runs_on_the_meta_device():
    model = make_model().to("meta")
    logits = in_pieces(model, SOURCE.to("meta"), TARGET.to("meta"), 2)
    assert logits.is_meta and logits.shape == (3, 5, 7)


def test_the_decoder_may_have_a_depth_of_its_own():
    for depth, expected in ((None, 2), (1, 1), (3, 3)):
        model = make_model(decoder_layers=depth)
        assert (len(model.encoder.layers), len(model.decoder.layers)) == (2, expected)
    with pytest.raises(ValueError, match="at least 1"):
        make_model(decoder_layers=0)


def test_label_smoothing_follows_its_formula_and_ignores_padding():
    model, labels = make_model(), TARGET[:, 1:]
    chances = model(SOURCE, TARGET[:, :-1]).log_softmax(-1)[labels != 0]
    right = chances.gather(1, labels[labels != 0][:, None]).mean()
    loss = tfm.teacher_forcing_loss(model, (SOURCE, TARGET), label_smoothing=0.2)
    assert_close(loss, -0.8 * right - 0.2 * chances.mean())


@pytest.mark.parametrize("share", [-0.1, 1.5, float("nan")])
def test_label_smoothing_must_be_a_share(share):
    with pytest.raises(ValueError, match="between 0 and 1"):
        tfm.teacher_forcing_loss(make_model(), (SOURCE, TARGET), label_smoothing=share)


@pytest.mark.gpu
def test_cuda_equals_the_cpu():
    model = make_model()
    expected = model(SOURCE, TARGET)
    logits = in_pieces(model.cuda(), SOURCE.cuda(), TARGET.cuda(), 1)
    assert_close(logits.cpu(), expected, atol=1e-4, rtol=0)
