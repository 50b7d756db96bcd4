import copy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tfm_helpers import Tagger, Vocabulary, fit, pad

# Full, padded, one token, and empty. There are as many rows as heads.
IDS = torch.tensor([[3, 9, 4, 1, 10], [5, 2, 7, 0, 0], [8, 0, 0, 0, 0], [0, 0, 0, 0, 0]])
TAGS = IDS % 3
OPTIONS = {
    "softmax": {},
    "no-window": {"window": 0},
    "crf": {"crf": True, "window": 5, "ngrams": torch.tensor([[3, 9, 0], [5, 2, 7]])},
}
every_tagger = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)


def build(**options):
    """The n-grams and the CRF start at zero, where no mistake in them would show."""
    model = Tagger(11, 3, 16, 4, 2, 24, **options)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.25)
    return model


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()))


@every_tagger
def test_padding_changes_no_logit_loss_or_tag(options):
    model, more = build(**options), F.pad(IDS, (0, 7))
    assert_close(model(IDS[1:2, :3]), model(IDS)[1:2, :3])
    assert_close(model.loss((more, F.pad(TAGS, (0, 7), value=-100))), model.loss((IDS, TAGS)))
    assert torch.equal(model.decode(more)[:, :5], model.decode(IDS))
    assert torch.equal(model.decode(IDS) == -100, IDS == 0)


def test_the_loss_is_a_mean_over_real_tokens_with_or_without_a_new_crf():
    plain, with_crf = build(), Tagger(11, 3, 16, 4, 2, 24, crf=True)
    with_crf.load_state_dict(plain.state_dict(), strict=False)
    expected = F.cross_entropy(plain(IDS)[IDS != 0], TAGS[IDS != 0])
    assert_close(plain.loss((IDS, TAGS)), expected)
    assert_close(with_crf.loss((IDS, TAGS)), expected)


def test_decoding_obeys_the_crf():
    model = build(crf=True)
    with torch.no_grad():
        model.crf.start[1] = model.crf.transitions[1, 2] = model.crf.transitions[2, 1] = 100
    assert model.decode(IDS)[0].tolist() == [1, 2, 1, 2, 1]


@pytest.mark.parametrize("noise", ["unk_rate", "embedding_dropout", "dropout"])
def test_noise_acts_in_training_only(noise):
    model = build(**{noise: 0.5}).eval()
    quiet = model(IDS)
    assert torch.equal(model(IDS), quiet)
    assert not model.train()(IDS).allclose(quiet, atol=1e-3)


def test_asking_for_the_weights_changes_no_logit():
    model = build()
    logits, weights = model(IDS, return_weights=True)
    assert_close(logits, model(IDS))
    assert [layer.shape for layer in weights] == [(4, 4, 5, 5)] * 2


@every_tagger
@pytest.mark.parametrize("shape", [(2, 0), (0, 3), (2, 3)])
def test_empty_input_has_no_tags_and_no_loss(options, shape):
    model, ids = build(**options), torch.zeros(shape, dtype=torch.long)
    assert model.loss((ids, ids)) == 0
    assert torch.equal(model.decode(ids), torch.full(shape, -100))


def test_unknown_characters_get_tags_and_too_many_get_an_error():
    model, vocab = build(crf=True, max_len=4), Vocabulary.build(["南京"], min_freq=1)
    assert (model.decode(pad([vocab.encode("南𠮷😀?")])) >= 0).all()
    with pytest.raises(ValueError, match="5 tokens, but max_len is 4"):
        model.decode(IDS)


@every_tagger
def test_bad_batches_are_explained(options):
    model = build(**options)
    for batch, message in [
        ((IDS[0], TAGS[0]), r"\(batch, length\)"),
        ((IDS.float(), TAGS), "must be integers"),
        ((IDS + 1, TAGS), "knows 0 to 10"),
        ((IDS, TAGS[:, :4]), "one for each token"),
        ((IDS, TAGS + 1), "from 0 to 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.loss(batch)


@pytest.mark.parametrize(
    "setting",
    [{"window": 2}, {"window": -1}, {"unk_rate": 1}, {"embedding_dropout": -1}, {"num_tags": 0}],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Tagger(**{"vocab_size": 11, "num_tags": 3, **setting})


@pytest.mark.parametrize("crf", [False, True])
def test_it_learns_a_tag_that_depends_on_the_token_before(crf):
    ids = torch.randint(2, 8, (160, 6))
    tags = F.pad(ids, (1, 0))[:, :-1] % 3
    model = Tagger(8, 3, 16, 2, 1, 16, crf=crf)
    fit(model, Tagger.loss, [(ids[:128], tags[:128])], epochs=40, lr=0.02)
    assert (model.decode(ids[128:]) == tags[128:]).float().mean() > 0.95


@every_tagger
def test_mixed_precision_stays_close_and_finite(options):
    model = build(**options)
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.loss((IDS, TAGS))
    assert_close(loss.float(), model.loss((IDS, TAGS)), atol=0.05, rtol=0)
    assert all(grad.isfinite().all() for grad in gradients(model, loss))


@every_tagger
def test_it_runs_on_the_meta_device(options):
    model, ids = build(**options, unk_rate=0.1, embedding_dropout=0.1).to("meta"), IDS.to("meta")
    assert model.loss((ids, TAGS.to("meta"))).is_meta
    assert model.decode(ids).is_meta and model.decode(ids).shape == IDS.shape


@pytest.mark.gpu
@every_tagger
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_cuda_equals_the_cpu(options, dtype):
    model = build(**options)
    on_gpu, expected = copy.deepcopy(model).cuda(), model.loss((IDS, TAGS))
    with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
        loss = on_gpu.loss((IDS.cuda(), TAGS.cuda()))
    close = {"atol": 1e-4 if dtype == torch.float32 else 0.1, "rtol": 0, "check_device": False}
    assert_close(loss.float(), expected, **close)
    assert_close(gradients(on_gpu, loss), gradients(model, expected), **close)
    assert torch.equal(on_gpu.decode(IDS.cuda()).cpu(), model.decode(IDS))
