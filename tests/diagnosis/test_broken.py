import math
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tfm_helpers as tfm
from tfm_helpers.diagnosis import diagnose


def filled(model, value, *names):
    for name, parameter in model.named_parameters():
        if name in names or not names:
            nn.init.constant_(parameter, value)
    return model


def with_spare_layer(model):
    model.spare = nn.Linear(2, 2)
    return model


class Root(nn.Module):
    def forward(self, x):
        return x + (x - x).sqrt()


BROKEN = {
    "padding_leak": [
        lambda z: z.FromTorch("no_mask"),
        lambda z: z.FromTorch("plain_mean"),
        lambda z: z.FromTorch("no_mask", pooling="first").bfloat16(),
        lambda z: filled(z.FromTorch("no_mask"), 0, "head.weight"),
        lambda z: z.ByHand("no_mask"),
        lambda z: z.ByHand("no_mask", fixed=True),
        lambda z: z.ByHand("counts_padding"),
        lambda z: z.Recurrent("unpacked"),
        lambda z: z.Recurrent("plain_mean"),
    ],
    "batch_leak": [
        lambda z: z.FromTorch("batch_second"),
        lambda z: z.ByHand("view"),
        lambda z: z.Convolutional("batch_statistics"),
    ],
    "order_blind": [
        lambda z: z.FromTorch("no_positions"),
        lambda z: z.FromTorch("no_positions", pooling="first"),
        lambda z: z.FromTorch("no_positions", pooling="last").half(),
        lambda z: tfm.TransformerClassifier(20, 16, 4, 2, 32, positions="none", embedding_std=1),
    ],
    "non_finite": [
        lambda z: filled(z.FromTorch(), math.nan, "encoder.layers.0.linear1.bias"),
        lambda z: z.Then(z.ByHand(), torch.log),
        lambda z: z.Then(z.ByHand(), Root()),
        lambda z: z.Then(z.ByHand(), lambda x: x * 1e3 * 1e4).half(),
    ],
    "dead_parameters": [
        lambda z: with_spare_layer(z.Recurrent()),
        lambda z: z.ByHand("detach"),
        lambda z: z.ByHand("times_zero"),
    ],
    "eval_randomness": [
        lambda z: z.Then(z.FromTorch(), lambda x: F.dropout(x, 0.3)),
        lambda z: z.Then(z.Recurrent(), lambda x: nn.Dropout(0.3)(x)),
        lambda z: z.ByHand("fused_dropout"),
        lambda z: z.Then(z.ByHand(), lambda x: x * (1 + (random.random() < 0.2))),
    ],
    "output_is_probabilities": [
        lambda z: z.Then(z.FromTorch(), nn.Softmax(-1)),
        lambda z: z.Then(z.ByHand(), nn.Softmax(-1)).bfloat16(),
    ],
    "cannot_overfit": [
        lambda z: z.Then(z.ByHand(), torch.sigmoid),
        lambda z: z.Then(z.ByHand(), lambda x: x * 1e-4),
        lambda z: z.ByHand().requires_grad_(False),
    ],
}


@pytest.mark.parametrize(
    ("code", "number"), [(code, n) for code in BROKEN for n in range(len(BROKEN[code]))]
)
def test_one_fault_gives_its_code_alone(zoo, code, number):
    report = diagnose(BROKEN[code][number](zoo), *zoo.batch())
    assert report.codes == [code], report


@pytest.mark.parametrize(
    "options", [{"lengths": [8]}, {"lengths": [8] * 8}, {"left": True}], ids=str
)
def test_leaks_are_found_whatever_the_batch(zoo, options):
    ids = zoo.batch(**options)[0]
    assert diagnose(zoo.FromTorch("no_mask"), ids).codes == ["padding_leak"]
    assert diagnose(zoo.ByHand("counts_padding"), ids).codes == ["padding_leak"]
    assert diagnose(zoo.FromTorch("batch_second"), ids).codes == ["batch_leak"]


@pytest.mark.parametrize("fault", ["float_mask", "off_by_one", None])
def test_future_leaks(zoo, fault):
    model = zoo.FromTorch(fault, pooling=None, causal=fault is not None)
    assert diagnose(model, zoo.batch()[0], causal=True).codes == ["future_leak"]


def test_an_inverted_mask(zoo):
    model = zoo.FromTorch("inverted")
    assert diagnose(model, zoo.batch([5, 3, 7])[0]).codes == ["padding_leak"]
    assert set(diagnose(model, zoo.batch()[0]).codes) - {"non_finite"} == {"padding_leak"}


def test_a_mask_that_lines_up_with_the_heads(zoo):
    assert diagnose(zoo.ByHand("mask_on_heads"), zoo.batch([8, 3, 5, 2])[0]).codes == ["batch_leak"]


def test_positions_along_the_batch_axis(zoo):
    report = diagnose(zoo.ByHand("positions_on_batch"), zoo.batch()[0])
    assert report.codes == ["batch_leak", "order_blind"]


def test_a_tagger_without_positions(zoo):
    report = diagnose(zoo.FromTorch("no_positions", pooling=None), zoo.batch()[0])
    assert report.codes == ["order_blind"] and "moved with their" in report.findings[0].evidence


def test_left_padding_needs_a_mask_even_in_a_causal_model(zoo):
    model = zoo.FromTorch("no_mask", pooling=None, causal=True)
    assert diagnose(model, zoo.batch(left=True)[0], causal=True).codes == ["padding_leak"]


def test_a_model_that_ignores_its_input(zoo):
    ids, targets = zoo.batch([8] * 6)
    assert diagnose(zoo.ByHand("input_lost"), ids, targets).codes == ["cannot_overfit"]
    assert "input is lost" in diagnose(zoo.ByHand("input_lost"), ids).findings[0].evidence


def test_all_weights_zero(zoo):
    report = diagnose(filled(zoo.ByHand(), 0), *zoo.batch())
    assert report.codes == ["dead_parameters", "cannot_overfit"]


def test_faults_are_found_behind_dropout_and_softmax(zoo):
    model = zoo.Then(zoo.FromTorch("no_mask"), lambda x: F.dropout(x).softmax(-1))
    codes = diagnose(model, zoo.batch()[0]).codes
    assert codes == ["eval_randomness", "output_is_probabilities", "padding_leak"]


def test_randomness_that_cannot_be_switched_off_is_no_leak(zoo):
    noise = random.Random(0)
    report = diagnose(zoo.Then(zoo.ByHand(), lambda x: x + noise.random()), zoo.batch()[0])
    assert report.codes == ["eval_randomness"]
    assert "Mend eval_randomness first" in report.skipped["padding_leak"]


@pytest.mark.parametrize(
    ("number", "words"),
    [
        (0, "first appears in encoder.layers.0.linear1 (Linear)"),
        (0, "weights encoder.layers.0.linear1.bias are not finite"),
        (1, "first appears in the model's own forward (Then)"),
        (2, "first appears in SqrtBackward0, in after (Root)"),
    ],
)
def test_the_first_module_with_nan_is_named(zoo, number, words):
    report = diagnose(BROKEN["non_finite"][number](zoo), zoo.batch()[0])
    assert words in report.findings[0].evidence


def test_an_empty_row_that_gives_nan(zoo):
    model = zoo.Then(zoo.ByHand("minus_infinity"), nn.Identity())
    assert diagnose(model, zoo.batch()[0]).codes == []
    (finding,) = diagnose(model, *zoo.batch([8, 0, 3])).findings
    assert "in model (ByHand). Row 1 of the batch is all padding" in finding.evidence


def test_dead_parameters_are_named(zoo):
    (finding,) = diagnose(with_spare_layer(zoo.ByHand()), zoo.batch()[0]).findings
    assert "No gradient: spare.weight, spare.bias." in finding.evidence


def test_a_layer_in_a_plain_list_never_learns(zoo):
    layer = nn.Linear(3, 3)
    model = zoo.Then(zoo.ByHand(), lambda x: layer(x))
    model.extra = [layer]
    (finding,) = diagnose(model, *zoo.batch()).findings
    assert finding.code == "dead_parameters" and "nn.ModuleList" in finding.evidence
    model.registered = nn.ModuleList(model.extra)
    assert diagnose(model, *zoo.batch()).codes == []


def test_a_softmax_over_the_batch(zoo):
    report = diagnose(zoo.Then(zoo.ByHand(), nn.Softmax(0)), zoo.batch()[0])
    assert report.codes == ["output_is_probabilities", "batch_leak"]
