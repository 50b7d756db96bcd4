"""Exercises of chapter 18."""

import random
from collections.abc import Callable, Iterator
from functools import wraps
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tfm_helpers.course.exercise import (
    SMALL_PROBABILITIES,
    Case,
    Exercise,
    Mistake,
    growing,
    matrix,
    numbers,
    variant,
)
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)

HEADER, END = [1, 7, 9], 2  # a turn opens with 1, its role and 9; the assistant's role is 7


def _answers(spans: list[tuple[int, int]], length: int) -> Tensor:
    return torch.tensor([[start <= n < stop for n in range(length)] for start, stop in spans])


def _answer_cases() -> Iterator[Case]:
    yield numbers(1, 4, 3), torch.tensor([[1, 2, 0, 1]]), _answers([(2, 4)], 4)
    for spans in ([(1, 5), (3, 4)], [(2, 3), (4, 5), (1, 4)]):
        yield numbers(len(spans), 5, 6), torch.randint(6, (len(spans), 5)), _answers(spans, 5)


def _realistic_answers() -> Case:
    ids = torch.randint(5000, (2, 40))
    return growing(2, 40, 5000, spread=40), ids, _answers([(29, 40), (20, 33)], 40)


def _each_loss(logits: Tensor, ids: Tensor, is_answer: Tensor) -> Tensor:
    return F.cross_entropy(logits[:, :-1].mT, ids[:, 1:], reduction="none") * is_answer[:, 1:]


def _chat(turns: int) -> Case:
    ids = []
    for number in range(turns):
        text = random.choices(range(3, 10), k=random.randint(1, 4))
        ids += [1, 7 if number % 2 else 8, 9, *text, END, 9]
    return ids, HEADER, END


def _chat_cases() -> Iterator[Case]:
    yield [1, 8, 9, 5, 2, 1, 7, 9, 6, 2], HEADER, END
    yield [1, 7, 9, 4, 2, 9, 1, 8, 9, 7, 9, 5, 2, 9, 1, 7, 9, 6, 6, 2, 9], HEADER, END
    yield [5, 6, 3, 3, 0, 5, 6, 0, 5, 6, 4], [5, 6], 0  # one answer is empty, and one cut short
    yield _chat(5)


def _marking(
    opens: Callable[[list[int], list[int]], bool] = lambda read, header: (
        read[-len(header) :] == header
    ),
    with_end: bool = True,
    closes: bool = True,
    once: bool = False,
    early: bool = False,
) -> Callable[[list[int], list[int], int], list[bool]]:
    def mark_answers(ids: list[int], header: list[int], end_id: int) -> list[bool]:
        marks = [False] * len(ids)
        starts = [n for n in range(1, len(ids)) if opens(ids[:n], header)]
        for start in starts[:1] if once else starts:
            ends = closes and end_id in ids[start:]
            stop = ids.index(end_id, start) + with_end if ends else len(ids)
            marks[start - early : stop] = [True] * (stop - start + early)
        return marks

    return mark_answers


def _lora_case(d_in: int, d_out: int, rank: int, alpha: float, x: Tensor, bias: bool) -> Case:
    base = nn.Linear(d_in, d_out, bias=bias).requires_grad_(False)
    return {"base": base, "rank": rank, "alpha": alpha}, x


def _lora_cases() -> Iterator[Case]:
    yield _lora_case(3, 4, 2, 6.0, numbers(1, 3), bias=False)
    yield _lora_case(5, 4, 3, 1.5, numbers(2, 3, 5), bias=True)
    yield _lora_case(4, 4, 1, 2.0, numbers(4), bias=True)


def _with_base_frozen(forward: Callable[..., Any]) -> Callable[..., Any]:
    """A right answer need pass no gradient to the weights that are never trained."""

    @wraps(forward)
    def frozen(settings: dict[str, Any], parameters: Any, x: Tensor) -> Any:
        named = zip(parameters.names, parameters.values, strict=True)
        values = [value.detach() if name.startswith("base.") else value for name, value in named]
        return forward(settings, SimpleNamespace(names=parameters.names, values=values), x)

    return frozen


def _lora(output: Callable[[Any, Tensor, Tensor], Tensor]) -> type:
    """`output` gets the layer, its input, and the correction before it is scaled."""
    return variant(solved.MyLoRA, forward=lambda self, x: output(self, x, x @ self.a.T @ self.b.T))


def _merge_cases() -> Iterator[Case]:
    for d_out, d_in, rank, alpha in ((3, 3, 2, 6.0), (4, 5, 3, 1.5), (5, 3, 2, 8.0)):
        yield numbers(d_out, d_in), numbers(rank, d_in), numbers(d_out, rank), alpha


def _preference_cases() -> Iterator[Case]:
    for batch, beta in ((1, 0.5), (3, 0.1), (5, 2.0)):
        yield *(numbers(batch) - 3 for _ in range(4)), beta


def _realistic_preferences() -> Case:
    """The model has moved far from the reference, the right way and the wrong."""
    moved = torch.linspace(-250, 250, 16)
    return moved - 300, *(torch.randn(16) - 300 for _ in range(3)), 0.5


def _dpo(loss: Callable[[Tensor, float], Tensor]) -> Callable[..., Tensor]:
    """`loss` gets each pair's margin before it is scaled, and beta."""
    return lambda chosen, rejected, ref_chosen, ref_rejected, beta: loss(
        chosen - ref_chosen - rejected + ref_rejected, beta
    )


EXERCISES = [
    Exercise(
        "answer_loss",
        _answer_cases,
        solved.my_answer_loss,
        (
            Mistake(
                "not_shifted",
                "Each position is scored on the token that it has just read. Which position "
                "predicts the answer's first token?",
                lambda logits, ids, is_answer: F.cross_entropy(logits[is_answer], ids[is_answer]),
            ),
            Mistake(
                "marks_not_shifted",
                "The labels are shifted, but is_answer is not shifted with them, so the answer's "
                "first token is never taught.",
                lambda logits, ids, is_answer: solved.my_answer_loss(
                    logits, ids, is_answer.roll(1, dims=1)
                ),
            ),
            Mistake(
                "whole_text",
                "The prompt and the padding are scored too.",
                lambda logits, ids, is_answer: F.cross_entropy(logits[:, :-1].mT, ids[:, 1:]),
            ),
            Mistake(
                "divided_by_all",
                "The right positions count, but you divide by the number of all positions.",
                lambda *case: _each_loss(*case).mean(),
            ),
            Mistake(
                "summed",
                "That is the sum, which grows with the length of the answers.",
                lambda *case: _each_loss(*case).sum(),
            ),
            Mistake(
                "mean_of_answers",
                "You average each answer first, so a token of a short answer counts for more.",
                lambda logits, ids, is_answer: (
                    _each_loss(logits, ids, is_answer).sum(dim=1) / is_answer.sum(dim=1)
                ).mean(),
            ),
            Mistake(
                "zero_ignored",
                "You leave out the id 0. In this vocabulary it is a token like any other.",
                lambda logits, ids, is_answer: solved.my_answer_loss(
                    logits, ids, is_answer & (ids != 0)
                ),
            ),
        ),
        realistic=_realistic_answers,
        hazard=SMALL_PROBABILITIES,
    ),
    Exercise(
        "mark_answers",
        _chat_cases,
        solved.my_mark_answers,
        (
            Mistake(
                "end_left_out",
                "The token that ends an answer is not marked, so the model would never learn "
                "to stop.",
                _marking(with_end=False),
            ),
            Mistake(
                "never_closed",
                "Your marks run on past the end of an answer, into what the user says next.",
                _marking(closes=False),
            ),
            Mistake(
                "first_answer_only",
                "Only the first answer is marked. The assistant may speak several times.",
                _marking(once=True),
            ),
            Mistake(
                "one_too_early",
                "The header's last token is marked too. It is given to the model, which does "
                "not have to write it.",
                _marking(early=True),
            ),
            Mistake(
                "every_turn",
                "The user's turns are marked too. They end their header with the same token, so "
                "compare the whole header.",
                _marking(opens=lambda read, header: read[-1] == header[-1]),
            ),
        ),
        realistic=lambda: _chat(60),
    ),
    Exercise(
        "lora",
        _lora_cases,
        solved.MyLoRA,
        (
            Mistake(
                "not_scaled",
                "The correction is added as it is. It needs its factor, from alpha and the rank.",
                _lora(lambda self, x, low: self.base(x) + low),
            ),
            Mistake(
                "rank_left_out",
                "The correction is multiplied by alpha alone. The rank belongs in the factor too.",
                _lora(lambda self, x, low: self.base(x) + low * self.scale * len(self.a)),
            ),
            Mistake(
                "scale_inverted",
                "The factor is upside down: a larger alpha should make the correction larger.",
                _lora(lambda self, x, low: self.base(x) + low / self.scale),
            ),
            Mistake(
                "base_scaled",
                "The frozen layer's output is scaled too, so a new layer would change the model.",
                _lora(lambda self, x, low: (self.base(x) + low) * self.scale),
            ),
            Mistake(
                "base_left_out",
                "That is the correction alone. All that the model knew is in the frozen layer.",
                _lora(lambda self, x, low: low * self.scale),
            ),
            Mistake(
                "bias_lost",
                "You use the frozen layer's matrix, and lose its bias. Call the layer itself.",
                _lora(lambda self, x, low: x @ self.base.weight.T + low * self.scale),
            ),
        ),
        realistic=lambda: _lora_case(192, 64, 4, 32.0, torch.randn(2, 20, 192), bias=False),
        through=_with_base_frozen,
    ),
    Exercise(
        "merge_lora_bug",
        _merge_cases,
        solved.my_merge,
        (
            Mistake(
                "not_scaled",
                "Now the correction has no factor at all, but in the layer it had one.",
                lambda weight, a, b, alpha: weight + b @ a,
            ),
            Mistake(
                "divided_by_outputs",
                "That size is the number of outputs. Which size do A and B share?",
                lambda weight, a, b, alpha: weight + alpha / len(b) * b @ a,
            ),
            Mistake(
                "rank_left_out",
                "The correction is multiplied by alpha alone. The rank belongs in the factor too.",
                lambda weight, a, b, alpha: weight + alpha * b @ a,
            ),
        ),
        planted=lambda weight, a, b, alpha: weight + alpha / a.size(1) * b @ a,
        realistic=lambda: (matrix(64, 192), matrix(4, 192), 0.1 * matrix(64, 4), 32.0),
        constants=("weight", "a", "b"),
    ),
    Exercise(
        "dpo_loss",
        _preference_cases,
        solved.my_dpo_loss,
        (
            Mistake(
                "no_reference",
                "The reference is not used. An answer's reward is how much likelier it has "
                "become, and not how likely it is.",
                lambda chosen, rejected, ref_chosen, ref_rejected, beta: (
                    -F.logsigmoid(beta * (chosen - rejected)).mean()
                ),
            ),
            Mistake(
                "logarithms_divided",
                "You divide the inputs, but they are logarithms already. What does a ratio "
                "become under the logarithm?",
                lambda chosen, rejected, ref_chosen, ref_rejected, beta: (
                    -F.logsigmoid(beta * (chosen / ref_chosen - rejected / ref_rejected)).mean()
                ),
            ),
            Mistake(
                "swapped",
                "This loss falls when the rejected answer gains on the chosen one.",
                _dpo(lambda margin, beta: -F.logsigmoid(-beta * margin).mean()),
            ),
            Mistake(
                "sign",
                "That is the mean log-probability, which is better the higher it is.",
                _dpo(lambda margin, beta: F.logsigmoid(beta * margin).mean()),
            ),
            Mistake(
                "no_beta",
                "beta is not used.",
                _dpo(lambda margin, beta: -F.logsigmoid(margin).mean()),
            ),
            Mistake(
                "beta_outside",
                "beta scales your loss. It belongs to the rewards, inside the sigmoid.",
                _dpo(lambda margin, beta: -beta * F.logsigmoid(margin).mean()),
            ),
            Mistake(
                "no_logarithm",
                "That is minus the probability of the choice. The loss takes its logarithm.",
                _dpo(lambda margin, beta: -torch.sigmoid(beta * margin).mean()),
            ),
            Mistake(
                "summed",
                "That is the sum, which grows with the number of pairs.",
                _dpo(lambda margin, beta: -F.logsigmoid(beta * margin).sum()),
            ),
            Mistake(
                "margins_averaged",
                "You average before the sigmoid, so an easy pair can make up for a wrong one.",
                _dpo(lambda margin, beta: -F.logsigmoid(beta * margin.mean())),
            ),
        ),
        realistic=_realistic_preferences,
        hazard=(
            "Long answers can have margins this large. Then the sigmoid underflows to 0, whose "
            "logarithm is infinite. Can you take both steps in one?"
        ),
        constants=("ref_chosen", "ref_rejected"),
    ),
]
