"""Exercises of chapter 09."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tfm_helpers.course.exercise import Case, Exercise, Mistake, Question, numbers
from tfm_helpers.course.mysteries import cases
from tfm_helpers.course.solutions import folded_solutions
from tfm_helpers.diagnosis.faults import FAULTS

solved = folded_solutions(__file__)


Batches = list[tuple[Tensor, Tensor]]


class Leaky(nn.Module):
    """It counts its padding, and later places count for more."""

    def __init__(self, vocab_size: int = 10, classes: int = 3) -> None:
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(vocab_size, classes), nn.Dropout(0.5)

    def forward(self, ids: Tensor) -> Tensor:
        shares = torch.arange(1.0, ids.size(1) + 1)[:, None]
        return (self.dropout(self.embedding(ids)) * shares / shares.sum()).sum(dim=1)


def _gap_cases() -> Iterator[tuple[nn.Module, Tensor, int]]:
    for batch, length, extra in [(1, 2, 1), (2, 3, 4), (3, 3, 3), (2, 5, 2), (4, 2, 6), (1, 4, 5)]:
        yield Leaky(), torch.randint(1, 10, (batch, length)), extra


def _gap(
    model: nn.Module,
    ids: Tensor,
    extra: int,
    *,
    training: bool = False,
    padded_first: bool = False,
    pad: Callable[[Tensor, int], Tensor] = lambda ids, extra: F.pad(ids, (0, extra)),
    measure: Callable[[Tensor], Tensor] = lambda change: change.abs().max(),
) -> float:
    model.train(training)
    first, second = (pad(ids, extra), ids) if padded_first else (ids, pad(ids, extra))
    return measure(model(first) - model(second)).item()


def _ends_cases() -> Iterator[tuple[list[int], int]]:
    for length, max_len in [(6, 4), (7, 3), (3, 4), (4, 4), (5, 1), (0, 2), (12, 7)]:
        yield list(range(1, length + 1)), max_len


def _shortened(cut: Callable[[list[int], int], list[int]]) -> Callable[..., list[int]]:
    return lambda ids, max_len: ids if len(ids) <= max_len else cut(ids, max_len)


def _loop_cases() -> Iterator[tuple[nn.Module, Batches, float]]:
    for steps, lr in [(3, 0.5), (6, 0.1)]:
        yield nn.Linear(2, 3), [(numbers(2, 2), torch.randint(3, (2,))) for _ in range(steps)], lr


def _realistic_loop() -> Case:
    batches = [(torch.randn(32, 64), torch.randint(10, (32,))) for _ in range(50)]
    return nn.Linear(64, 10), batches, 0.1


def _loop(
    model: nn.Module, batches: Batches, lr: float, order: str = "zero backward step"
) -> Tensor:
    optimiser, losses = torch.optim.SGD(model.parameters(), lr), []
    for x, classes in batches:
        loss = F.cross_entropy(model(x), classes)
        actions: dict[str, Callable[[], object]] = {
            "zero": optimiser.zero_grad,
            "backward": loss.backward,
            "step": optimiser.step,
        }
        for action in order.split():
            actions[action]()
        losses.append(loss.item())
    return torch.tensor(losses)


# Wrong answers that a sound investigation can lead to, and the test that tells them apart.
_NEAR_MISSES = {
    1: {"model_too_small": "A small model would also be inaccurate. Look at the outputs."},
    2: {"rate_too_high": "A high rate would not leap at such regular steps. What changes there?"},
    3: {
        "rate_too_low": "The healthy run has the same rate. Which weights does a step move?",
        "model_too_small": "The healthy model has the same size. Is all of this one learning?",
        "cannot_overfit": "That is a symptom, and not in the table. Look at the gradients.",
    },
    4: {
        "misaligned_labels": "Then the training loss would stay at chance. Read both loaders.",
        "overfitting": "The losses do part, but overfitting leaves a model no worse than guessing.",
    },
    5: {"eval_randomness": "Run the same batch twice: the logits agree. What else has changed?"},
    6: {"duplicates": "Rows do repeat, but only some repeats flatter the score. Which?"},
    7: dict.fromkeys(
        ("batch_leak", "padding_leak"),
        "The logits do move in that test. Do they stay still when you change nothing at all?",
    ),
}


def _mystery(number: int) -> Question:
    right, explanation = cases().ANSWERS[number]
    near = _NEAR_MISSES[number]
    others = {name: fault.test for name, fault in FAULTS.items() if name not in (right, *near)}
    lead = "Try the test for that fault. If you were right, you would see this:"
    leads = dict.fromkeys(others, lead)
    return Question(f"mystery_{number}", right, explanation, others | near, leads)


_STILL_RANDOM = "Dropout is still on, so two runs would differ even with no padding."

EXERCISES = [
    Exercise(
        "padding_gap",
        _gap_cases,
        solved.my_padding_gap,
        (
            Mistake("training_mode", _STILL_RANDOM, partial(_gap, training=True)),
            Mistake(
                "training_mode", _STILL_RANDOM, partial(_gap, training=True, padded_first=True)
            ),
            Mistake(
                "padded_on_the_left",
                "Your padding comes before the tokens, which also moves them to other positions.",
                partial(_gap, pad=lambda ids, extra: F.pad(ids, (extra, 0))),
            ),
            Mistake(
                "padded_on_both_sides",
                "You pad before the tokens too. F.pad takes the amounts for (left, right).",
                partial(_gap, pad=lambda ids, extra: F.pad(ids, (extra, extra))),
            ),
            Mistake(
                "padded_with_unknown",
                "You append the id of <unk>, which is a real token. Which id is padding?",
                partial(_gap, pad=lambda ids, extra: F.pad(ids, (0, extra), value=1)),
            ),
            *(
                Mistake(
                    "signed_change",
                    "A logit that falls has changed too, and your measure overlooks it.",
                    partial(_gap, measure=torch.max, padded_first=padded_first),
                )
                for padded_first in (False, True)
            ),
            Mistake(
                "mean_change",
                "An average lets many unchanged logits hide one that moved.",
                partial(_gap, measure=lambda change: change.abs().mean()),
            ),
            Mistake(
                "summed_change",
                "You add up all the changes, so even rounding would grow with the batch.",
                partial(_gap, measure=lambda change: change.abs().sum()),
            ),
        ),
        realistic=lambda: (Leaky(5000, 10), torch.randint(1, 5000, (16, 100)), 156),
    ),
    Exercise(
        "keep_both_ends",
        _ends_cases,
        solved.my_keep_both_ends,
        (
            Mistake(
                "start_only",
                "This is the usual cut, which loses the end of the text.",
                lambda ids, max_len: ids[:max_len],
            ),
            Mistake(
                "minus_zero",
                "It fails only when the end gets no tokens. What does ids[-0:] give?",
                _shortened(lambda ids, n: ids[: n - n // 2] + ids[-(n // 2) :]),
            ),
            Mistake(
                "odd_token_to_the_end",
                "When max_len is odd, you give the spare token to the end.",
                _shortened(lambda ids, n: ids[: n // 2] + ids[-(n - n // 2) :]),
            ),
            Mistake(
                "odd_token_twice",
                "When max_len is odd, both ends get the spare token. What is -3 // 2?",
                _shortened(lambda ids, n: ids[: n - n // 2] + ids[-n // 2 :]),
            ),
            *(
                Mistake(
                    "odd_token_lost",
                    "When max_len is odd, your two halves do not add up to it.",
                    _shortened(cut),
                )
                for cut in (
                    lambda ids, n: ids[: n // 2] + ids[len(ids) - n // 2 :],
                    lambda ids, n: ids[: n // 2] + ids[-(n // 2) :],
                )
            ),
            *(
                Mistake(
                    "short_text_repeated",
                    "In a text that is short enough, your two ends overlap and repeat tokens.",
                    cut,
                )
                for cut in (
                    lambda ids, n: ids[: n - n // 2] + ids[len(ids) - n // 2 :],
                    lambda ids, n: ids[: n - n // 2] + ids[-(n // 2) :],
                    lambda ids, n: ids[: n // 2] + ids[-(n // 2) :],
                    lambda ids, n: ids[: n // 2] + ids[-n // 2 :],
                )
            ),
        ),
        realistic=lambda: (torch.randint(1, 30_000, (3000,)).tolist(), 511),
    ),
    Exercise(
        "stuck_loop",
        _loop_cases,
        solved.my_loop,
        (
            Mistake(
                "never_zeroed",
                "The weights move now, but each step also uses the gradients of all earlier steps.",
                partial(_loop, order="backward step"),
            ),
            Mistake(
                "step_before_backward",
                "The weights move now, but each step uses the gradient of the batch before.",
                partial(_loop, order="step zero backward"),
            ),
        ),
        planted=partial(_loop, order="backward zero step"),
        realistic=_realistic_loop,
    ),
    *map(_mystery, cases().ANSWERS),
]
