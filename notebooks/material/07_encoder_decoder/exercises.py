"""Exercises of chapter 07."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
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
    realistic_projections,
)
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


BOS, EOS = 2, 3


def _cross_attention_cases() -> Iterator[tuple[Tensor, ...]]:
    for *batch, targets, sources, d_model, d_k in [(2, 3, 2, 2), (3, 3, 4, 2), (2, 4, 3, 3, 5)]:
        x, memory = numbers(*batch, targets, d_model), numbers(*batch, sources, d_model)
        yield x, memory, *(numbers(d_model, d_k) / 2 for _ in range(3))


def _attend(
    x: Tensor, memory: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, *, origins: str = "xmm"
) -> Tensor:
    """`origins` says where the queries, the keys and the values come from."""
    query, key, value = (x if origin == "x" else memory for origin in origins)
    return attention(query @ w_q, key @ w_k, value @ w_v)[0]


def _causal_cross_attention(
    x: Tensor, memory: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor
) -> Tensor:
    mask = subsequent_mask(max(x.size(-2), memory.size(-2)))[0, : x.size(-2), : memory.size(-2)]
    return attention(x @ w_q, memory @ w_k, memory @ w_v, mask)[0]


CROSS_ATTENTION = Exercise(
    "cross_attention",
    _cross_attention_cases,
    solved.my_cross_attention,
    (
        Mistake(
            "self_attention",
            "The memory is not used, so the decoder learns nothing about the source.",
            partial(_attend, origins="xxx"),
        ),
        Mistake(
            "memory_only",
            "x is not used, so the decoder has no say in what is fetched.",
            partial(_attend, origins="mmm"),
        ),
        Mistake(
            "sides_swapped",
            "You have one row for each source token. Which side asks, and which is looked into?",
            partial(_attend, origins="mxx"),
        ),
        Mistake(
            "values_from_target",
            "Your values come from the target. Each key needs a value from the same token.",
            partial(_attend, origins="xmx"),
        ),
        Mistake(
            "keys_from_target",
            "Your keys come from the target. Each value needs a key from the same token.",
            partial(_attend, origins="xxm"),
        ),
        Mistake(
            "queries_and_keys_from_memory",
            "Your queries and keys come from the source, and your values from the target. "
            "Which two of the three must describe the same tokens?",
            partial(_attend, origins="mmx"),
        ),
        Mistake(
            "causal_mask",
            "You hide later source tokens. The whole source is known before writing starts.",
            _causal_cross_attention,
        ),
        Mistake(
            "returned_both",
            "That is the output together with the weights. Return the output only.",
            lambda x, memory, w_q, w_k, w_v: attention(x @ w_q, memory @ w_k, memory @ w_v),
        ),
        Mistake(
            "returned_weights",
            "Those are the weights. The output is the sum of the values that they weigh.",
            lambda x, memory, w_q, w_k, w_v: attention(x @ w_q, memory @ w_k, memory @ w_v)[1],
        ),
        Mistake(
            "no_projections",
            "The sides are right, but the three matrices are not used.",
            lambda x, memory, w_q, w_k, w_v: attention(x, memory, memory)[0],
        ),
        Mistake(
            "scaled_by_d_model",
            "Your scale comes from the width of x. How wide are the vectors that make a score?",
            lambda x, memory, w_q, w_k, w_v: _attend(
                x, memory, w_q * math.sqrt(w_q.size(1) / w_q.size(0)), w_k, w_v
            ),
        ),
        Mistake(
            "no_scaling",
            "The sides are right, but the scores are not scaled as in chapter 02.",
            lambda x, memory, w_q, w_k, w_v: _attend(
                x, memory, w_q * math.sqrt(w_q.size(1)), w_k, w_v
            ),
        ),
    ),
    realistic=lambda: (torch.randn(2, 12, 64), torch.randn(2, 40, 64), *realistic_projections()),
    hazard=LARGE_SCORES,
)


def _targets(*lengths: int, vocab_size: int = 7) -> Tensor:
    """Rows of <bos>, that many ordinary tokens, <eos> and padding."""
    rows = [
        [BOS, *torch.randint(4, vocab_size, (n,)).tolist(), EOS, *[0] * (max(lengths) - n)]
        for n in lengths
    ]
    return torch.tensor(rows)


SHIFT_TARGETS = Exercise(
    "shift_targets",
    lambda: [(_targets(2),), (_targets(3, 1),), (_targets(1, 4, 2),)],
    solved.my_shift_targets,
    (
        Mistake(
            "not_shifted",
            "Each label is the token that the decoder has just read, so it would learn to copy.",
            lambda target: (target, target),
        ),
        Mistake(
            "shifted_backwards",
            "Each label is the token before the input. It should be the one that comes next.",
            lambda target: (target[:, 1:], target[:, :-1]),
        ),
        Mistake(
            "cut_the_batch",
            "You drop whole rows. Which axis lists the positions?",
            lambda target: (target[:-1], target[1:]),
        ),
        Mistake(
            "inputs_not_cut",
            "There is one input more than there are labels. Which token has nothing after it?",
            lambda target: (target, target[:, 1:]),
        ),
        Mistake(
            "wrapped_round",
            "Your last label is <bos>, which never comes next. Both results need to be shorter.",
            lambda target: (target, target.roll(-1, dims=1)),
        ),
        Mistake(
            "start_not_taught",
            "Your inputs have lost <bos>, so nothing teaches the first token.",
            lambda target: (target[:, 1:-1], target[:, 2:]),
        ),
        Mistake(
            "end_not_taught",
            "The longest row has lost <eos> from its labels, so it does not teach when to stop.",
            lambda target: (target[:, :-2], target[:, 1:-1]),
        ),
    ),
    outputs=("inputs", "labels"),
    realistic=lambda: (_targets(*range(1, 129, 4), vocab_size=30_000),),
)


def _scoring_cases() -> Iterator[tuple[Tensor, Tensor]]:
    for lengths in [(1,), (2, 0), (1, 3, 2)]:
        labels = _targets(*lengths)[:, 1:]
        yield numbers(*labels.shape, 7), labels


def _realistic_scoring() -> Case:
    labels = _targets(59, 20, vocab_size=2000)[:, 1:]
    return growing(*labels.shape, 2000, spread=40), labels


def _picked(scores: Tensor, labels: Tensor) -> Tensor:
    return scores.gather(-1, labels[..., None])[..., 0]


def _total(scores: Tensor, labels: Tensor) -> Tensor:
    return (_picked(scores, labels) * (labels != 0)).sum(-1)


TARGET_LOG_PROBABILITY = Exercise(
    "target_log_probability",
    _scoring_cases,
    solved.my_target_log_probability,
    (
        Mistake(
            "padding_counted",
            "A short row pays for its padding, which is no part of the target.",
            lambda logits, labels: _picked(logits.log_softmax(-1), labels).sum(-1),
        ),
        Mistake(
            "averaged",
            "You average over the tokens. Probabilities multiply, so what do their logarithms do?",
            lambda logits, labels: (
                solved.my_target_log_probability(logits, labels) / (labels != 0).sum(-1)
            ),
        ),
        Mistake(
            "wrong_sign",
            "That is the loss. The logarithm of a probability is never positive.",
            lambda logits, labels: -solved.my_target_log_probability(logits, labels),
        ),
        Mistake("no_softmax", "You add up logits, which are not yet log-probabilities.", _total),
        Mistake(
            "no_logarithm",
            "You add up probabilities. It is their logarithms that add.",
            lambda logits, labels: _total(logits.softmax(-1), labels),
        ),
        Mistake(
            "softmax_over_positions",
            "Your softmax runs along the target. Which axis lists the possible tokens?",
            lambda logits, labels: _total(logits.log_softmax(1), labels),
        ),
        Mistake(
            "likeliest_token",
            "You score the model's own favourite at each position, and not the given label.",
            lambda logits, labels: (logits.log_softmax(-1).amax(-1) * (labels != 0)).sum(-1),
        ),
        Mistake(
            "probability",
            "That is the probability itself. Return its logarithm.",
            lambda logits, labels: solved.my_target_log_probability(logits, labels).exp(),
        ),
        Mistake(
            "not_summed",
            "You have one number for each token. A row needs one for its whole target.",
            lambda logits, labels: _picked(logits.log_softmax(-1), labels) * (labels != 0),
        ),
        Mistake(
            "averaged_over_length",
            "You divide by the length. The logarithm of a product is a plain sum.",
            lambda logits, labels: (
                solved.my_target_log_probability(logits, labels) / labels.size(1)
            ),
        ),
        Mistake(
            "logarithms_multiplied",
            "You multiply the logarithms. It is the probabilities that multiply.",
            lambda logits, labels: (
                _picked(logits.log_softmax(-1), labels).masked_fill(labels == 0, 1).prod(-1)
            ),
        ),
        Mistake(
            "padding_impossible",
            "Your padding has probability 0, which makes its whole row impossible.",
            lambda logits, labels: (
                (_picked(logits.softmax(-1), labels) * (labels != 0)).log().sum(-1)
            ),
        ),
        Mistake(
            "summed_over_batch",
            "You return one number for the whole batch. Each row needs its own.",
            lambda logits, labels: solved.my_target_log_probability(logits, labels).sum(),
        ),
    ),
    realistic=_realistic_scoring,
    hazard=SMALL_PROBABILITIES,
)


def _decoder_of(answer: list[int], vocab_size: int = 10) -> Callable[[list[int]], Tensor]:
    """A stand-in for a decoder, which writes `answer` if it is shown all that it has written.

    Otherwise it writes 8 or 9, so that different ways of going astray can be told apart.
    """
    right = [BOS, *answer, EOS]

    def decode(target: list[int]) -> Tensor:
        astray = 9 if len(target) == 1 else 8
        chosen = [
            right[end] if target[:end] == right[: min(end, len(right) - 1)] else astray
            for end in range(1, len(target) + 1)
        ]
        return torch.zeros(len(chosen), vocab_size).scatter(
            1, torch.tensor(chosen).long()[:, None], 1
        )

    return decode


def _greedy_cases() -> Iterator[tuple[Any, ...]]:
    for answer, max_len in [([5, 7], 4), ([], 3), ([4, 4, 8, 4], 6), ([6, 5, 4, 7], 3)]:
        yield _decoder_of(answer), BOS, EOS, max_len


def _greedy(
    decode: Callable[[list[int]], Tensor],
    bos_id: int,
    eos_id: int,
    max_len: int,
    *,
    shown: Callable[[list[int]], list[int]] = lambda target: target,
    row: int = -1,
) -> list[int]:
    target = [bos_id]
    for _ in range(max_len):
        if (token := int(decode(shown(target))[row].argmax())) == eos_id:
            break
        target.append(token)
    return target[1:]


def _greedy_with_eos(
    decode: Callable[[list[int]], Tensor], bos_id: int, eos_id: int, max_len: int
) -> list[int]:
    return [*_greedy(decode, bos_id, eos_id, max_len), eos_id][:max_len]


GREEDY_BUG = Exercise(
    "greedy_bug",
    _greedy_cases,
    solved.my_greedy,
    (
        Mistake(
            "first_position",
            "You read the prediction that follows <bos> every time. Which row is the new one?",
            partial(_greedy, row=0),
        ),
        Mistake(
            "kept_bos",
            "The tokens are right, but <bos> is still in front of them.",
            lambda decode, bos_id, *rest: [bos_id, *_greedy(decode, bos_id, *rest)],
        ),
        Mistake(
            "bos_forgotten",
            "The decoder sees what it has written, but not the token that came first in training.",
            partial(_greedy, shown=lambda target: target[1:] or target),
        ),
        Mistake(
            "empty_start",
            "At the first step the decoder gets no token. What does every target start with?",
            partial(_greedy, shown=lambda target: target[1:]),
        ),
        Mistake(
            "kept_eos",
            "The tokens are right, but <eos> is still behind them.",
            _greedy_with_eos,
        ),
        Mistake(
            "never_stops",
            "Your loop writes on after <eos>.",
            lambda decode, bos_id, eos_id, max_len: _greedy(decode, bos_id, -1, max_len),
        ),
    ),
    planted=partial(_greedy, shown=lambda target: target[-1:]),
    realistic=lambda: (_decoder_of(torch.randint(4, 2000, (70,)).tolist(), 2000), BOS, EOS, 128),
)

EXERCISES = [CROSS_ATTENTION, SHIFT_TARGETS, TARGET_LOG_PROBABILITY, GREEDY_BUG]
