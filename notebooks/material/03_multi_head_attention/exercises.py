"""Exercises of chapter 03."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from tfm_helpers import attention, join_heads, split_heads
from tfm_helpers.course.exercise import (
    LARGE_SCORES,
    Case,
    Exercise,
    Mistake,
    growing,
    numbers,
    real_tokens,
    variant,
)
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


# batch, length, nhead, d_k. The last has them all equal, where a wrong axis keeps the shape.
SIZES = [(1, 3, 2, 2), (2, 5, 3, 4), (3, 2, 1, 4), (2, 4, 6, 1), (3, 3, 3, 3)]


def _split_cases() -> Iterator[tuple[Tensor, int]]:
    yield torch.arange(12.0).view(1, 3, 4), 2
    for batch, length, nhead, d_k in SIZES[1:]:
        yield numbers(batch, length, nhead * d_k), nhead


def _join_cases() -> Iterator[tuple[Tensor]]:
    for x, nhead in _split_cases():
        yield (split_heads(x, nhead).contiguous(),)


def _module_cases() -> Iterator[Case]:
    for batch, queries, keys, nhead, d_k in [(1, 2, 2, 2, 2), (2, 3, 5, 3, 2), (3, 3, 3, 3, 3)]:
        d_model = nhead * d_k
        settings = {"d_model": d_model, "nhead": nhead}
        inputs = numbers(batch, queries, d_model), *numbers(2, batch, keys, d_model)
        yield settings, *inputs
    yield settings, *inputs, real_tokens(3, 1, 2)[:, None]


def _module_with(
    layers: str = "qkvo",
    inputs: str = "qkv",
    split: Callable[[Tensor, int], Tensor] = split_heads,
    attend: Callable[..., Any] = solved.my_attention,
    join: Callable[[Tensor], Tensor] = solved.my_join_heads,
    with_weights: bool = False,
) -> type[nn.Module]:
    """The module with some steps changed. In `layers`, "-" stands for a layer that is left out."""

    def forward(
        self: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
    ) -> Tensor | tuple[Tensor, Tensor]:
        given = {"q": query, "k": key, "v": value}
        *first, last = (nn.Identity() if c == "-" else getattr(self, f"w_{c}") for c in layers)
        q, k, v = (split(w(given[c]), self.nhead) for w, c in zip(first, inputs, strict=True))
        heads, weights = attend(q, k, v, mask)
        return (last(join(heads)), weights) if with_weights else last(join(heads))

    return variant(solved.MyMultiHeadAttention, forward=forward)


def _split_by_view(x: Tensor, nhead: int) -> Tensor:
    return x.reshape(len(x), nhead, x.size(1), -1)


def _join_by_view(x: Tensor) -> Tensor:
    return x.reshape(len(x), x.size(2), -1)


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
                _split_by_view,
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
        "join_heads",
        _join_cases,
        solved.my_join_heads,
        (
            Mistake(
                "reshape_without_transpose",
                "The shape is right, but each row holds pieces of the wrong tokens. A reshape "
                "keeps the numbers in their order, so first bring each token's heads together.",
                _join_by_view,
            ),
            Mistake(
                "view_after_transpose",
                "After a transpose the numbers no longer lie in order in memory, so view refuses."
                " Which method copies them when it must?",
                lambda x: x.transpose(1, 2).view(len(x), x.size(2), -1),
            ),
            Mistake(
                "not_merged",
                "The axes are in the right order, but the last two are not yet merged into one.",
                lambda x: x.transpose(1, 2),
            ),
            Mistake(
                "interleaved_heads",
                "Your heads take turns at the columns. Each should fill one unbroken slice: look "
                "at the order of nhead and d_k before you merge them.",
                lambda x: x.permute(0, 2, 3, 1).flatten(2),
            ),
            Mistake(
                "wrong_transpose",
                "The wrong two axes change places. Which two did the split swap?",
                lambda x: _join_by_view(x.mT.reshape(x.shape)),
            ),
            Mistake(
                "heads_added",
                "You add the heads up. They should lie side by side, so that they stay apart.",
                lambda x: x.sum(1),
            ),
        ),
        realistic=lambda: (torch.randn(2, 8, 50, 64),),
    ),
    Exercise(
        "multi_head_attention",
        _module_cases,
        solved.MyMultiHeadAttention,
        (
            Mistake(
                "mask_not_passed",
                "It is right without a mask, but a mask changes nothing. Hand it on to "
                "my_attention.",
                _module_with(attend=lambda q, k, v, mask: attention(q, k, v)),
            ),
            Mistake(
                "returned_weights_too",
                "The output is right, but you return the weights with it. Return the output alone.",
                _module_with(with_weights=True),
            ),
            Mistake(
                "no_output_layer",
                "The heads are joined, but never mixed. One of your four layers is not used.",
                _module_with(layers="qkv-"),
            ),
            Mistake(
                "not_projected",
                "The inputs are split as they come. Each must go through its own layer first.",
                _module_with(layers="---o"),
            ),
            Mistake(
                "one_projection",
                "Queries, keys and values all go through w_q. Each has a layer of its own.",
                _module_with(layers="qqqo"),
            ),
            Mistake(
                "values_through_w_k",
                "The values go through w_k, and w_v is never used.",
                _module_with(layers="qkko"),
            ),
            Mistake(
                "all_from_query",
                "Keys and values are made from query. That suits self-attention only: each of the"
                " three has an input of its own.",
                _module_with(inputs="qqq"),
            ),
            Mistake(
                "values_from_key",
                "The values are made from key, and the argument value is never used.",
                _module_with(inputs="qkk"),
            ),
            Mistake(
                "keys_and_values_swapped",
                "The keys and the values have changed places. Look at the order of the arguments "
                "of my_attention.",
                _module_with(layers="qvko", inputs="qvk"),
            ),
            Mistake(
                "queries_and_keys_swapped",
                "The queries and the keys have changed places. Look at the order of the "
                "arguments of my_attention.",
                _module_with(layers="kqvo", inputs="kqv"),
            ),
            Mistake(
                "joined_the_weights",
                "You join the attention weights. The heads' outputs are the first result of "
                "my_attention.",
                _module_with(attend=lambda q, k, v, mask: attention(q, k, v, mask)[::-1]),
            ),
            Mistake(
                "joined_both_results",
                "my_attention returns a pair, and you try to join the pair. Take the first.",
                _module_with(attend=lambda q, k, v, mask: (attention(q, k, v, mask), None)),
            ),
            Mistake(
                "one_wide_head",
                "This is one head as wide as d_model. Split into heads before you attend.",
                _module_with(split=lambda x, nhead: split_heads(x, 1)),
            ),
            Mistake(
                "split_without_transpose",
                "Your heads hold pieces of the wrong tokens, as after a view with no transpose. "
                "Call my_split_heads.",
                _module_with(split=_split_by_view),
            ),
            Mistake(
                "joined_without_transpose",
                "The heads are right, but are joined with no transpose, which mixes up the "
                "tokens. Call my_join_heads.",
                _module_with(join=_join_by_view),
            ),
            Mistake(
                "scaled_twice",
                "The scores are scaled twice. my_attention already divides them by √d_k.",
                _module_with(
                    attend=lambda q, k, v, mask: attention(q / q.size(-1) ** 0.5, k, v, mask)
                ),
            ),
        ),
        realistic=lambda: (
            {"d_model": 128, "nhead": 8},
            torch.randn(2, 12, 128),
            *torch.randn(2, 2, 24, 128),
        ),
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
