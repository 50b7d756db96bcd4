"""Exercises of chapter 10."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tfm_helpers import attention, subsequent_mask
from tfm_helpers.course.exercise import (
    LARGE_SCORES,
    SMALL_PROBABILITIES,
    Case,
    Exercise,
    Mistake,
    growing,
    numbers,
    real_tokens,
)
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


Shapes = Sequence[tuple[int, ...]]


def _shape_cases() -> Iterator[tuple[Shapes]]:
    yield ([(2, 3)],)
    yield ([(4, 3), (4,)],)
    yield ([(100, 16), (64, 16), (64,), (2, 5, 7)],)


def _realistic_shapes() -> Case:
    """A language model of 12 layers, whose bytes do not fit into a 32-bit integer."""
    layer = [(2304, 768), (2304,), (768, 768), (768,), (3072, 768), (3072,), (768, 3072), (768,)]
    return ([(50_257, 768), *layer * 12, (50_257, 768), (50_257,)],)


def _bytes_each(size: int) -> Callable[[Shapes], int]:
    return lambda shapes: size * sum(math.prod(shape) for shape in shapes)


def _token_cases() -> Iterator[tuple[Tensor, Tensor, int]]:
    for lengths, size in [([2, 1], 1), ([4, 4, 1, 2, 3], 2), ([1, 5, 2, 2, 5, 3, 1], 3)]:
        batch, length = len(lengths), max(lengths)
        keep = torch.arange(length) < torch.tensor(lengths)[:, None]
        yield numbers(batch, length, 3), torch.randint(1, 3, (batch, length)) * keep, size


def _realistic_tokens() -> Case:
    keep = real_tokens(24, 3, 10, 17, 1, 24, 8)
    return growing(*keep.shape, 2000, spread=40), torch.randint(1, 2000, keep.shape) * keep, 2


def _accumulated(
    share: Callable[[Tensor, Tensor, int], Any], ignore_index: int = 0
) -> Callable[[Tensor, Tensor, int], Tensor]:
    """The parts' losses, each weighted by share(its targets, all targets, the number of parts)."""

    def total(logits: Tensor, targets: Tensor, size: int) -> Tensor:
        parts = list(zip(logits.split(size), targets.split(size), strict=True))
        losses = [
            F.cross_entropy(scores.mT, part, ignore_index=ignore_index)
            * share(part, targets, len(parts))
            for scores, part in parts
        ]
        return torch.stack(losses).sum()

    return total


def _weight_cases() -> Iterator[tuple[Tensor]]:
    for rows, columns in [(2, 3), (4, 4), (5, 8)]:
        weight = torch.randn(rows, columns) * torch.arange(1, rows + 1)[:, None]
        # One row whose largest entry is positive, and one whose largest is negative.
        weight[0, 0], weight[1, 1] = weight[0].abs().max() + 0.1, -weight[1].abs().max() - 0.1
        yield (weight,)


def _realistic_weight() -> Case:
    """No entry lies halfway between two levels, where right answers could round differently."""
    levels = torch.randint(-126, 127, (128, 256)) + 0.8 * (torch.rand(128, 256) - 0.5)
    levels[0::2, 0], levels[1::2, 1] = 127, -127
    return (levels * torch.logspace(-3.5, -1, 128)[:, None],)


def _largest(weight: Tensor) -> Tensor:
    return weight.abs().amax(dim=1, keepdim=True)


def _rounded(weight: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    return (weight / scale).round().to(torch.int8), scale


def _cached_cases() -> Iterator[tuple[Tensor, ...]]:
    for new, length, d_k in [(1, 3, 2), (2, 3, 2), (4, 4, 3), (3, 7, 4)]:
        yield numbers(new, d_k), numbers(length, d_k), numbers(length, d_k)


def _attend_up_to(diagonal: Callable[[int, int], int]) -> Callable[..., Tensor]:
    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        mask = torch.ones(len(query), len(key), dtype=torch.bool)
        return _attend(query, key, value, mask.tril(diagonal(len(query), len(key))))

    return attend


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """A query that sees nothing gets NaN, so a mistake is named however an answer fills it."""
    return attention(query, key, value, mask)[0].where(mask.any(-1, keepdim=True), torch.nan)


def _unscaled(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    attend = _attend_up_to(lambda new, length: length - new)
    return attend(query * key.size(-1) ** 0.5, key, value)


def _with_square_mask(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return attention(query, key, value, subsequent_mask(len(key)))[0]


def _inverted(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    mask = torch.ones(len(query), len(key), dtype=torch.bool).triu(len(key) - len(query) + 1)
    return _attend(query, key, value, mask)


EXERCISES = [
    Exercise(
        "training_bytes",
        _shape_cases,
        solved.my_training_bytes,
        (
            Mistake(
                "counted_parameters",
                "That is the number of parameters. Each is stored several times, in several bytes.",
                _bytes_each(1),
            ),
            Mistake(
                "one_factor_missing",
                "You count either one copy of each parameter, or one byte for each number.",
                _bytes_each(4),
            ),
            Mistake(
                "two_copies",
                "You count two numbers for each parameter. What does AdamW keep between steps?",
                _bytes_each(8),
            ),
            Mistake(
                "three_copies",
                "One number for each parameter is missing: the gradient, or one of the averages.",
                _bytes_each(12),
            ),
            Mistake(
                "counted_bits",
                "The 32 in fp32 counts bits, and the question asks for bytes.",
                _bytes_each(128),
            ),
            Mistake(
                "megabytes",
                "That is right in megabytes, and the question asks for bytes.",
                lambda shapes: _bytes_each(16)(shapes) / 1e6,
            ),
            Mistake(
                "added_axes",
                "You add the sizes of a tensor's axes. How many numbers does a 2 by 3 matrix hold?",
                lambda shapes: 16 * sum(map(sum, shapes)),
            ),
        ),
        realistic=_realistic_shapes,
    ),
    Exercise(
        "accumulation_bug",
        _token_cases,
        solved.my_accumulated_loss,
        (
            Mistake(
                "equal_shares",
                "Every part now counts the same, however much it holds.",
                _accumulated(lambda part, targets, parts: 1 / parts),
            ),
            Mistake(
                "no_shares",
                "The parts' means are simply added, so the result grows with the number of parts.",
                _accumulated(lambda part, targets, parts: 1),
            ),
            Mistake(
                "padding_in_the_total",
                "The shares add up to less than 1. What does their denominator count?",
                _accumulated(lambda part, targets, parts: (part != 0).sum() / targets.numel()),
            ),
            Mistake(
                "rows_in_the_total",
                "The shares add up to more than 1. Count the same thing above and below the line.",
                _accumulated(lambda part, targets, parts: (part != 0).sum() / len(targets)),
            ),
            Mistake(
                "never_divided",
                "That is the sum of the tokens' losses. The whole batch's loss is their mean.",
                _accumulated(lambda part, targets, parts: (part != 0).sum()),
            ),
            Mistake(
                "rows_in_the_part",
                "The total now counts real tokens, but each part still counts its rows.",
                _accumulated(lambda part, targets, parts: len(part) / (targets != 0).sum()),
            ),
            Mistake(
                "padding_in_the_loss",
                "The parts now agree with a big batch, but one that is also scored on its padding.",
                _accumulated(lambda part, targets, parts: len(part) / len(targets), -100),
            ),
        ),
        planted=_accumulated(lambda part, targets, parts: len(part) / len(targets)),
        realistic=_realistic_tokens,
        hazard=SMALL_PROBABILITIES,
    ),
    Exercise(
        "quantise_rows",
        _weight_cases,
        solved.my_quantise,
        (
            Mistake(
                "one_scale",
                "One scale serves the whole matrix, so a row of small weights gets few levels.",
                lambda weight: _rounded(weight, weight.abs().max() / 127),
            ),
            Mistake(
                "scale_per_column",
                "Your scales belong to the columns. Which axis runs along a row?",
                lambda weight: _rounded(weight, _largest(weight.T).T / 127),
            ),
            Mistake(
                "no_absolute_value",
                "A row whose largest entry in size is negative no longer fits into int8.",
                lambda weight: _rounded(weight, weight.amax(dim=1, keepdim=True) / 127),
            ),
            Mistake(
                "scaled_to_128",
                "int8 ends at 127. One more than that does not fit, and turns negative.",
                lambda weight: _rounded(weight, _largest(weight) / 128),
            ),
            Mistake(
                "truncated",
                "A cast cuts off the fraction, so 2.9 becomes 2. That doubles the error.",
                lambda weight: (
                    (weight / solved.my_quantise(weight)[1]).to(torch.int8),
                    solved.my_quantise(weight)[1],
                ),
            ),
            Mistake(
                "still_floats",
                "The numbers are whole, but are still stored as floats, in four bytes each.",
                lambda weight: (
                    solved.my_quantise(weight)[0].float(),
                    solved.my_quantise(weight)[1],
                ),
            ),
            Mistake(
                "inverted_scale",
                "The integers are right, but one has to divide by your scale, not multiply.",
                lambda weight: (solved.my_quantise(weight)[0], 1 / solved.my_quantise(weight)[1]),
            ),
            Mistake(
                "largest_as_scale",
                "The integers are right, but integers * scale is 127 times the weight.",
                lambda weight: (solved.my_quantise(weight)[0], _largest(weight)),
            ),
            Mistake(
                "flat_scale",
                "The values are right, but the scale needs a second axis to line up with the rows.",
                lambda weight: (solved.my_quantise(weight)[0], solved.my_quantise(weight)[1][:, 0]),
            ),
        ),
        outputs=("integers", "scale"),
        realistic=_realistic_weight,
        constants=("weight",),
    ),
    Exercise(
        "cached_attention",
        _cached_cases,
        solved.my_cached_attention,
        (
            Mistake(
                "no_mask",
                "That is right for one new token. With several, the first sees those after it.",
                _attend_up_to(lambda new, length: length),
            ),
            Mistake(
                "mask_from_the_corner",
                "Your first query sees only the first key, as with is_causal=True. At which "
                "position of the text does that query stand?",
                _attend_up_to(lambda new, length: 0),
            ),
            Mistake(
                "blind_to_itself",
                "Each query stops one key short: a token may also attend to itself.",
                _attend_up_to(lambda new, length: length - new - 1),
            ),
            Mistake(
                "one_ahead",
                "Each query sees one key too many, which is the token that it has to predict.",
                _attend_up_to(lambda new, length: length - new + 1),
            ),
            Mistake(
                "inverted_mask",
                "Each query sees only what comes after it. True means may attend.",
                _inverted,
            ),
            Mistake(
                "square_mask",
                "Your mask has a row for every token of the text, but only the new ones ask.",
                _with_square_mask,
            ),
            Mistake("unscaled", "The mask is right, but the scores are not scaled.", _unscaled),
            Mistake(
                "past_ignored",
                "The new tokens see each other, but none of the cached ones.",
                lambda query, key, value: _attend_up_to(lambda new, length: 0)(
                    query, key[-len(query) :], value[-len(query) :]
                ),
            ),
        ),
        realistic=lambda: (growing(4, 64, spread=80), torch.randn(300, 64), torch.randn(300, 64)),
        hazard=LARGE_SCORES,
    ),
]
