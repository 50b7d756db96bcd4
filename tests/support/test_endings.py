"""A model whose weights are NaN gives an error, and never an answer."""

import pytest
import torch

import tfm_helpers as tfm

IDS = torch.tensor([[4, 5, 6]])
VOCAB = tfm.Vocabulary.build(["abcdef"], 1)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize(
    ("build", "ask"),
    [
        (tfm.EncoderDecoder, lambda m: tfm.greedy_decode(m, IDS, bos_id=2, eos_id=3)),
        (tfm.EncoderDecoder, lambda m: tfm.beam_search(m, IDS, bos_id=2, eos_id=3)),
        (tfm.LanguageModel, lambda m: tfm.generate(m, IDS, 3)),
        (tfm.LanguageModel, lambda m: tfm.generate(m, IDS, 3, top_p=0.9)),
        (tfm.Tagger, lambda m: m.decode(IDS)),
        (lambda *sizes: tfm.Tagger(*sizes, crf=True), lambda m: m.decode(IDS)),
        (tfm.FastClassifier, lambda m: tfm.TextClassifier(m, VOCAB, "wxyz").predict(["ab"])),
    ],
)
def test_nothing_is_chosen_from_logits_that_are_not_finite(build, ask, bad):
    model = build(8, 8).eval()
    assert ask(model) is not None
    model.head.bias.data[1] = bad
    with pytest.raises(ValueError, match="not finite"):
        ask(model)


def test_no_probabilities_come_from_nan_logits():
    with pytest.raises(ValueError, match="not finite"):
        tfm.sampling_probabilities(torch.full((1, 4), torch.nan), temperature=0.0)
