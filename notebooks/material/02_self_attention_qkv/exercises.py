"""Exercises of chapter 02."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from tfm_helpers import attention
from tfm_helpers.course.exercise import (
    LARGE_SCORES,
    WRONG_WEIGHTS,
    Exercise,
    Mistake,
    Weigh,
    numbers,
    realistic_attention,
    realistic_projections,
)
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)

Mask = Tensor | None
Results = tuple[Tensor, Tensor]


def _unmasked_attention(query: Tensor, key: Tensor, value: Tensor) -> Results:
    weights = (query @ key.mT / math.sqrt(query.size(-1))).softmax(-1)
    return weights @ value, weights


def _attention_with(weigh: Weigh) -> Callable[..., Results]:
    def wrong(query: Tensor, key: Tensor, value: Tensor, mask: Mask = None) -> Results:
        weights = weigh(solved.my_apply_mask(query @ key.mT, mask), query.size(-1))
        return weights @ value, weights

    return wrong


def _scaled_by_d_v(query: Tensor, key: Tensor, value: Tensor, mask: Mask = None) -> Results:
    return attention(query * math.sqrt(query.size(-1) / value.size(-1)), key, value, mask)


def _two_axes_only(query: Tensor, key: Tensor, value: Tensor, mask: Mask = None) -> Results:
    scores = query @ key.permute(*reversed(range(key.dim())))  # as .T, without its warning
    weights = solved.my_apply_mask(scores / math.sqrt(key.size(-1)), mask).softmax(-1)
    return weights @ value, weights


def _scaled_by_axis_1(query: Tensor, key: Tensor, value: Tensor, mask: Mask = None) -> Results:
    return attention(query * math.sqrt(query.size(-1) / query.size(1)), key, value, mask)


def _returned_scores(query: Tensor, key: Tensor, value: Tensor, mask: Mask = None) -> Results:
    scores = solved.my_apply_mask(query @ key.mT / math.sqrt(key.size(-1)), mask)
    return scores.softmax(-1) @ value, scores


def _masked_too_late(query: Tensor, key: Tensor, value: Tensor, mask: Mask = None) -> Results:
    weights = solved.my_apply_mask(attention(query, key, value)[1], mask)
    return weights @ value, weights


def _look_up_cases() -> Iterator[tuple[Tensor, ...]]:
    for keys, d_k, d_v in [(3, 2, 1), (2, 4, 3), (6, 3, 5), (4, 4, 4)]:
        yield numbers(d_k), numbers(keys, d_k), numbers(keys, d_v)


def _attention_cases() -> Iterator[tuple[Tensor, ...]]:
    for *batch, queries, keys, d_k, d_v in [
        (2, 3, 2, 1),
        (4, 4, 4, 4),
        (2, 3, 5, 4, 6),
        (3, 3, 3, 3, 3),
    ]:
        yield numbers(*batch, queries, d_k), numbers(*batch, keys, d_k), numbers(*batch, keys, d_v)


def _cases_with_masks() -> Iterator[tuple[Tensor, ...]]:
    yield from _attention_cases()
    mask = torch.ones(1, 3, 3, dtype=torch.bool).tril()
    yield *numbers(3, 1, 3, 2), mask
    yield *numbers(3, 2, 2, 3, 4), mask  # with an axis for heads


def _pooling_cases() -> Iterator[tuple[Tensor, ...]]:
    for batch, length, width in [(1, 3, 2), (2, 4, 3), (3, 3, 3), (2, 1, 5)]:
        yield numbers(batch, length, width), numbers(width)


def _pooling_weights(x: Tensor, query: Tensor) -> Tensor:
    return (x @ query / math.sqrt(len(query))).softmax(-1)


def _self_attention_cases() -> Iterator[tuple[Tensor, ...]]:
    for length, d_model, d_k in [(2, 2, 2), (3, 4, 2), (5, 3, 3)]:
        yield numbers(length, d_model), *(numbers(d_model, d_k) / 2 for _ in range(3))


WRONG_ATTENTION = (
    *(Mistake(code, text, _attention_with(weigh)) for code, (text, weigh) in WRONG_WEIGHTS.items()),
    Mistake(
        "scaled_by_d_v",
        "Your scale comes from the width of the values. Which vectors make the scores?",
        _scaled_by_d_v,
    ),
    Mistake(
        "scaled_by_axis_1",
        "It works for one sentence, but in a batch axis 1 is not d_k. Count from the end.",
        _scaled_by_axis_1,
    ),
    Mistake(
        "scale_fixed",
        "Your scale is the lesson's √3 whatever the input. Read d_k off a tensor.",
        _attention_with(lambda scores, d_k: (scores / math.sqrt(3)).softmax(-1)),
    ),
    Mistake(
        "softmax_over_axis_0",
        "Your weights sum to 1 along the first axis. Which axis lists the keys?",
        _attention_with(lambda scores, d_k: (scores / math.sqrt(d_k)).softmax(0)),
    ),
    Mistake(
        "softmax_over_axis_1",
        "It works for one sentence, but in a batch axis 1 does not list the keys. "
        "Count from the end.",
        _attention_with(lambda scores, d_k: (scores / math.sqrt(d_k)).softmax(1)),
    ),
    Mistake(
        "returned_scores",
        "The output is right, but beside it you return the scores from before the softmax.",
        _returned_scores,
    ),
    Mistake(
        "swapped_results",
        "Both results are right, but in the other order.",
        lambda query, key, value, mask=None: attention(query, key, value, mask)[::-1],
    ),
    Mistake(
        "mixed_keys",
        "The weights are right, but the output mixes the keys. What should be handed over?",
        lambda query, key, value, mask=None: attention(query, key, key, mask),
    ),
    Mistake(
        "transposed_all_axes",
        "It works for one sentence but not for a batch: .T reverses every axis.",
        _two_axes_only,
    ),
)

EXERCISES = [
    Exercise(
        "soft_look_up",
        _look_up_cases,
        solved.my_soft_look_up,
        (
            Mistake(
                "hard_look_up",
                "You return the best match alone. A soft look-up lets every value contribute.",
                lambda query, keys, values: values[(keys @ query).argmax()],
            ),
            Mistake(
                "no_softmax",
                "The scores are used as weights, but they can be negative and do not sum to 1.",
                lambda query, keys, values: (keys @ query) @ values,
            ),
            Mistake(
                "divided_by_sum",
                "Dividing by the sum leaves negative weights. What makes them all positive?",
                lambda query, keys, values: (keys @ query) / (keys @ query).sum() @ values,
            ),
            Mistake(
                "mixed_keys",
                "Your result is a mixture of the keys. Keys are only there to be matched.",
                lambda query, keys, values: (keys @ query).softmax(0) @ keys,
            ),
            Mistake(
                "mean_of_weighted",
                "The weights already sum to 1, so taking a mean divides a second time.",
                lambda query, keys, values: (keys @ query).softmax(0) @ values / len(keys),
            ),
            Mistake(
                "returned_weights",
                "Those are the weights, and they are right. Now use them on the values.",
                lambda query, keys, values: (keys @ query).softmax(0),
            ),
            Mistake(
                "not_summed",
                "Each value is multiplied by its weight, but they are not yet added up.",
                lambda query, keys, values: (keys @ query).softmax(0)[:, None] * values,
            ),
            Mistake(
                "weights_on_columns",
                "* lines the weights up with the columns of the values. Each belongs to a row.",
                lambda query, keys, values: (keys @ query).softmax(0) * values,
            ),
            Mistake(
                "scaled_early",
                "You are ahead of the lesson: this first look-up does not scale its scores yet.",
                lambda query, keys, values: attention(query[None], keys, values)[0][0],
            ),
        ),
        realistic=lambda: (10 * torch.randn(64), torch.randn(200, 64), torch.randn(200, 64)),
        hazard=LARGE_SCORES,
    ),
    Exercise(
        "scaled_attention",
        _cases_with_masks,
        solved.my_attention,
        (
            *WRONG_ATTENTION,
            Mistake(
                "mask_line_dropped",
                "It is right without a mask, but a mask changes nothing. Keep the given line, "
                "scores = my_apply_mask(scores, mask), and take the softmax of its result: "
                "later chapters rely on it.",
                lambda query, key, value, mask=None: attention(query, key, value),
            ),
            Mistake(
                "masked_after_softmax",
                "It is right without a mask, but my_apply_mask gets the weights. "
                "It must get the scores, before the softmax.",
                _masked_too_late,
            ),
        ),
        outputs=("output", "weights"),
        realistic=realistic_attention,
        hazard=LARGE_SCORES,
    ),
    Exercise(
        "unmasked_attention",
        _attention_cases,
        _unmasked_attention,
        WRONG_ATTENTION,
        outputs=("output", "weights"),
        realistic=realistic_attention,
        hazard=LARGE_SCORES,
        retired=True,
    ),
    Exercise(
        "attention_pooling",
        _pooling_cases,
        solved.my_attention_pooling,
        (
            Mistake(
                "plain_mean",
                "Every token counts the same, so the query has no say.",
                lambda x, query: x.mean(1),
            ),
            Mistake(
                "no_scaling",
                "The scores reach the softmax unscaled. What plays the part of d_k here?",
                lambda x, query: solved.my_attention_pooling(x, query * math.sqrt(len(query))),
            ),
            Mistake(
                "softmax_over_batch",
                "The sentences compete with each other. The tokens of one sentence should.",
                lambda x, query: (
                    (x @ query / math.sqrt(len(query))).softmax(0)[..., None] * x
                ).sum(1),
            ),
            Mistake(
                "kept_query_axis",
                "The numbers are right, but an axis of size 1 is left over from the single query.",
                lambda x, query: solved.my_attention_pooling(x, query)[:, None],
            ),
            Mistake(
                "squeezed_batch",
                "squeeze() also removes the batch when it holds one sentence. Name the axis.",
                lambda x, query: solved.my_attention_pooling(x, query).squeeze(),
            ),
            Mistake(
                "weights_across_sentences",
                "Every sentence's weights meet every sentence's tokens, because @ takes "
                "(batch, length) for one matrix. The weights need a third axis.",
                lambda x, query: _pooling_weights(x, query) @ x,
            ),
            Mistake(
                "mean_of_weighted",
                "The weights already sum to 1, so taking a mean divides a second time.",
                lambda x, query: solved.my_attention_pooling(x, query) / x.size(1),
            ),
            Mistake(
                "plain_sum",
                "Every weight is 1. Does your softmax run over an axis of size 1?",
                lambda x, query: x.sum(1),
            ),
        ),
        realistic=lambda: (torch.randn(4, 100, 64), 80 * torch.randn(64)),
        hazard=LARGE_SCORES,
    ),
    Exercise(
        "self_attention_bug",
        _self_attention_cases,
        solved.my_self_attention,
        (
            Mistake(
                "weights_transposed",
                "The weights now sum to 1 down each column. Each query needs a row that does.",
                lambda x, w_q, w_k, w_v: attention(x @ w_k, x @ w_q, x)[1].T @ x @ w_v,
            ),
            Mistake(
                "softmax_axis_changed",
                "Each query's weights now sum to 1, but they stand in a column, and the product "
                "with the values reads rows. Look at the line before the softmax.",
                lambda x, w_q, w_k, w_v: attention(x @ w_q, x @ w_k, x)[1].T @ x @ w_v,
            ),
        ),
        planted=lambda x, w_q, w_k, w_v: attention(x @ w_k, x @ w_q, x @ w_v)[0],
        realistic=lambda: (torch.randn(40, 64), *realistic_projections()),
        hazard=LARGE_SCORES,
    ),
]
