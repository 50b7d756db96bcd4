"""Python waits for a GPU whenever it reads a tensor. These tests count such reads on the CPU."""

import copy
import math

import pytest
import torch
from torch.overrides import TorchFunctionMode

import tfm_helpers as tfm
from tfm_helpers.core import decoding
from tfm_helpers.support.step_log import READ_EVERY

READS = {"item", "tolist", "numpy", "cpu", "nonzero", "equal", "masked_select", "unique"}
READS |= {"__bool__", "__int__", "__float__", "__index__", "__format__"}


class Reads(TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        by_mask = name == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
        self.count += name in READS or by_mask
        return function(*args, **kwargs or {})


def reads(function, *arguments, **options):
    with Reads() as mode:
        function(*arguments, **options)
    return mode.count


def classifier():
    return tfm.TransformerClassifier(11, 8, 2, 1, 8)


def batches(steps):
    return [(torch.randint(1, 11, (3, 4)), torch.randint(4, (3,))) for _ in range(steps)]


def further_reads(loss=tfm.classification_loss, build=classifier, **options):
    """In four times READ_EVERY batches more."""
    short, long = (
        reads(tfm.fit, build(), loss, batches(n * READ_EVERY), epochs=1, **options) for n in (2, 6)
    )
    return long - short


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"accumulate": 2, "clip": None},
        {"precision": "fp16"},
        {"loss": tfm.adversarial_loss, "build": lambda: tfm.FastClassifier(11, token_dropout=0.3)},
    ],
)
def test_fit_reads_only_every_few_steps(options):
    assert further_reads(**options) == 4 // options.get("accumulate", 1)


def test_a_read_at_every_step_is_noticed():
    def reading(model, batch):
        return (loss := tfm.classification_loss(model, batch)) * bool(loss > 0)

    assert further_reads(reading) == 4 + 4 * READ_EVERY


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("step", [1, 2, READ_EVERY + 1, READ_EVERY + 2, 25])
def test_no_step_after_a_nan_changes_the_weights(step, precision):
    model, before = classifier(), []

    def loss(model, batch):
        before.append(copy.deepcopy(model.state_dict()))
        return tfm.classification_loss(model, batch) + (math.nan if len(before) == step else 0)

    with pytest.raises(tfm.NonFiniteLossError, match=f"loss became nan at step {step}\\.") as error:
        tfm.fit(model, loss, batches(25), precision=precision)
    assert len(error.value.history.step_loss) == step - 1 and len(before) < step + READ_EVERY
    torch.testing.assert_close(model.state_dict(), before[step - 1], atol=0, rtol=0)


def test_an_infinite_gradient_is_reported_and_the_best_epoch_is_kept():
    model, steps, scored = classifier(), [], []

    def loss(model, batch):
        (steps if model.training else scored).append(copy.deepcopy(model.state_dict()))
        zero = (model.head.bias - model.head.bias.detach()).sum()
        return tfm.classification_loss(model, batch) + (zero.sqrt() if len(steps) == 6 else 0)

    with pytest.raises(tfm.NonFiniteLossError, match="norm became inf at step 6"):
        tfm.fit(model, loss, batches(4), batches(1))
    torch.testing.assert_close(model.state_dict(), scored[0], atol=0, rtol=0)


@pytest.mark.parametrize("kind", [tfm.LanguageModel, tfm.Llama])
@pytest.mark.parametrize("options", [{}, {"top_k": 5, "top_p": 0.9, "banned_ids": [2]}])
def test_generate_reads_nothing_while_it_writes(kind, options):
    model = kind(11, 8, 2, 1, 8)
    short, long = (reads(tfm.generate, model, [[3, 4]], n, **options) for n in (2, 20))
    assert 0 < short == long


def test_off_the_cpu_it_seldom_asks_whether_all_rows_have_ended(monkeypatch):
    model = tfm.LanguageModel(11, 8, 2, 1, 8, max_len=34)
    ids = torch.randint(1, 11, (1, 30))
    end_id = int(tfm.generate(model, ids, 1))
    expected = tfm.generate(model, ids, 50, end_id=end_id)
    every = decoding.steps_between_looks(torch.device("cuda"))
    monkeypatch.setattr(decoding, "steps_between_looks", lambda device: every)
    assert torch.equal(tfm.generate(model, ids, 50, end_id=end_id), expected)  # it passes max_len
    options = {"end_id": 5, "banned_ids": [5]}
    short, long = (reads(tfm.generate, model, [[3]], n, **options) for n in (8, 32))
    assert long - short == 3
