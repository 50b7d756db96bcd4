"""Right answers that cannot finish at real size get a verdict, whatever the machine's speed."""

import itertools
import math
import sys
from contextlib import suppress
from functools import partial

import pytest
import torch

from tfm_helpers import check
from tfm_helpers.course import checking
from tfm_helpers.course.effort import Effort


def sign_test(count_as_good):
    def answer(a, b):
        wins, tosses = int((a & ~b).sum()), int((a != b).sum())
        return count_as_good(wins, tosses) / 2**tosses

    return answer


def tosses_in_a_loop(wins, n):
    return sum(sum(coins) >= wins for coins in itertools.product((0, 1), repeat=n))


def tosses_in_a_list(wins, n):
    return sum(len(list(itertools.combinations(range(n), k))) for k in range(wins, n + 1))


def tosses_in_a_tensor(wins, n):
    heads = torch.zeros(1)
    for _ in range(n):
        heads = torch.cat([heads, heads + 1])
    return int((heads >= wins).sum())


def tosses_by_recursion(wins, n):
    return sum(tosses_by_recursion(wins - coin, n - 1) for coin in (0, 1)) if n else wins <= 0


def pascals_triangle(wins, n):
    row = [1]
    for _ in range(n):
        row = [a + b for a, b in zip([0, *row], [*row, 0], strict=True)]
    return sum(row[wins:])


def partition(of_one_text):
    return lambda emissions, transitions, keep: torch.stack(
        [of_one_text(e[k], transitions) for e, k in zip(emissions, keep, strict=True)]
    )


def paths_in_a_list(e, t):
    paths = list(itertools.product(range(len(t)), repeat=len(e)))
    scores = [e[range(len(e)), p].sum() + t[p[:-1], p[1:]].sum() for p in map(list, paths)]
    return torch.stack(scores).logsumexp(0)


def paths_in_a_tensor(e, t):
    scores = e[:1]
    for row in e[1:]:
        scores = (scores[:, :, None] + t + row).flatten(0, 1)
    return scores.logsumexp((0, 1))


def forward_number_by_number(e, t):
    alpha, tags = list(e[0]), range(len(t))
    for row in e[1:]:
        into = [torch.stack([alpha[i] + t[i, j] for i in tags]) for j in tags]
        alpha = [into[j].logsumexp(0) + row[j] for j in tags]
    return torch.stack(alpha).logsumexp(0)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("sign_test", sign_test(tosses_in_a_loop)),
        ("sign_test", sign_test(tosses_in_a_list)),
        ("sign_test", sign_test(tosses_in_a_tensor)),
        ("sign_test", sign_test(tosses_by_recursion)),
        ("log_partition_bug", partition(paths_in_a_list)),
        ("log_partition_bug", partition(paths_in_a_tensor)),
    ],
)
def test_listing_every_possibility_is_right_only_on_small_inputs(name, answer):
    feedback = check(name, answer)
    assert feedback.status == "wrong"
    assert "right on small inputs" in feedback.message and "every possibility" in feedback.message


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("sign_test", sign_test(pascals_triangle)),
        ("log_partition_bug", partition(forward_number_by_number)),
    ],
)
def test_a_plain_loop_is_not_taken_for_a_listing(name, answer):
    feedback = check(name, answer)
    assert feedback.passed, feedback.message


def spin(x):
    while True:
        with suppress(Exception):
            math.sqrt(2)


def spin_in_torch(x):
    while True:
        x = x + 1


@pytest.mark.parametrize("endless", [spin, spin_in_torch])
def test_any_endless_answer_is_stopped_and_a_debugger_is_put_back(endless, monkeypatch):
    def debugger(*_):
        return None

    monkeypatch.setattr(checking, "Effort", partial(Effort, 10_000))
    before = sys.gettrace()
    sys.settrace(debugger)
    try:
        feedback = check("softmax", lambda s: endless(s) if s.numel() > 99 else s.softmax(-1))
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)
    assert feedback.status == "wrong" and "it was stopped" in feedback.message


def test_wherever_a_call_is_stopped_nothing_stays_switched_on():
    def endless(x):
        while True:
            with torch.no_grad():
                torch.nn.functional.softmax(x, -1)

    for limit in range(300):
        effort = Effort(limit)
        assert effort.run(endless, (torch.ones(2),)).error and effort.stopped
        steps = effort.steps
        assert (torch.ones(1, requires_grad=True) * 2).requires_grad and effort.steps == steps


def test_an_answer_that_takes_long_still_has_its_gradients_compared():
    def answer(s):
        if s.numel() < 99:
            return s.softmax(-1)
        sum(range(20_000_000))  # slow, but a single step
        return s.softmax(-1).detach()

    assert "no gradient" in check("softmax", answer).message
