"""`check` itself, on exercises made here. The chapters' own are tested with their notebooks."""

import math
import random
import sys

import numpy as np
import pytest
import torch

from tfm_helpers import Feedback, check
from tfm_helpers.course import checking
from tfm_helpers.course.comparing import difference, side_by_side
from tfm_helpers.course.exercise import Exercise, Mistake, Question, numbers
from tfm_helpers.course.finding_exercises import find_exercise


def cases():
    for rows, columns in [(1, 2), (3, 3), (2, 4)]:
        yield numbers(rows, columns), random.randint(2, 9)


def solution(x, factor):
    return x.sum(dim=1) * factor


def slope(x, factor):
    x = x.detach().requires_grad_()
    return torch.autograd.grad((x * factor).sum(), x)[0]


WRONG_AXIS = Mistake("wrong_axis", "Look at the axis.", lambda x, factor: x.sum(dim=0) * factor)
EXERCISES = [
    Exercise("row_sums", cases, solution, (WRONG_AXIS,)),
    Exercise("bug", cases, solution, planted=lambda x, factor: x.mean(dim=1) * factor),
    Exercise("pair", cases, lambda x, factor: (x.sum(), x * factor), outputs=("total", "scaled")),
    Exercise("slope", cases, slope),
    Exercise("noisy", cases, lambda x, factor: x + torch.rand(1) + random.random()),
    Question("choice", "rows", "Each query has a row.", {"columns": "Those are the keys."}),
]


@pytest.fixture(autouse=True)
def exercises(monkeypatch):
    by_name = {exercise.name: exercise for exercise in EXERCISES}
    monkeypatch.setattr(checking, "all_exercises", lambda: by_name)
    monkeypatch.setattr(checking, "find_exercise", by_name.get)


def raising(error):
    def answer(x, factor):
        raise error

    return answer


class Unprintable:
    def __repr__(self):
        raise RuntimeError("no repr")


@pytest.mark.parametrize(
    "answer",
    [
        solution,
        lambda a, b: torch.stack([sum(row) * b for row in a]),
        lambda x, factor: x.double() @ torch.full((x.size(1),), float(factor)).double(),
        lambda x, factor: x.clone().mul_(factor).sum(dim=1),
    ],
)
def test_any_correct_answer_passes(answer):
    feedback = check("row_sums", answer)
    assert feedback and feedback.passed and feedback.mistake is None
    assert repr(feedback) == feedback.message == "row_sums: passed, on all 3 inputs."


def test_an_answer_that_draws_random_numbers_gets_the_same_ones_as_the_solution():
    assert check("noisy", lambda x, factor: random.random() + torch.rand(1) + x)


@pytest.mark.parametrize(
    "stub", [None, ..., raising(NotImplementedError()), lambda x, factor: None, lambda x, f: ...]
)
def test_a_stub_is_not_attempted(stub):
    feedback = check("row_sums", stub)
    assert (feedback.status, feedback.passed, feedback.mistake) == ("not_attempted", False, None)
    assert "not attempted" in feedback.message


def test_a_planted_bug_is_not_attempted_until_it_behaves_differently():
    assert check("bug", lambda x, f: f * x.sum(dim=1) / x.size(1)).status == "not_attempted"
    assert check("bug", lambda x, f: x.sum(dim=1)).status == "wrong"
    assert check("bug", solution)


def test_a_known_mistake_is_named_however_it_is_written():
    feedback = check("row_sums", lambda x, factor: sum(x * factor))
    assert (feedback.status, feedback.mistake) == ("wrong", "wrong_axis")
    assert "Look at the axis." in feedback.message and "dim=1" not in feedback.message


def test_an_answer_is_not_accused_of_a_mistake_that_it_only_sometimes_resembles():
    assert check("row_sums", lambda x, factor: x[0] * factor).mistake is None


def test_another_wrong_answer_gets_the_first_failing_input_side_by_side():
    inputs = []

    def first_row_only(x, factor):
        inputs.append((x, factor))
        return solution(x, factor)[:1].expand(len(x))

    verdict, shown, table = check("row_sums", first_row_only).message.split("\n\n")
    assert "right shape but other values" in verdict
    assert "x = tensor of shape (3, 3)" in shown and f"factor = {inputs[1][1]}" in shown
    _, heading, _, values = [line.split("|") for line in table.splitlines()]
    assert [side.strip() for side in heading] == ["expected", "actual"]
    expected, actual = ([float(n) for n in side.strip(" []").split()] for side in values)
    assert expected == pytest.approx(solution(*inputs[1]).tolist(), abs=1e-3)
    assert actual == [expected[0]] * 3


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [
        ("row_sums", lambda x, f: solution(x, f)[:, None], "shape (1,), not (1, 1)"),
        ("row_sums", lambda x, f: solution(x, f).tolist(), "should be a tensor, not a list"),
        ("row_sums", lambda x, f: solution(x, f).long(), "floating-point numbers, not integers"),
        ("row_sums", lambda x, f: solution(x, f) * math.nan, "holds NaN"),
        ("row_sums", lambda x, f: solution(x, f) + 0.01, "other values"),
        ("row_sums", lambda x, f: x.max(dim=1), "max returns a pair, (values, indices)"),
        ("row_sums", lambda x, f: x - x.max(dim=1), "max returns a pair"),
        ("row_sums", lambda x, f: x.min(1).sum(), "min returns a pair"),
        ("row_sums", lambda x, f: torch.exp(x.max(1)), "max returns a pair"),
        ("pair", lambda x, f: (x.max(0), x), "max returns a pair"),
        ("row_sums", lambda x, f: x.tolist()[9], "A list has no item at that index"),
        ("row_sums", lambda x, f: [].pop(), "A list has no item at that index"),
        ("row_sums", lambda x: x, "must accept the arguments (x, factor)"),
        ("row_sums", torch.no_grad()(lambda x: x), "must accept the arguments (x, factor)"),
        ("row_sums", torch.ones(2), "Pass the function itself"),
        ("pair", lambda x, f: x.sum(), "Return 2 things: total, scaled"),
        ("pair", lambda x, f: (x.sum(), x), 'your "scaled" has the right shape'),
        ("row_sum", solution, "nearest names: ['row_sums'"),
        (solution, "row_sums", "The name comes first"),
    ],
)
def test_the_message_says_what_is_wrong(name, answer, words):
    feedback = check(name, answer)
    assert not feedback and words in feedback.message


def too_few_axes(x, factor):
    return x.softmax(dim=5)


class AsModule(torch.nn.Module):
    def forward(self, x, factor):
        return too_few_axes(x, factor)


@pytest.mark.parametrize("answer", [too_few_axes, torch.no_grad()(too_few_axes), AsModule()])
def test_an_exception_is_explained_with_the_learners_own_line(answer):
    feedback = check("row_sums", answer)
    assert feedback.status == "error"
    for words in ("raised IndexError", "Print the shapes", "return x.softmax(dim=5)", "(1, 2)"):
        assert words in feedback.message


@pytest.mark.parametrize("name", ["row_sums", "pair", "choice", None, ["row_sums"]])
def test_it_never_raises(name):
    def endless(x, factor):
        return endless(x, factor)

    results = [
        Unprintable(),
        torch.ones(1, device="meta"),
        np.ones(1),
        {},
        "text",
        (1, 2),
        iter([]),
    ]
    answers = [endless, raising(ValueError(Unprintable())), lambda *_: sys.exit(), print, 3]
    answers += [raising(GeneratorExit()), raising(BaseException())]
    for answer in [*answers, *results, *(lambda *_, r=result: r for result in results)]:
        feedback = check(name, answer)
        assert not feedback.passed and feedback._repr_html_()


def states():
    torch_state, numpy_state = torch.get_rng_state().tolist(), np.random.get_state()
    return torch_state, random.getstate(), numpy_state[1].tolist(), numpy_state[2:]


@pytest.mark.parametrize("error", [None, ValueError, KeyboardInterrupt])
def test_the_random_state_and_the_gradient_mode_are_kept(error):
    def meddle(x, factor):
        result = solution(x, factor)
        torch.manual_seed(5), random.seed(5), np.random.seed(5), torch.set_grad_enabled(False)
        if error:
            raise error
        return result

    before = states()
    if error is KeyboardInterrupt:  # the one thing that gets through: the learner's stop button
        with pytest.raises(KeyboardInterrupt):
            check("row_sums", meddle)
    else:
        assert check("row_sums", meddle).passed == (error is None)
    assert states() == before and torch.is_grad_enabled()


def test_loading_the_chapters_exercises_keeps_the_random_state(monkeypatch):
    monkeypatch.setattr(checking, "find_exercise", find_exercise)
    before = states()
    assert check("unmasked_attention", None).status == "not_attempted"
    assert states() == before


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_verdict_does_not_depend_on_the_random_state_or_the_gradient_mode(mode):
    first = check("slope", lambda x, factor: x)
    torch.manual_seed(7), random.seed(7)
    with mode():
        assert check("row_sums", solution)
        assert "no gradient" in check("row_sums", lambda x, f: solution(x, f).detach()).message
        assert check("slope", lambda x, factor: x) == first
        assert check("slope", lambda x, factor: torch.full_like(x, factor))
        assert not torch.is_grad_enabled()


def test_the_learners_own_tensors_get_no_gradient_and_keep_their_graph():
    weight = torch.ones((), requires_grad=True)
    one = weight * weight
    assert check("row_sums", lambda x, factor: solution(x * one, factor))
    assert weight.grad is None
    one.backward()
    assert weight.grad == 2


def test_a_print_in_the_answer_shows_once_for_each_small_input(capsys):
    assert check("row_sums", lambda x, factor: print("here") or solution(x, factor))
    assert capsys.readouterr().out == "here\n" * 3


@pytest.mark.parametrize(
    ("answer", "status", "mistake", "words"),
    [
        (" Rows ", "passed", None, "Each query has a row."),
        ("columns", "wrong", "columns", "Those are the keys."),
        ("", "not_attempted", None, "not attempted"),
        ("heads", "error", None, "['columns', 'rows']"),
    ],
)
def test_a_choice(answer, status, mistake, words):
    feedback = check("choice", answer)
    assert (feedback.status, feedback.mistake) == (status, mistake) and words in feedback.message


@pytest.mark.parametrize("text", ["$x$", r"\(x\)", "x"])
def test_the_learners_text_is_not_typeset_as_a_formula(text):
    page = check("row_sums", raising(ValueError(text)))._repr_html_()
    assert text in page
    assert page.startswith('<div class="tex2jax_ignore mathjax_ignore"') == (text != "x")


def test_the_learners_text_stays_text_in_html():
    text = "<b>bold</b>"
    for feedback in (
        check("row_sums", raising(ValueError(text))),
        check("row_sums", lambda x, factor: text),
        check(text, solution),
        Feedback("wrong", f"{text}\n\n{text}"),
    ):
        assert "<b>" not in feedback._repr_html_() and "&lt;b&gt;bold" in feedback._repr_html_()


@pytest.mark.parametrize(
    ("expected", "same", "other"),
    [
        (10**7, torch.tensor(10**7), 10**7 + 1),
        (1e-6, np.float32(1e-6), 2e-6),
        (True, np.True_, False),
        (math.nan, torch.tensor([math.nan]), 0.0),
        ([1, ["a"]], (1, ("a",)), [1, ["b"]]),
        ({"a": 0.3}, {"a": 0.1 + 0.2}, {"a": 0.3, "b": 0}),
        ({"a": torch.ones(2)}, {"a": torch.ones(2)}, {"a": torch.zeros(2)}),
        (torch.tensor([10**5]), torch.tensor([10**5]).int(), torch.tensor([10**5 + 1])),
        (torch.tensor([True]), torch.tensor([True]), torch.tensor([1.0])),
        (torch.tensor([-math.inf]), torch.tensor([-math.inf]).half(), torch.tensor([-1e9])),
    ],
)
def test_what_counts_as_the_same_result(expected, same, other):
    assert difference(expected, same, 1e-4) is None
    assert difference(expected, other, 1e-4)


def test_columns_line_up_with_chinese_and_long_results_are_cut():
    assert side_by_side("我爱你们", "a").splitlines() == [
        "expected    |  actual",
        "'我爱你们'  |  'a'",
    ]
    assert len(side_by_side(list(range(5000)), torch.ones(500, 500)).splitlines()) < 20


@pytest.mark.gpu
def test_an_answer_on_cuda_passes_and_the_cuda_random_state_is_kept():
    def answer(x, factor):
        return solution(x.cuda(), factor) + 0 * torch.rand(1, device="cuda")

    before = torch.cuda.get_rng_state()
    assert check("row_sums", answer)
    assert torch.equal(torch.cuda.get_rng_state(), before)
