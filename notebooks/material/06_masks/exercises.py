"""Exercises of chapter 06."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from tfm_helpers import attention, subsequent_mask
from tfm_helpers.course.exercise import (
    WRONG_WEIGHTS,
    Case,
    Exercise,
    Mistake,
    growing,
    numbers,
    real_tokens,
    realistic_attention,
)
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


Attention = Callable[..., tuple[Tensor, Tensor]]
ApplyMask = Callable[[Tensor, Any], Tensor]


def _some_true(*shape: int) -> Tensor:
    """Random, but each row has a True and a False."""
    ranks = torch.rand(shape).argsort(-1)
    return ranks < torch.randint(1, shape[-1], (*shape[:-1], 1))


def _attention_cases() -> Iterator[tuple[Tensor, ...]]:
    for batch, queries, keys, d_k, d_v, mask in [
        ((1,), 2, 3, 2, 1, (1, 2, 3)),
        ((1,), 2, 3, 2, 1, None),
        ((2,), 4, 4, 4, 4, (2, 1, 4)),
        ((3,), 5, 5, 3, 6, (1, 5, 5)),
        ((2, 3), 4, 5, 8, 2, (2, 1, 4, 5)),
    ]:
        inputs = (
            numbers(*batch, queries, d_k),
            numbers(*batch, keys, d_k),
            numbers(*batch, keys, d_v),
        )
        yield inputs if mask is None else (*inputs, _some_true(*mask))


def _realistic_masked() -> Case:
    query, key, value = realistic_attention()
    key[1, 0] = -query[1, -1] / 200  # the one key that this query may use scores far below 0
    return query, key, value, real_tokens(48, 1)[:, None] & subsequent_mask(48)[:, -12:]


def _masking(weigh: Callable[[Tensor, Tensor], Tensor]) -> Attention:
    """Attention that is right without a mask, and uses `weigh(scaled scores, mask)` with one."""

    def wrong(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        scores = q @ k.mT / math.sqrt(q.size(-1))
        weights = scores.softmax(-1) if mask is None else weigh(scores, mask)
        return weights @ v, weights

    return wrong


def _weighing(weigh: Callable[[Tensor, int], Tensor]) -> Attention:
    """Attention that masks correctly, and goes wrong between the scores and the weights."""

    def wrong(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        scores = q @ k.mT if mask is None else (q @ k.mT).masked_fill(~mask, -math.inf)
        weights = weigh(scores, q.size(-1))
        return weights @ v, weights

    return wrong


def _needing_a_mask(hidden: Callable[[Any], Any]) -> Attention:
    """Attention that fills the places `hidden(mask)`, even when the mask is None."""

    def wrong(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        scores = q @ k.mT / math.sqrt(q.size(-1))
        weights = scores.masked_fill(hidden(mask), -math.inf).softmax(-1)
        return weights @ v, weights

    return wrong


def _masked_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    scores = query @ key.mT / math.sqrt(query.size(-1))
    weights = (scores if mask is None else scores.masked_fill(~mask, -math.inf)).softmax(-1)
    return weights @ value, weights


def _score_cases() -> Iterator[tuple[Tensor, Tensor | None]]:
    yield numbers(1, 2, 3), _some_true(1, 2, 3)
    yield numbers(1, 2, 3), None
    yield numbers(2, 2, 3), real_tokens(3, 2)[:, None]
    yield numbers(2, 2, 1, 3), real_tokens(3, 2)[:, None]  # as many heads as sentences
    yield numbers(3, 2, 4, 4), _some_true(3, 4, 4)
    yield numbers(2, 3, 4, 4), subsequent_mask(4)
    yield numbers(2, 1, 3), real_tokens(3, 0)[:, None]  # an empty text
    yield numbers(1, 2, 3).half(), _some_true(1, 2, 3)


def _realistic_scores() -> Case:
    scores = growing(3, 4, 48, 48, spread=80)
    scores[1, :, :, 0] = -500  # the one key that this text may use scores far below 0
    return scores, real_tokens(48, 1, 0)[:, None] & subsequent_mask(48)


def _after_softmax(apply_mask: ApplyMask) -> ApplyMask:
    """Any low enough number hides a key, so the weights are judged.

    Those of a query that may see nothing can be anything but NaN.
    """

    def weights(scores: Tensor, mask: Tensor | None) -> Tensor:
        sees_a_key = mask is None or _with_heads(scores, mask).any(-1, keepdim=True)
        masked = apply_mask(scores, mask)
        if not isinstance(masked, Tensor) or masked.shape != scores.shape:
            return masked
        return masked.float().softmax(-1) * sees_a_key

    return weights


def _with_heads(scores: Tensor, mask: Tensor) -> Tensor:
    return mask[:, None] if scores.dim() == 4 else mask


def _lowest(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.masked_fill(~mask, torch.finfo(scores.dtype).min)


def _applying(
    hide: Callable[[Tensor, Tensor], Tensor] = _lowest,
    align: Callable[[Tensor, Tensor], Tensor] = _with_heads,
) -> ApplyMask:
    """The right answer, unless one of its two steps is replaced."""
    return lambda scores, mask: scores if mask is None else hide(scores, align(scores, mask))


def _filling(number: float) -> ApplyMask:
    return _applying(lambda scores, mask: scores.masked_fill(~mask, number))


APPLY_MASK = Exercise(
    "apply_mask",
    _score_cases,
    solved.my_apply_mask,
    (
        Mistake(
            "batch_meets_heads",
            "The mask's batch axis meets the heads, so head 1 of every sentence gets the mask of "
            "sentence 1. Broadcasting lines shapes up from the right.",
            _applying(align=lambda scores, mask: mask),
        ),
        Mistake(
            "heads_axis_always",
            "The mask gets an axis for the heads even when the scores have none.",
            _applying(align=lambda scores, mask: mask[:, None]),
        ),
        Mistake(
            "inverted_mask",
            "Only the hidden keys get weight. In this course, True means may attend.",
            _applying(lambda scores, mask: _lowest(scores, ~mask)),
        ),
        Mistake(
            "mask_ignored",
            "The mask has no effect. masked_fill returns a new tensor: do you keep it?",
            lambda scores, mask: scores,
        ),
        Mistake(
            "masked_with_zero",
            "Hidden keys still get weight, because their score is 0. What is exp(0)?",
            _filling(0),
        ),
        Mistake(
            "empty_row_is_nan",
            "A query that may see no key gets NaN, since the softmax of nothing but -inf is 0 / 0. "
            "Use a finite number.",
            _filling(-math.inf),
        ),
        Mistake(
            "too_low_for_fp16",
            "It is right in float32, but your number does not fit into fp16. "
            "Ask the scores' own dtype for its lowest.",
            _filling(-1e9),
        ),
        Mistake(
            "softmax_included",
            "You return weights. Return the scores: attention takes the softmax itself.",
            lambda scores, mask: solved.my_apply_mask(scores, mask).softmax(-1),
        ),
        Mistake(
            "none_not_handled",
            "It is right with a mask, but the mask may also be None.",
            lambda scores, mask: _lowest(scores, _with_heads(scores, mask)),
        ),
        Mistake(
            "mask_as_condition",
            "A tensor of several booleans is neither true nor false. Ask whether it is None.",
            lambda scores, mask: solved.my_apply_mask(scores, mask) if mask else scores,
        ),
    ),
    through=_after_softmax,
    realistic=_realistic_scores,
    hazard="Training can take scores hundreds below 0, and a hidden key must still get no weight.",
)


def _mean_cases() -> Iterator[tuple[Tensor, Tensor]]:
    yield numbers(2, 3, 2), torch.tensor([[True, True, False], [True, False, False]])
    for batch, length, width in [(3, 5, 2), (4, 4, 4), (1, 6, 3)]:
        yield numbers(batch, length, width), _some_true(batch, length)


def _cases_with_an_empty_text() -> Iterator[tuple[Tensor, Tensor]]:
    yield from _mean_cases()
    yield numbers(2, 3, 2), real_tokens(3, 0)


def _realistic_mean() -> Case:
    return growing(4, 300, 64, spread=100), real_tokens(300, 1, 40, 270)


def _kept_sum(x: Tensor, keep: Tensor) -> Tensor:
    return (x * keep[..., None]).sum(1)


def _masked_mean(x: Tensor, keep: Tensor) -> Tensor:
    """Right for every text but an empty one."""
    return _kept_sum(x, keep) / keep.sum(1, keepdim=True)


PADDING_IN_SUM = "The padding is left out of the count, but not out of the sum."

WRONG_MEANS = (
    Mistake(
        "padding_included",
        "This is the plain mean: the padded positions count too.",
        lambda x, keep: x.mean(1),
    ),
    Mistake(
        "divided_by_length",
        "The padding is left out of the sum, but not out of the count that you divide by.",
        lambda x, keep: _kept_sum(x, keep) / x.size(1),
    ),
    Mistake(
        "padding_in_sum",
        PADDING_IN_SUM,
        lambda x, keep: x.sum(1) / keep.sum(1, keepdim=True),
    ),
    Mistake(
        "inverted_mask",
        "You average the padding. In keep, True marks a real token.",
        lambda x, keep: _kept_sum(x, ~keep) / (~keep).sum(1, keepdim=True),
    ),
    Mistake(
        "one_count_for_all",
        "You divide by the real tokens of the whole batch. Each row has its own count.",
        lambda x, keep: _kept_sum(x, keep) / keep.sum(),
    ),
    Mistake(
        "no_keepdim",
        "The counts have lost an axis, so they line up with the width and not the batch.",
        lambda x, keep: _kept_sum(x, keep) / keep.sum(1),
    ),
    Mistake(
        "rows_merged",
        "x[keep] puts the real tokens of all sentences in one list. Keep them apart.",
        lambda x, keep: x[keep].mean(0),
    ),
    Mistake(
        "keep_lacks_an_axis",
        "keep has two axes and x has three, so broadcasting lines up the wrong ones.",
        lambda x, keep: (x * keep).sum(1) / keep.sum(1),
    ),
    Mistake("sum_not_mean", "The right vectors are summed, but not averaged.", _kept_sum),
)


def _square(size: int) -> Tensor:
    return torch.ones(1, size, size, dtype=torch.bool)


def _id_cases() -> Iterator[tuple[Tensor]]:
    yield (torch.tensor([[5, 7, 0]]),)
    yield (torch.tensor([[4, 2, 9, 3], [6, 1, 0, 0]]),)
    yield (torch.tensor([[0, 2, 9], [6, 0, 0], [3, 3, 3]]),)


EXERCISES = [
    Exercise(
        "attention",
        _attention_cases,
        _masked_attention,
        (
            Mistake(
                "inverted_mask",
                "Only the hidden keys get weight. In this course, True means may attend.",
                _masking(lambda s, mask: s.masked_fill(mask, -math.inf).softmax(-1)),
            ),
            Mistake(
                "mask_ignored",
                "The mask has no effect. masked_fill returns a new tensor: do you keep it?",
                _masking(lambda s, mask: s.softmax(-1)),
            ),
            Mistake(
                "masked_with_zero",
                "Hidden keys still get weight, because their score is 0. What is exp(0)?",
                _masking(lambda s, mask: (s * mask).softmax(-1)),
            ),
            Mistake(
                "masked_after_softmax",
                "Hidden keys get no weight, but the rest no longer sum to 1. Look at the order.",
                _masking(lambda s, mask: s.softmax(-1) * mask),
            ),
            Mistake(
                "infinity_after_softmax",
                "Your hidden keys have a weight of -inf. That number is meant for their scores.",
                _masking(lambda s, mask: s.softmax(-1).masked_fill(~mask, -math.inf)),
            ),
            Mistake(
                "none_not_handled",
                "It is right with a mask, but the mask may also be None.",
                _needing_a_mask(lambda mask: ~mask),
            ),
            Mistake(
                "none_compared",
                "It is right with a mask, but the mask may also be None.",
                _needing_a_mask(lambda mask: mask == 0),
            ),
            Mistake(
                "mask_as_condition",
                "A tensor of several booleans is neither true nor false. Ask whether it is None.",
                _masking(
                    lambda s, mask: (s.masked_fill(~mask, -math.inf) if mask else s).softmax(-1)
                ),
            ),
            Mistake(
                "mask_added",
                "Adding True and False only shifts the scores by 1 and 0, which hides nothing.",
                _masking(lambda s, mask: (s + mask).softmax(-1)),
            ),
            Mistake(
                "masked_with_plus_infinity",
                "Your weights are NaN. Do hidden keys get +inf? Or is -inf multiplied by 0?",
                _masking(lambda s, mask: s.masked_fill(~mask, math.inf).softmax(-1)),
            ),
            *(Mistake(code, text, _weighing(how)) for code, (text, how) in WRONG_WEIGHTS.items()),
            Mistake(
                "scaled_by_d_v",
                "Your scale comes from the width of the values. Which vectors make the scores?",
                lambda q, k, v, mask=None: attention(
                    q * math.sqrt(q.size(-1) / v.size(-1)), k, v, mask
                ),
            ),
            Mistake(
                "swapped_results",
                "Both results are right, but in the other order.",
                lambda q, k, v, mask=None: attention(q, k, v, mask)[::-1],
            ),
        ),
        outputs=("output", "weights"),
        realistic=_realistic_masked,
        hazard="Training can take scores hundreds above or below 0. In float32 exp overflows above "
        "88, and a hidden key must still get no weight, however low the other scores are.",
        retired=True,
    ),
    Exercise(
        "padding_mask",
        _id_cases,
        solved.my_padding_mask,
        (
            Mistake(
                "inverted_mask",
                "Your True marks what is hidden. In this course, True means may attend.",
                lambda ids: (ids == 0)[:, None],
            ),
            Mistake(
                "no_query_axis",
                "The pattern is right, but the axis that stands for the queries is missing.",
                lambda ids: ids != 0,
            ),
            Mistake(
                "queries_masked",
                "The new axis is last, so you hide queries and not keys. The keys come last.",
                lambda ids: (ids != 0)[..., None],
            ),
            Mistake(
                "batch_meets_queries",
                "Your batch axis lines up with the queries, which works only for one sentence.",
                lambda ids: (ids != 0)[None],
            ),
            Mistake(
                "axis_for_heads",
                "There is one axis too many. The heads' axis is added when the mask is applied.",
                lambda ids: (ids != 0)[:, None, None],
            ),
            Mistake(
                "unknown_hidden",
                "You hide id 1 too. An unknown token is still a real one.",
                lambda ids: (ids > 1)[:, None],
            ),
            Mistake(
                "not_boolean",
                "The pattern is right, but in numbers. PyTorch would add those to the scores.",
                lambda ids: (ids != 0)[:, None].float(),
            ),
        ),
        realistic=lambda: (torch.randint(1, 30_000, (3, 140)) * real_tokens(140, 9, 75),),
    ),
    APPLY_MASK,
    Exercise(
        "real_token_mean",
        _cases_with_an_empty_text,
        solved.my_masked_mean,
        (
            Mistake(
                "empty_text_is_nan",
                "An empty text gives 0 / 0, which is NaN, and should give zeros. "
                "Keep the count that you divide by from falling below 1.",
                _masked_mean,
            ),
            *WRONG_MEANS,
            Mistake(
                "padding_in_sum",
                PADDING_IN_SUM,
                lambda x, keep: x.sum(1) / keep.sum(1, keepdim=True).clamp(min=1),
            ),
        ),
        realistic=_realistic_mean,
    ),
    Exercise(
        "masked_mean",
        _mean_cases,
        _masked_mean,
        WRONG_MEANS,
        realistic=_realistic_mean,
        retired=True,
    ),
    Exercise(
        "subsequent_mask",
        lambda: [(3,), (1,), (2,), (7,)],
        solved.my_subsequent_mask,
        (
            Mistake(
                "inverted_mask",
                "Your True marks what is hidden. In this course, True means may attend.",
                lambda size: ~subsequent_mask(size),
            ),
            Mistake(
                "wrong_triangle",
                "Each position sees itself and the future. Rows are queries, and columns keys.",
                lambda size: _square(size).triu(),
            ),
            Mistake(
                "no_diagonal",
                "No position sees itself, so the first sees nothing. Look at the diagonal.",
                lambda size: _square(size).tril(-1),
            ),
            Mistake(
                "sees_next_token",
                "Each position sees the next token, which is the answer. Look at the diagonal.",
                lambda size: _square(size).tril(1),
            ),
            Mistake(
                "not_boolean",
                "The pattern is right, but in numbers. PyTorch would add those to the scores.",
                lambda size: subsequent_mask(size).float(),
            ),
            Mistake(
                "integer_mask",
                "The pattern is right, but in integers, and ~1 is -2. Look at the dtype.",
                lambda size: subsequent_mask(size).long(),
            ),
            Mistake(
                "not_boolean_and_no_batch_axis",
                "The pattern is right, but it must be boolean, with an axis for the batch.",
                lambda size: subsequent_mask(size)[0].float(),
            ),
            Mistake(
                "no_batch_axis",
                "The pattern is right, but the axis that stands for the batch is missing.",
                lambda size: subsequent_mask(size)[0],
            ),
        ),
        realistic=lambda: (300,),
    ),
    Exercise(
        "window_mask",
        lambda: [(4, 2), (3, 1), (7, 3), (3, 5)],
        solved.my_window_mask,
        (
            Mistake(
                "one_too_many",
                "Each position sees one token too many. The window includes the position itself.",
                lambda size, window: solved.my_window_mask(size, window + 1),
            ),
            Mistake(
                "sees_future",
                "The window reaches forwards as well as backwards.",
                lambda size, window: (
                    solved.my_window_mask(size, window) | solved.my_window_mask(size, window).mT
                ),
            ),
            Mistake(
                "no_lower_bound",
                "The whole future is visible: a negative distance is less than the window too.",
                lambda size, window: _square(size).triu(1 - window),
            ),
            Mistake(
                "shifted_back",
                "Your window ends just before the position, which should see itself too.",
                lambda size, window: solved.my_window_mask(size, window + 1).tril(-1),
            ),
            Mistake(
                "no_diagonal",
                "No position sees itself. Is a distance of 0 allowed?",
                lambda size, window: solved.my_window_mask(size, window).tril(-1),
            ),
            Mistake(
                "no_batch_axis",
                "The pattern is right, but the axis that stands for the batch is missing.",
                lambda size, window: solved.my_window_mask(size, window)[0],
            ),
            Mistake(
                "wrong_direction",
                "The window lies after each position. Rows are queries, and columns keys.",
                lambda size, window: solved.my_window_mask(size, window).mT,
            ),
        ),
        realistic=lambda: (300, 128),
    ),
    Exercise(
        "combined_mask_bug",
        _id_cases,
        solved.my_combined_mask,
        (
            Mistake(
                "either_is_enough",
                "A key is now visible if either mask allows it. It needs the consent of both.",
                lambda ids: (ids != 0)[:, None] | subsequent_mask(ids.size(1)),
            ),
            Mistake(
                "batch_meets_queries",
                "Your batch axis lines up with the queries, which works only for one sentence.",
                lambda ids: (ids != 0) & subsequent_mask(ids.size(1)),
            ),
            Mistake(
                "inverted_mask",
                "True should mark the real tokens, as it did. The bug is in the shape.",
                lambda ids: (ids == 0)[..., None] & subsequent_mask(ids.size(1)),
            ),
            Mistake(
                "queries_masked_too",
                "The padded keys are hidden now, but the padded queries still have empty rows.",
                lambda ids: (
                    (ids != 0)[:, None] & (ids != 0)[..., None] & subsequent_mask(ids.size(1))
                ),
            ),
        ),
        planted=lambda ids: (ids != 0)[..., None] & subsequent_mask(ids.size(1)),
        realistic=lambda: (torch.randint(1, 30_000, (3, 140)) * real_tokens(140, 9, 75),),
    ),
]
