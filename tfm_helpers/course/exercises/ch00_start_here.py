"""Exercises of chapter 00."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..exercise import Exercise, Mistake, numbers


def _score_cases() -> Iterator[tuple[Tensor]]:
    for shape in [(3,), (2, 2), (2, 3), (2, 3, 4)]:
        yield (numbers(*shape),)
    yield (numbers(2, 3) + torch.tensor([[1000.0], [0.0]]),)


def _normalise(x: Tensor) -> Tensor:
    return x / x.sum(-1, keepdim=True)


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
        lambda scores: scores.softmax(-1),
        (
            Mistake(
                "overflow",
                "It is right for small scores, but exp(1000) is infinite. "
                "What can be done to a row's scores without changing their softmax?",
                lambda scores: _normalise(scores.exp()),
            ),
            Mistake(
                "one_maximum_for_all",
                "One maximum for the whole tensor leaves a low row with nothing but zeros.",
                lambda scores: _normalise((scores - scores.max()).exp()),
            ),
            Mistake(
                "one_sum_for_all",
                "The whole tensor sums to 1. Each row should, on its own.",
                lambda scores: scores.exp() / scores.exp().sum(),
            ),
            Mistake(
                "first_axis",
                "Your results sum to 1 along the first axis, not along the last.",
                lambda scores: scores.softmax(0),
            ),
            Mistake(
                "no_keepdim",
                "The sums have lost an axis, so they line up with the columns. Look up keepdim.",
                lambda scores: scores.exp() / scores.exp().sum(-1),
            ),
            Mistake(
                "no_exp",
                "The rows sum to 1, but some numbers are negative. What makes them all positive?",
                _normalise,
            ),
        ),
    ),
    Exercise(
        "sentence_vectors",
        _sentence_cases,
        lambda table, ids: table[ids].mean(1),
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
        ),
    ),
    Exercise(
        "broadcasting_bug",
        _error_cases,
        lambda predictions, targets: (predictions[:, 0] - targets).square().mean(),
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
    ),
]
