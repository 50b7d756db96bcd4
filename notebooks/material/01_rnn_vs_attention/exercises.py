"""Exercises of chapter 01."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from tfm_helpers.course.exercise import Case, Exercise, Mistake, growing, matrix, numbers
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


def _step_cases() -> Iterator[tuple[Tensor, ...]]:
    for batch, d_model, width in [(1, 2, 2), (2, 3, 2), (3, 3, 3), (4, 2, 5)]:
        x, state = numbers(batch, d_model), numbers(batch, width) / 2
        yield x, state, numbers(d_model, width) / 2, numbers(width, width) / 2, numbers(width) / 2


def _realistic_step() -> Case:
    x, state = growing(8, 64, spread=60), torch.randn(8, 64).tanh()
    return x, state, matrix(64, 64), matrix(64, 64), torch.randn(64)


def _step_with(squash: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x, state, w_x, w_h, bias: squash(x @ w_x + state @ w_h + bias)


def _bias_cases() -> Iterator[tuple[float, int]]:
    yield from [(0.64, 2), (0.9, 1), (0.5, 10), (0.1, 100), (0.5, 1000)]


def _logit(share: float) -> float:
    return math.log(share / (1 - share))


def _loop_cases() -> Iterator[tuple[Tensor, ...]]:
    for length, d_model, width in [(2, 1, 1), (3, 2, 2), (5, 3, 4)]:
        yield numbers(length, d_model), numbers(d_model, width) / 2, numbers(width, width) / 2


def _loop_with(carry: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """`carry` makes the state that is handed on from the old one and the new one."""

    def all_states(x: Tensor, w_x: Tensor, w_h: Tensor) -> Tensor:
        state, states = torch.zeros(len(w_h)), []
        for token in x:
            states.append(torch.tanh(token @ w_x + state @ w_h))
            state = carry(state, states[-1])
        return torch.stack(states)

    return all_states


def _hands_on_the_sum(x: Tensor, w_x: Tensor, w_h: Tensor) -> Tensor:
    sums = [torch.zeros(len(w_h))]
    for token in x:
        sums.append(token @ w_x + sums[-1] @ w_h)
    return torch.stack(sums[1:]).tanh()


EXERCISES = [
    Exercise(
        "rnn_step",
        _step_cases,
        solved.my_rnn_step,
        (
            Mistake(
                "no_tanh",
                "The sum is right, but nothing keeps the new state between -1 and 1.",
                _step_with(lambda total: total),
            ),
            Mistake(
                "sigmoid",
                "Your state lies between 0 and 1. It should be able to go down to -1.",
                _step_with(torch.sigmoid),
            ),
            Mistake(
                "relu",
                "You cut off the negative numbers. This RNN squashes both sides alike.",
                _step_with(torch.relu),
            ),
            Mistake(
                "no_state",
                "The old state has no effect on the new one, so nothing is remembered.",
                lambda x, state, w_x, w_h, bias: torch.tanh(x @ w_x + bias),
            ),
            Mistake(
                "state_not_multiplied",
                "The old state is added as it is. It has a matrix of its own.",
                lambda x, state, w_x, w_h, bias: torch.tanh(x @ w_x + state + bias),
            ),
            Mistake(
                "no_bias",
                "One of the five arguments is never used.",
                lambda x, state, w_x, w_h, bias: torch.tanh(x @ w_x + state @ w_h),
            ),
            Mistake(
                "bias_outside",
                "The bias is added after the squashing, so the state can leave its range.",
                lambda x, state, w_x, w_h, bias: torch.tanh(x @ w_x + state @ w_h) + bias,
            ),
            Mistake(
                "state_outside",
                "Only the token's part is squashed. The whole sum should be.",
                lambda x, state, w_x, w_h, bias: torch.tanh(x @ w_x) + state @ w_h + bias,
            ),
            Mistake(
                "squashed_separately",
                "You squash the two products separately. Add everything first, and squash once.",
                lambda x, state, w_x, w_h, bias: (x @ w_x).tanh() + (state @ w_h).tanh() + bias,
            ),
            Mistake(
                "transposed_matrix",
                "w_h is transposed. It is square, so no shape error warned you.",
                lambda x, state, w_x, w_h, bias: torch.tanh(x @ w_x + state @ w_h.T + bias),
            ),
            Mistake(
                "both_transposed",
                "Both matrices are transposed. Compare their shapes with those in the exercise.",
                lambda x, state, w_x, w_h, bias: torch.tanh(x @ w_x.T + state @ w_h.T + bias),
            ),
            Mistake(
                "elementwise_product",
                "* multiplies number by number. The formula asks for matrix products.",
                lambda x, state, w_x, w_h, bias: torch.tanh(x * w_x + state * w_h + bias),
            ),
            Mistake(
                "matrix_first",
                "The matrices stand on the wrong side. Here each sentence is a row, not a column.",
                lambda x, state, w_x, w_h, bias: torch.tanh(w_x @ x + w_h @ state + bias),
            ),
        ),
        realistic=_realistic_step,
        hazard="A sum can be this large before it is squashed, and in float32 exp overflows "
        "above 88. PyTorch's own tanh is safe from that.",
    ),
    Exercise(
        "forget_bias",
        _bias_cases,
        solved.my_forget_bias,
        (
            Mistake(
                "returned_gate",
                "That is the value of the gate. Which bias does the sigmoid turn into it?",
                lambda share, distance: share ** (1 / distance),
            ),
            Mistake(
                "one_step",
                "Your gate keeps that share after one step, but it acts at every step.",
                lambda share, distance: _logit(share),
            ),
            Mistake(
                "linear_loss",
                "You spread the loss evenly over the steps, but the gates multiply.",
                lambda share, distance: _logit(1 - (1 - share) / distance),
            ),
            Mistake(
                "share_divided",
                "Your gate is share / distance, but the gates multiply. If you meant a root, "
                "note that ** is done before /.",
                lambda share, distance: _logit(share / distance),
            ),
            Mistake(
                "power_not_root",
                "Your gate is smaller than the share, yet it must leave that share after acting "
                "many times. Which of the two is a power of the other?",
                lambda share, distance: _logit(share**distance),
            ),
            Mistake(
                "logarithm_of_gate",
                "That is the logarithm of the gate. It would undo exp, but not the sigmoid.",
                lambda share, distance: math.log(share) / distance,
            ),
            Mistake(
                "gate_reversed",
                "The sign is wrong. Despite its name, a forget gate near 1 keeps the memory.",
                lambda share, distance: -_logit(share ** (1 / distance)),
            ),
            Mistake(
                "sigmoid_again",
                "You apply the sigmoid to the gate. You need to undo it.",
                lambda share, distance: 1 / (1 + math.exp(-(share ** (1 / distance)))),
            ),
        ),
        tolerance=1e-3,
        realistic=lambda: (0.5, 8192),
    ),
    Exercise(
        "rnn_loop_bug",
        _loop_cases,
        solved.my_all_states,
        (
            Mistake(
                "states_added",
                "The state now moves, but it piles up. The new state replaces the old one.",
                _loop_with(lambda old, new: old + new),
            ),
            Mistake(
                "state_not_squashed",
                "The state now moves, but what you hand on is the sum from before the tanh.",
                _hands_on_the_sum,
            ),
            Mistake(
                "last_state_only",
                "The last state is right. Return the state after every token.",
                lambda x, w_x, w_h: solved.my_all_states(x, w_x, w_h)[-1],
            ),
            Mistake(
                "one_step_late",
                "Each row holds the state before its token was read, not after.",
                lambda x, w_x, w_h: solved.my_all_states(torch.cat([0 * x[:1], x[:-1]]), w_x, w_h),
            ),
        ),
        planted=_loop_with(lambda old, new: old),
        realistic=lambda: (torch.randn(200, 32), matrix(32, 32), matrix(32, 32) / 2),
    ),
]
