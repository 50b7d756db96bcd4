import random

import pytest
import torch

import tfm_helpers as tfm


def test_every_combination_runs_with_every_seed():
    results = tfm.sweep(lambda a, b, seed: (a, b, seed), {"a": [1, 2], "b": ["x"]}, range(2))
    assert results == {
        "a=1, b=x": [(1, "x", 0), (1, "x", 1)],
        "a=2, b=x": [(2, "x", 0), (2, "x", 1)],
    }


@pytest.mark.parametrize("grid", [{"a": 1}, {"a": "xy"}, {"a": []}, {"a": [1, "1"]}, {"seed": [0]}])
def test_a_bad_grid_is_refused_before_anything_runs(grid):
    with pytest.raises(ValueError):
        tfm.sweep(lambda **_: pytest.fail("it ran"), grid)


def test_an_interrupt_inside_fit_ends_the_sweep_and_drops_the_unfinished_setting():
    def experiment(a, seed):
        def loss(model, batch):
            if (a, seed) == (2, 1):
                raise KeyboardInterrupt
            return model(batch).sum()

        return tfm.fit(torch.nn.Linear(1, 1), loss, [torch.ones(1, 1)], epochs=1).stopped

    with pytest.raises(KeyboardInterrupt, match="1 of 3") as caught:
        tfm.sweep(experiment, {"a": [1, 2, 3]})
    assert caught.value.results == {"a=1": ["finished"] * 3}


def test_the_interval_holds_the_true_mean_as_often_as_it_says():
    rng = random.Random(0)
    intervals = [tfm.mean_interval([rng.gauss(5, 2) for _ in range(3)], 0.9) for _ in range(1000)]
    assert 870 < sum(abs(mean - 5) <= margin for mean, margin in intervals) < 930


@pytest.mark.parametrize("arguments", [([1],), ([1, 2], 95), ([1, float("nan")],)])
def test_an_interval_that_means_nothing_is_refused(arguments):
    with pytest.raises(ValueError):
        tfm.mean_interval(*arguments)
