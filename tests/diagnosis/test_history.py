import math
import random

import pytest
import torch

import tfm_helpers as tfm
from tfm_helpers.diagnosis import diagnose_history

CURVES = {  # of the share t of the run that has passed
    "falls fast": (lambda t: 0.2 + 1.2 * math.exp(-15 * t), []),
    "falls slowly": (lambda t: 1.4 - 0.5 * t, []),
    "starts late": (lambda t: 1.4 if t < 0.7 else 0.3, []),
    "recovers from a spike": (lambda t: 6 if 0.1 < t < 0.2 else 0.2 + 1.2 * (1 - t) ** 3, []),
    "has already learned": (lambda t: 0.02, []),
    "stays at chance": (lambda t: 1.39, ["flat"]),
    "swings": (lambda t: 1.3 + 0.7 * math.sin(90 * t), ["oscillating"]),
    "climbs": (lambda t: 1.4 + 5 * t, ["diverging"]),
    "falls, then climbs": (lambda t: 0.3 + 4.4 * (t - 0.5) ** 2, ["diverging"]),
    "explodes, then settles": (lambda t: 9 if 0.05 < t < 0.6 else 1.4, ["diverging"]),
    "turns to NaN": (lambda t: 1 if t < 0.5 else math.nan, ["diverging"]),
}


@pytest.mark.parametrize("name", CURVES)
def test_a_shape_is_named_under_any_noise(name):
    curve, codes = CURVES[name]
    for seed in range(20):
        rng = random.Random(seed)
        steps = rng.choice([100, 300, 1000])
        losses = [curve(step / steps) * rng.gauss(1, 0.05) for step in range(steps)]
        assert diagnose_history(losses).codes == codes, seed


@pytest.mark.parametrize(
    ("train", "valid", "codes"),
    [
        ([1.2, 0.7, 0.4, 0.3, 0.25], [0.9, 0.6, 0.45, 0.4, 0.41], []),
        ([1.2, 0.7, 0.3, 0.1, 0.02], [0.9, 0.5, 0.45, 0.6, 0.7], ["overfitting"]),
        ([1.2, 0.5, 0.1, 0.02, 0.01], [1.1, 0.9, 0.9, 0.9, 0.9], ["overfitting"]),
        ([1.2, 0.5, 1.1, 0.4, 1.0, 0.3], [1.0, 0.9, 0.8, 0.7, 0.6, 0.5], ["oscillating"]),
        ([1.2, 0.7, 0.4, 0.3, 0.25], [0.9, 0.6, 0.5, 0.4, math.inf], ["diverging"]),
    ],
)
def test_losses_by_epoch(train, valid, codes):
    assert diagnose_history(tfm.History(train_loss=train, valid_loss=valid)).codes == codes


@pytest.mark.parametrize(("lr", "codes"), [(1e-7, ["flat"]), (0.1, [])])
def test_real_runs(lr, codes):
    x = torch.randn(64, 2)
    batches = [(x, (x[:, 0] > 0).long())]
    run = tfm.fit(
        torch.nn.Linear(2, 2), tfm.classification_loss, batches, batches, lr=lr, epochs=30
    )
    assert diagnose_history(run).codes == codes


def test_a_run_that_fit_stopped_at_its_first_step():
    assert diagnose_history(tfm.History(stopped="non_finite")).codes == ["diverging"]


def test_too_short_a_run_is_not_called_healthy():
    report = diagnose_history(torch.tensor([1.0, 0.9], requires_grad=True))
    assert len(report.skipped) == 4 and "no check could run" in str(report)


@pytest.mark.parametrize("history", [[], tfm.History(), "123", None, [[1, 2]], {"loss": [1]}])
def test_bad_input(history):
    with pytest.raises(ValueError, match="history"):
        diagnose_history(history)
