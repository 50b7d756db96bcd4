"""Exercises of chapter 03."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from tfm_helpers import join_heads, split_heads
from tfm_helpers.course.exercise import LARGE_SCORES, Exercise, Mistake, growing, numbers
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


# batch, length, nhead, d_k. The last has them all equal, where a wrong axis keeps the shape.
SIZES = [(1, 3, 2, 2), (2, 5, 3, 4), (3, 2, 1, 4), (2, 4, 6, 1), (3, 3, 3, 3)]


def _split_cases() -> Iterator[tuple[Tensor, int]]:
    yield torch.arange(12.0).view(1, 3, 4), 2
    for batch, length, nhead, d_k in SIZES[1:]:
        yield numbers(batch, length, nhead * d_k), nhead


def _weight_cases() -> Iterator[tuple[Tensor]]:
    for shape in [(1, 2, 1, 3), (2, 3, 4, 5), (3, 3, 3, 3)]:
        yield (numbers(*shape).softmax(-1),)


def _heads_cases() -> Iterator[tuple[Tensor, Tensor, Tensor, int]]:
    for batch, length, nhead, d_k in SIZES:
        query, key, value = numbers(3, batch, length, nhead * d_k)
        yield query, key, value, nhead


def _heads(query: Tensor, key: Tensor, value: Tensor, nhead: int, width: int) -> Tensor:
    q, k, v = (split_heads(x, nhead) for x in (query, key, value))
    return (q @ k.mT / math.sqrt(width)).softmax(-1) @ v


EXERCISES = [
    Exercise(
        "split_heads",
        _split_cases,
        solved.my_split_heads,
        (
            Mistake(
                "view_without_transpose",
                "The shape is right, but each head holds pieces of the wrong tokens. "
                "A view keeps the numbers in their order: it cannot move an axis.",
                lambda x, nhead: x.reshape(len(x), nhead, x.size(1), -1),
            ),
            Mistake(
                "heads_after_length",
                "The vectors are cut correctly, but the heads' axis still comes after the length.",
                lambda x, nhead: x.unflatten(-1, (nhead, -1)),
            ),
            Mistake(
                "interleaved_heads",
                "Your heads take turns at the columns. Each should get one unbroken slice: "
                "look at the order of nhead and d_k when you cut the last axis.",
                lambda x, nhead: x.unflatten(-1, (-1, nhead)).permute(0, 3, 1, 2),
            ),
            Mistake(
                "nhead_and_d_k_swapped",
                "You have d_k heads of width nhead. Look at the order of those two sizes.",
                lambda x, nhead: x.unflatten(-1, (-1, nhead)).transpose(1, 2),
            ),
            Mistake(
                "heads_before_batch",
                "The heads' axis has ended up first. The batch stays in front.",
                lambda x, nhead: split_heads(x, nhead).transpose(0, 1),
            ),
            Mistake(
                "heads_in_batch",
                "The batch and the heads share one axis. The result should have four.",
                lambda x, nhead: split_heads(x, nhead).flatten(0, 1),
            ),
            Mistake(
                "wrong_transpose",
                "The vectors are cut correctly, but then the wrong two axes change places.",
                lambda x, nhead: x.unflatten(-1, (nhead, -1)).mT,
            ),
        ),
        realistic=lambda: (torch.randn(2, 50, 512), 8),
    ),
    Exercise(
        "head_focus",
        _weight_cases,
        solved.my_head_focus,
        (
            Mistake(
                "largest_over_queries",
                "You take the largest weight of each column. A query's weights are a row.",
                lambda weights: weights.amax(-2).mean((0, 2)),
            ),
            Mistake(
                "kept_batch",
                "You have one number for each sentence and head. Average over the batch too.",
                lambda weights: weights.amax(-1).mean(-1),
            ),
            Mistake(
                "averaged_heads",
                "The heads are averaged away. Theirs is the one axis that should remain.",
                lambda weights: weights.amax(-1).mean((1, 2)),
            ),
            Mistake(
                "axes_renumbered",
                "The wrong axis is left. After a mean removes one axis, the later ones move up.",
                lambda weights: weights.amax(-1).mean(0).mean(0),
            ),
            Mistake(
                "mean_of_everything",
                "A mean without an axis gives one number for all heads. Keep the heads' axis.",
                lambda weights: weights.amax(-1).mean(),
            ),
            Mistake(
                "mean_before_largest",
                "You average the queries first, which blurs a head whose queries each pick "
                "another token. Look at the order of the two steps.",
                lambda weights: weights.mean((0, 2)).amax(-1),
            ),
            Mistake(
                "place_of_largest",
                "You average where the largest weight stands, not how large it is.",
                lambda weights: weights.argmax(-1).float().mean((0, 2)),
            ),
            Mistake(
                "mean_weight",
                "The mean weight is 1 / keys in every head, because each row sums to 1.",
                lambda weights: weights.mean((0, 2, 3)),
            ),
        ),
        realistic=lambda: (growing(2, 12, 48, 48, spread=10).softmax(-1),),
        constants=("weights",),
    ),
    Exercise(
        "multi_head_bug",
        _heads_cases,
        solved.my_heads,
        (
            Mistake(
                "scaled_by_d_model",
                "The heads are now joined correctly. The other bug is in the scale: "
                "how many products are summed in one head's score?",
                lambda query, key, value, nhead: join_heads(
                    _heads(query, key, value, nhead, query.size(-1))
                ),
            ),
            Mistake(
                "joined_without_transpose",
                "The scale is now right. The other bug is on the way back: "
                "does the last line undo both steps of the split?",
                lambda query, key, value, nhead: _heads(
                    query, key, value, nhead, query.size(-1) // nhead
                ).reshape(query.shape),
            ),
        ),
        planted=lambda query, key, value, nhead: _heads(
            query, key, value, nhead, query.size(-1)
        ).reshape(query.shape),
        realistic=lambda: (growing(1, 24, 128, spread=80), *torch.randn(2, 1, 24, 128), 8),
        hazard=LARGE_SCORES,
    ),
]
