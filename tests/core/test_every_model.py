"""What holds for every model: padding, precision, devices and bad ids."""

import copy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tfm_helpers import (
    EncoderDecoder,
    FastClassifier,
    FewRowsClassifier,
    LanguageModel,
    LSTMClassifier,
    TransformerClassifier,
)

SIZE = {"d_model": 16, "nhead": 4, "num_layers": 2, "dim_ff": 24, "embedding_std": 0.25}
TRANSFORMERS = {
    f"{name}-{positions}": partial(build, positions=positions, norm_first=norm_first, **SIZE)
    for name, build in {
        "classifier": partial(TransformerClassifier, 11),
        "language_model": partial(LanguageModel, 11),
        "encoder_decoder": partial(EncoderDecoder, 11, 11),
    }.items()
    for positions, norm_first in {"sinusoidal": True, "learned": False, "rope": True}.items()
}


def fast_classifier(dropout=0.1, kind=FastClassifier):
    """Its layers start at zero, where no mistake in them would show."""
    ngrams = torch.tensor([[3, 9, 0], [7, 8, 6]])
    model = kind(11, 16, 4, 2, 24, 4, dropout, ngrams=ngrams, token_dropout=dropout)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.25)
    return model.requires_grad_()


MODELS = TRANSFORMERS | {
    "fast": fast_classifier,
    "few-rows": partial(fast_classifier, kind=FewRowsClassifier),
    "lstm-mean": partial(LSTMClassifier, 11, 8, 2),
    "lstm-last": partial(LSTMClassifier, 11, 8, pooling="last"),
}
# Full, padded on the right, padded on the left, and empty. There are as many rows as heads.
IDS = torch.tensor([[3, 9, 4, 1, 10], [5, 2, 0, 0, 0], [0, 0, 7, 8, 6], [0, 0, 0, 0, 0]])

every_model = pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)


def run(model, ids, **options):
    inputs = (ids, ids) if isinstance(model, EncoderDecoder) else (ids,)
    return model(*inputs, **options)


def gradients(model, logits):
    return torch.autograd.grad(logits.float().square().mean(), list(model.parameters()))


@every_model
def test_more_padding_changes_nothing(build):
    model = build().eval()
    short, long = run(model, IDS), run(model, F.pad(IDS, (0, 30)))
    assert_close(long[:, :5] if long.dim() == 3 else long, short)


@every_model
def test_a_row_gets_the_same_logits_alone_as_in_a_batch(build):
    model = build().eval()
    assert_close(torch.cat([run(model, row[None]) for row in IDS]), run(model, IDS))


@every_model
def test_eval_gives_the_same_logits_with_and_without_gradients_and_training_does_not(build):
    model = build().eval()
    with torch.no_grad():
        quiet = run(model, IDS)
    assert_close(run(model, IDS), quiet)
    assert not run(model.train(), IDS).allclose(quiet, atol=1e-3)


@every_model
@pytest.mark.parametrize("training", [False, True])
def test_empty_and_left_padded_rows_are_finite_forward_and_backward(build, training):
    model = build().train(training)
    logits = run(model, IDS)
    assert logits.isfinite().all()
    assert all(grad.isfinite().all() for grad in gradients(model, logits))


@every_model
@pytest.mark.parametrize("shape", [(2, 0), (0, 3)])
def test_a_batch_with_no_tokens_gives_logits_of_the_right_shape(build, shape):
    logits = run(build(), torch.zeros(shape, dtype=torch.long))
    assert logits.shape in [(shape[0], 4), (*shape, 11)] and logits.isfinite().all()


@pytest.mark.parametrize("build", [*TRANSFORMERS.values(), fast_classifier])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_half_precision_stays_close_and_finite(build, dtype, autocast):
    model = build().eval()
    expected = run(model, IDS)
    with torch.autocast("cpu", dtype, enabled=autocast):
        logits = run(model if autocast else model.to(dtype), IDS)
    assert logits.dtype == dtype
    assert_close(logits.float(), expected, atol=0.1, rtol=0)
    assert all(grad.isfinite().all() for grad in gradients(model, logits))


@pytest.mark.parametrize("build", TRANSFORMERS.values(), ids=TRANSFORMERS)
def test_asking_for_the_weights_changes_no_logit_and_no_gradient(build):
    model = build(dropout=0)
    fused, (readable, *lists) = run(model, IDS), run(model, IDS, return_weights=True)
    assert_close(readable, fused)
    assert_close(gradients(model, readable), gradients(model, fused))
    for layers in lists:
        assert [weights.shape for weights in layers] == [(4, 4, 5, 5)] * 2
        assert not any((weights * (IDS == 0)[:, None, None]).any() for weights in layers)


@every_model
def test_it_runs_on_the_meta_device(build):
    """A tensor that a model makes on the CPU by mistake fails here, as it would on a GPU."""
    model = build()
    shape = run(model, IDS).shape
    logits = run(model.to("meta"), IDS.to("meta"))
    assert logits.is_meta and logits.shape == shape


@every_model
def test_the_same_seed_builds_the_same_model_and_its_state_is_all_there_is(build):
    def seeded(seed):
        torch.manual_seed(seed)
        return build().eval()

    first, again, other = seeded(1), seeded(1), seeded(2)
    assert torch.equal(run(first, IDS), run(again, IDS))
    assert not torch.equal(run(first, IDS), run(other, IDS))
    other.load_state_dict(first.state_dict())
    assert torch.equal(run(first, IDS), run(other, IDS))


@every_model
def test_bad_ids_are_explained(build):
    model = build()
    for ids, message in [
        (IDS[0], r"\(batch, length\)"),
        (IDS.float(), "must be integers"),
        (IDS + 1, "from 1 to 11, but the model knows 0 to 10"),
        (IDS - 1, "from -1 to 9"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(model, ids)


@pytest.mark.gpu
@every_model
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_cuda_equals_the_cpu(build, dtype):
    model = build(dropout=0)
    on_gpu, expected = copy.deepcopy(model).cuda(), run(model, IDS)
    with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
        logits = run(on_gpu, IDS.cuda())
    exact = 2e-3 if isinstance(model, LSTMClassifier) else 1e-4  # cuDNN may use TF32
    close = {"atol": exact if dtype == torch.float32 else 0.1, "rtol": 0, "check_device": False}
    assert_close(logits.float(), expected, **close)
    assert_close(gradients(on_gpu, logits), gradients(model, expected), **close)
