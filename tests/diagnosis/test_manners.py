"""What diagnose leaves behind, what it refuses, and how its report reads."""

import copy
import random
import re
import threading
from pathlib import Path

import pytest
import torch
from torch import nn
from wcwidth import width

import tfm_helpers as tfm
from tfm_helpers.diagnosis import diagnose, subject
from tfm_helpers.diagnosis.faults import FAULTS
from tfm_helpers.support.language import chinese


def snapshot(model):
    return {
        "values": copy.deepcopy(model.state_dict()),
        "addresses": [p.data_ptr() for p in model.parameters()],
        "gradients": [None if p.grad is None else p.grad.clone() for p in model.parameters()],
        "modes": [module.training for module in model.modules()],
        "random": [torch.get_rng_state(), random.getstate()],
        "hooks": len(nn.modules.module._global_forward_hooks),
    }


def assert_unchanged(model, before):
    torch.testing.assert_close(snapshot(model), before, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_everything_is_left_as_it_was(zoo, dtype):
    model, (ids, targets) = zoo.Convolutional().to(dtype), zoo.batch()
    model(ids).sum().backward()
    model.head.bias.grad = None
    model.conv.eval()
    pending = model(ids).sum()
    before, given = snapshot(model), (ids.clone(), targets.clone())
    assert "cannot_overfit" in diagnose(model, ids, targets).passed
    assert_unchanged(model, before)
    torch.testing.assert_close((ids, targets), given)
    pending.backward()  # it would raise if a weight had been changed in place
    assert model.head.bias.grad is not None


def test_an_interruption_changes_nothing_either(zoo):
    calls = []

    def interrupt(logits):
        calls.append(None)
        if len(calls) == stop:
            raise KeyboardInterrupt
        return logits

    model, batch, stop = zoo.Then(zoo.Convolutional(), interrupt), zoo.batch(), 0
    before = snapshot(model)
    diagnose(model, *batch)
    for stop in range(1, len(calls), len(calls) // 8):  # noqa: B007
        calls.clear()
        with pytest.raises(KeyboardInterrupt):
            diagnose(model, *batch)
        assert_unchanged(model, before)


def test_a_model_that_cannot_be_copied_and_keeps_notes(zoo):
    model, (ids, targets) = zoo.ByHand(), zoo.batch()
    model.lock, model.seen, model.last = threading.Lock(), [], model(ids)
    last, forward = model.last, model.forward

    def noting(ids):
        model.seen.append(len(ids))
        model.last = forward(ids)
        return model.last

    model.forward = noting
    report = diagnose(model, ids, targets)
    assert report.codes == [] and len(report.passed) == 9
    assert model.seen == [] and model.last is last


def test_layers_in_a_plain_list_are_handed_back_too(zoo):
    layers = [nn.Linear(3, 3), nn.Dropout(0.5)]
    model = zoo.Then(zoo.ByHand(), lambda x: layers[1](layers[0](x)))
    model.layers = layers
    assert diagnose(model, *zoo.batch()).codes == ["dead_parameters", "eval_randomness"]
    assert layers[0].weight.grad is None


@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_mode_makes_no_difference(zoo, context):
    def examine():
        torch.manual_seed(0)
        return diagnose(zoo.ByHand("detach"), *zoo.batch())

    with context():
        inside = examine()
    assert inside == examine() and inside.codes == ["dead_parameters"]


def test_a_check_that_cannot_run_says_why(zoo):
    ids = zoo.batch()[0]
    model = zoo.ByHand()
    model.out.weight.register_hook(lambda grad: 1 / 0)
    report = diagnose(model, ids, causal=True)
    assert report.codes == []
    assert "ZeroDivisionError" in report.skipped["dead_parameters"]
    assert "ZeroDivisionError" in report.skipped["non_finite"]
    assert "needs targets" in report.skipped["cannot_overfit"]
    assert "no earlier outputs" in report.skipped["future_leak"]
    for text in (str(report), report._repr_html_()):
        assert "only 5 of 10 checks ran. Untested: non_finite, " in text and "needs targets" in text


def test_on_a_gpu_it_stays_within_the_given_length_and_ids(zoo, monkeypatch):
    monkeypatch.setattr(subject, "FORGIVING", ())
    model, seen = zoo.FromTorch("no_mask"), set()
    model.register_forward_pre_hook(lambda _, ids: seen.add((ids[0].size(1), int(ids[0].max()))))
    assert diagnose(model, torch.tensor([[3, 2, 3, 0]])).codes == ["padding_leak"]
    assert [max(column) for column in zip(*seen, strict=True)] == [4, 3]


def test_bad_input(zoo):
    model, (ids, targets) = zoo.ByHand(), zoo.batch()
    before = snapshot(model)
    for arguments, message in [
        ((len, ids), "nn.Module"),
        ((model, ids[0]), r"ids\[None\]"),
        ((model, ids.float()), "integers"),
        ((model, ids[:0]), "not empty"),
        ((model, ids + 100), "IndexError"),
        ((model, ids, targets[1:]), r"shape \(6,\)"),
        ((model, ids, targets + 1), "classes 0 to 2"),
        ((zoo.Then(model, torch.t), ids), r"returned \(3, 6\)"),
        ((zoo.Then(model, lambda x: x.argmax(-1)), ids), "floating-point"),
    ]:
        with pytest.raises(ValueError, match=message):
            diagnose(*arguments)
    assert_unchanged(model, before)


def test_a_finding_reads_well_in_a_terminal_and_in_a_notebook(zoo):
    report = diagnose(zoo.ByHand("no_mask"), zoo.batch()[0])
    (finding,) = report.findings
    assert max(map(len, str(report).splitlines())) <= 100
    for text in (" ".join(str(report).split()), report._repr_html_()):
        assert finding.evidence in text and "Likely cause" in text and "chapter 06" in text


def test_a_chinese_report_is_wrapped_by_columns_and_loses_nothing(zoo):
    tfm.set_language("zh")
    report = diagnose(zoo.ByHand("no_mask"), zoo.batch()[0])
    lines = str(report).splitlines()
    assert 90 < max(map(width, lines)) <= 100
    assert not any(line.strip().startswith(tuple("，。）”")) for line in lines)
    assert "".join(report.findings[0].cure.split()) in "".join(str(report).split())


def test_each_check_shows_its_progress(zoo, monkeypatch, capsys):
    monkeypatch.setenv("TFM_PROGRESS", "1")
    diagnose(zoo.ByHand(), zoo.batch()[0])
    shown = capsys.readouterr().out
    assert "1/10 non_finite" in shown and "10/10 order_blind" in shown


def test_every_code_is_in_the_table_of_faults_and_in_the_manual():
    ids = torch.ones(1, 2, dtype=torch.long)
    reports = [
        diagnose(tfm.EncoderDecoder(3, 3, 4, 1, 1, 4), ids, source=ids),
        tfm.diagnose_data([("a", "b")]),
        tfm.diagnose_history([1.0]),
    ]
    codes = {code for r in reports for code in [*r.codes, *r.passed, *r.skipped]}
    manual = (Path(__file__).parents[2] / "docs" / "diagnosis.md").read_text(encoding="utf-8")
    assert codes <= set(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE)) & set(FAULTS)


def test_every_hint_has_a_translation():
    assert {fault.hint for fault in FAULTS.values()} - chinese().keys() == {""}
