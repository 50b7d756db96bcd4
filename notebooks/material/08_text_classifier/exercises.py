"""Exercises of chapter 08."""

import math
import random
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from tfm_helpers import warmup_cosine
from tfm_helpers.course.exercise import Case, Exercise, Mistake
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


def _schedule_cases() -> Iterator[tuple[int, int, int]]:
    for total, warmup in [(10, 2), (1000, 400), (75, 15)]:
        for step in (1, warmup, warmup + 1, (total + warmup) // 2, total - 1, total):
            yield step, total, warmup


def _decaying(fall: Callable[[int, int, int], float]) -> Callable[[int, int, int], float]:
    return lambda step, total, warmup: (
        step / warmup if step <= warmup else fall(step, total, warmup)
    )


def _cosine(share: float) -> float:
    return (1 + math.cos(math.pi * share)) / 2


def _confusion_cases() -> Iterator[tuple[Tensor, Tensor, int]]:
    yield torch.tensor([0, 0, 0, 1]), torch.tensor([0, 1, 1, 1]), 2
    for rows, classes in [(9, 3), (30, 4)]:
        yield torch.randint(classes, (rows,)), torch.randint(classes, (rows,)), classes
    yield torch.tensor([0, 1]), torch.tensor([1, 1]), 3


def _realistic_confusion() -> Case:
    truth, guesses = torch.randint(10, (2, 3000))
    return truth, truth.where(torch.rand(3000) < 0.9, guesses), 10


def _score_cases() -> Iterator[tuple[list[float], int]]:
    yield [0.7, 0.6, 0.8, 0.7, 0.9, 0.8, 0.8, 0.7], 2
    yield [0.5, 0.7, 0.7, 0.7, 0.9], 2
    for patience in (1, 2, 3, 3, 4):
        yield [round(random.random() + epoch / 30, 1) for epoch in range(14)], patience


def _realistic_scores() -> Case:
    """A long run, whose last gains are tiny."""
    return [0.9 - 0.5 * 0.95**epoch + random.gauss(0, 0.002) for epoch in range(200)], 10


def _stopping(
    reset: bool = True, slack: int = 0, ties: bool = False, forgetful: bool = False
) -> Callable[..., int]:
    def epochs_run(scores: list[float], patience: int) -> int:
        best, waited = -math.inf, 0
        for epoch, score in enumerate(scores, 1):
            if score > best or (ties and score == best):
                best, waited = score, 0 if reset else waited
            else:
                best, waited = score if forgetful else best, waited + 1
            if waited == patience + slack:
                return epoch
        return len(scores)

    return epochs_run


EXERCISES = [
    Exercise(
        "lr_schedule",
        _schedule_cases,
        solved.my_schedule,
        (
            Mistake(
                "cosine_from_step_zero",
                "The rate jumps down when the warm-up ends. The cosine should only start there.",
                _decaying(lambda step, total, warmup: _cosine(step / total)),
            ),
            Mistake(
                "ends_above_zero",
                "The cosine has not finished at the last step. How many steps does it have?",
                _decaying(lambda step, total, warmup: _cosine((step - warmup) / total)),
            ),
            Mistake(
                "negative_rate",
                "Your rate falls below zero. A cosine runs from 1 to -1, and you need 1 to 0.",
                _decaying(lambda *steps: 2 * warmup_cosine(*steps) - 1),
            ),
            Mistake(
                "not_halved",
                "Your rate doubles when the warm-up ends: 1 + cos runs from 2 to 0.",
                _decaying(lambda *steps: 2 * warmup_cosine(*steps)),
            ),
            Mistake(
                "quarter_cosine",
                "You follow a quarter of a cosine, which ends steeply. Half of one ends flat.",
                _decaying(
                    lambda step, total, warmup: math.cos(
                        math.pi / 2 * (step - warmup) / (total - warmup)
                    )
                ),
            ),
            Mistake(
                "no_pi",
                "Your rate falls too little. math.cos takes radians: what angle is half a turn?",
                _decaying(
                    lambda step, total, warmup: _cosine(
                        (step - warmup) / (total - warmup) / math.pi
                    )
                ),
            ),
            Mistake(
                "linear_decay",
                "After the warm-up your rate falls in a straight line, and not along a cosine.",
                _decaying(lambda step, total, warmup: (total - step) / (total - warmup)),
            ),
            Mistake(
                "counted_from_zero",
                "Your warm-up is one step behind: step 1 should already have a rate above 0.",
                lambda step, total, warmup: (
                    warmup_cosine(step, total, warmup) - (step <= warmup) / warmup
                ),
            ),
            Mistake(
                "no_warm_up",
                "The first steps do not rise from near zero.",
                lambda step, total, warmup: warmup_cosine(max(step, warmup), total, warmup),
            ),
        ),
        realistic=lambda: (61_234, 100_000, 4000),
    ),
    Exercise(
        "confusion_matrix",
        _confusion_cases,
        solved.my_confusion,
        (
            Mistake(
                "transposed",
                "Your rows are the predicted classes. They should be the true ones.",
                lambda truth, predicted, classes: solved.my_confusion(predicted, truth, classes),
            ),
            Mistake(
                "repeats_counted_once",
                "No count is above 1: counts[rows, columns] += 1 adds to a repeated place once.",
                lambda *case: solved.my_confusion(*case).clamp(max=1),
            ),
            Mistake(
                "repeats_counted_once_in_floats",
                "Two things are wrong. A repeated place is counted only once, and not in integers.",
                lambda *case: solved.my_confusion(*case).clamp(max=1).float(),
            ),
            Mistake(
                "transposed_in_floats",
                "Two things are wrong. Rows should be the true classes, and the counts integers.",
                lambda truth, predicted, classes: solved.my_confusion(
                    predicted, truth, classes
                ).float(),
            ),
            Mistake(
                "not_integers",
                "The counts are right, but they are floating-point numbers. Look at the dtype.",
                lambda *case: solved.my_confusion(*case).float(),
            ),
        ),
        realistic=_realistic_confusion,
    ),
    Exercise(
        "early_stopping_bug",
        _score_cases,
        solved.my_epochs_run,
        (
            Mistake(
                "one_epoch_late",
                "The count now starts afresh, but training goes on for one epoch too many.",
                _stopping(slack=1),
            ),
            Mistake(
                "compared_with_previous",
                "You compare each score with the one before it, and not with the best so far.",
                _stopping(forgetful=True),
            ),
            Mistake(
                "ties_count_as_better",
                "An equal score now counts as progress, so a stuck model would never stop.",
                _stopping(ties=True),
            ),
        ),
        planted=_stopping(reset=False),
        realistic=_realistic_scores,
    ),
]
