"""The learner's own models, which share no layer with ours or with PyTorch's Transformer."""

import pytest
import torch

from tests.diagnosis.hand_written import STYLES, VOCAB, Classifier, Translator
from tfm_helpers.diagnosis import diagnose


def report_on(kind, **options):
    torch.manual_seed(0)
    model = kind(depth=1, **options)
    source, text = torch.randint(2, VOCAB, (2, 5, 7))
    source[1, 4:], source[-1, 2:], text[0, 3:], text[:, 0] = 0, 0, 0, 1
    if kind is Classifier:
        return diagnose(model, source, torch.arange(5) % 3)
    targets = text[:, 1:].masked_fill(text[:, 1:] == 0, -100)
    return diagnose(model, text[:, :-1], targets, source=source)


@pytest.mark.parametrize(
    ("kind", "attend"), [*((Classifier, style) for style in STYLES), (Translator, STYLES[0])]
)
def test_a_right_one_has_no_findings(kind, attend):
    report = report_on(kind, attend=attend)
    assert report.codes == []
    assert list(report.skipped) == (["future_leak"] if kind is Classifier else [])


@pytest.mark.parametrize(
    ("kind", "mask", "code"),
    [
        (Classifier, "padding", "padding_leak"),
        (Classifier, "mean", "padding_leak"),
        (Translator, "padding", "padding_leak"),
        (Translator, "memory", "padding_leak"),
        (Translator, "causal", "future_leak"),
    ],
)
def test_a_forgotten_mask_is_the_one_finding(kind, mask, code):
    assert report_on(kind, forgets=mask).codes == [code]
