"""Exercises of chapter 00."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from tfm_helpers.course.exercise import Case, Exercise, Mistake, growing, numbers, variant
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


def _score_cases() -> Iterator[tuple[Tensor]]:
    for shape in [(3,), (2, 2), (2, 3), (2, 3, 4)]:
        yield (numbers(*shape),)
    yield (numbers(2, 3) + torch.tensor([[1000.0], [0.0]]),)
    yield (numbers(3) + torch.tensor([1000.0, 1000.0, 0.0]),)


def _normalise(x: Tensor) -> Tensor:
    return x / x.sum(-1, keepdim=True)


def _largest(scores: Tensor) -> Tensor:
    return scores.amax(-1, keepdim=True)


def _softmax_with(
    shift: Callable[[Tensor], Tensor | int], normalise: Callable[[Tensor], Tensor] = _normalise
) -> Callable[[Tensor], Tensor]:
    return lambda scores: normalise((scores - shift(scores)).exp())


# A wrong sum can come with or without a remedy for overflow, and is the first thing to mend.
SHIFTS: tuple[Callable[[Tensor], Tensor | int], ...] = (
    lambda scores: 0,
    _largest,
    torch.max,
    lambda scores: scores.amax(-1),
)
WRONG_SUMS: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    "one_sum_for_all": (
        "The whole tensor sums to 1. Each row should, on its own.",
        lambda x: x / x.sum(),
    ),
    "first_axis": (
        "Your results sum to 1 along the first axis, not along the last.",
        lambda x: x / x.sum(0, keepdim=True),
    ),
    "second_axis": (
        "Axis 1 is the last only in a matrix. Count the axes from the end.",
        lambda x: x / x.sum(1, keepdim=True),
    ),
    "no_keepdim": (
        "The sums have lost an axis, so they line up with the columns. Look up keepdim.",
        lambda x: x / x.sum(-1),
    ),
}


def _scorer_cases() -> Iterator[Case]:
    for batch, length, d_model, classes in [(1, 2, 3, 2), (2, 4, 5, 3), (4, 4, 4, 4)]:
        settings = {"d_model": d_model, "num_classes": classes, "dropout": 0.3}
        yield settings, numbers(batch, length, d_model)


def _scorer_with(
    pool: Callable[[Tensor], Tensor], last: Callable[[Tensor], Tensor] = lambda logits: logits
) -> type[nn.Module]:
    def forward(self: Any, x: Tensor) -> Tensor:
        return last(self.to_logits(self.dropout(pool(x))))

    return variant(solved.MyScorer, forward=forward)


def _sentence_cases() -> Iterator[tuple[Tensor, Tensor]]:
    for tokens, width, batch, length in [(3, 2, 1, 2), (5, 3, 2, 4), (6, 3, 3, 3)]:
        yield numbers(tokens, width), torch.randint(tokens, (batch, length))


def _error_cases() -> Iterator[tuple[Tensor, Tensor]]:
    for batch in (2, 3, 6):
        yield numbers(batch, 1), numbers(batch)


EXERCISES = [
    Exercise(
        "softmax",
        _score_cases,
        solved.my_softmax,
        (
            Mistake(
                "overflow",
                "It is right for small scores, but exp(1000) is infinite. "
                "What can be done to a row's scores without changing their softmax?",
                _softmax_with(lambda scores: 0),
            ),
            Mistake(
                "clamped",
                "Clamping keeps exp finite, but it makes all large scores equal. "
                "What can be done to a row's scores without changing their differences?",
                _softmax_with(lambda scores: scores - scores.clamp(max=80)),
            ),
            Mistake(
                "one_maximum_for_all",
                "One maximum for the whole tensor leaves a low row with nothing but zeros.",
                _softmax_with(torch.max),
            ),
            Mistake(
                "maximum_no_keepdim",
                "The maxima have lost an axis, so they line up with the columns. Look up keepdim.",
                _softmax_with(lambda scores: scores.amax(-1)),
            ),
            Mistake(
                "shifted_too_little",
                "Subtracting is the right idea, but a score far above the others still overflows. "
                "Which number leaves no score above 0?",
                _softmax_with(lambda scores: scores.mean(-1, keepdim=True)),
            ),
            Mistake(
                "divided_by_maximum",
                "Dividing the scores changes their differences, and so their softmax.",
                lambda scores: (scores / _largest(scores)).softmax(-1),
            ),
            *(
                Mistake(code, advice, _softmax_with(shift, normalise))
                for code, (advice, normalise) in WRONG_SUMS.items()
                for shift in SHIFTS
            ),
            Mistake(
                "first_axis",
                WRONG_SUMS["first_axis"][0],
                lambda scores: scores.softmax(0),
            ),
            Mistake(
                "no_exp",
                "The rows sum to 1, but some numbers are negative. What makes them all positive?",
                _normalise,
            ),
        ),
        realistic=lambda: (growing(8, 5000, spread=50),),
    ),
    Exercise(
        "first_module",
        _scorer_cases,
        solved.MyScorer,
        (
            Mistake(
                "mean_over_batch",
                "You average different sentences together. Which axis lists a sentence's tokens?",
                _scorer_with(lambda x: x.mean(0)),
            ),
            Mistake(
                "mean_over_width",
                "You average the numbers within each vector. Which axis lists the tokens?",
                _scorer_with(lambda x: x.mean(-1)),
            ),
            Mistake(
                "sum_not_mean",
                "Your vector grows with the length of the sentence, which an average does not.",
                _scorer_with(lambda x: x.sum(1)),
            ),
            Mistake(
                "not_averaged",
                "You have each token's vector. A sentence needs one vector for all its tokens.",
                _scorer_with(lambda x: x),
            ),
            Mistake(
                "returned_probabilities",
                "You return probabilities. Return the logits, since the loss applies the softmax.",
                _scorer_with(lambda x: x.mean(1), lambda logits: logits.softmax(-1)),
            ),
        ),
        realistic=lambda: ({"d_model": 64, "num_classes": 10}, torch.randn(8, 40, 64)),
    ),
    Exercise(
        "sentence_vectors",
        _sentence_cases,
        solved.my_sentence_vectors,
        (
            Mistake(
                "mean_over_batch",
                "You average different sentences together. Which axis lists a sentence's tokens?",
                lambda table, ids: table[ids].mean(0),
            ),
            Mistake(
                "mean_over_width",
                "You average the numbers within each vector. Which axis lists the tokens?",
                lambda table, ids: table[ids].mean(-1),
            ),
            Mistake(
                "sum_not_mean",
                "Your vector grows with the length of the sentence, which an average does not.",
                lambda table, ids: table[ids].sum(1),
            ),
            Mistake(
                "not_averaged",
                "You have each token's vector. A sentence needs one vector for all its tokens.",
                lambda table, ids: table[ids],
            ),
            Mistake(
                "mean_of_everything",
                "A mean without an axis averages every number into one. Name the axis.",
                lambda table, ids: table[ids].mean(),
            ),
        ),
        realistic=lambda: (torch.randn(5000, 64), torch.randint(5000, (8, 40))),
    ),
    Exercise(
        "broadcasting_bug",
        _error_cases,
        solved.my_squared_error,
        (
            Mistake(
                "sum_not_mean",
                "The shapes now match, but the errors are summed and no longer averaged.",
                lambda predictions, targets: (predictions[:, 0] - targets).square().sum(),
            ),
            Mistake(
                "squared_after_mean",
                "Errors of opposite sign cancel, because they are averaged before being squared.",
                lambda predictions, targets: (predictions - targets).mean().square(),
            ),
        ),
        planted=lambda predictions, targets: (predictions - targets).square().mean(),
        realistic=lambda: (100 * torch.randn(512, 1), 100 * torch.randn(512)),
        constants=("targets",),
    ),
]
