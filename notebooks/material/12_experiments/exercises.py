"""Exercises of chapter 12."""

import math
import random
import statistics
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from tfm_helpers.course.exercise import Case, Exercise, Mistake
from tfm_helpers.course.solutions import folded_solutions

solved = folded_solutions(__file__)


Scores = dict[str, list[float]]


def _score_cases() -> Iterator[tuple[list[float]]]:
    yield ([80.0, 82.0, 87.0],)
    for seeds in (2, 5, 10):
        yield ([round(random.gauss(85, 2), 1) for _ in range(seeds)],)


def _answer_cases() -> Iterator[tuple[Tensor, Tensor]]:
    yield torch.tensor([1, 1, 1, 0, 1, 1]).bool(), torch.tensor([1, 0, 0, 0, 1, 0]).bool()
    yield torch.tensor([1, 0, 0, 0]).bool(), torch.tensor([0, 1, 1, 0]).bool()
    for texts in (9, 20, 40):
        yield torch.rand(texts) < 0.8, torch.rand(texts) < 0.6
    yield torch.tensor([True, False]), torch.tensor([True, False])


def _realistic_answers() -> Case:
    """10,000 texts, of which only A gets 620 right and only B 580."""
    marks = [(1, 1)] * 8000 + [(1, 0)] * 620 + [(0, 1)] * 580 + [(0, 0)] * 800
    return tuple(torch.tensor(random.sample(marks, len(marks))).bool().T.contiguous())


def _tail(wins: int, tosses: int) -> float:
    return sum(math.comb(tosses, heads) for heads in range(wins, tosses + 1)) / 2**tosses


def _with_counts(tail: Callable[[int, int], float]) -> Callable[[Tensor, Tensor], float]:
    return lambda a, b: tail(int((a & ~b).sum()), int((a != b).sum()))


def _sweep_cases() -> Iterator[tuple[Scores, Scores]]:
    yield {"a": [84.0, 76.0], "b": [82.0, 82.0]}, {"a": [83.0, 81.0], "b": [79.0, 81.0]}

    def draw(names: str) -> Scores:
        return {name: [round(random.gauss(80, 3), 2) for _ in range(3)] for name in names}

    for names in ("abc", "abcd", "abcde", "abcde", "abcdef", "abcdef"):
        yield draw(names), draw(names)


def _realistic_sweep() -> Case:
    return tuple(
        {f"setting {n}": [random.gauss(85, 2) for _ in range(10)] for n in range(60)}
        for _part in ("valid", "test")
    )


def _reporting(
    choose: Callable[[list[float]], float] = statistics.fmean,
    report: Callable[[list[float]], float] = statistics.fmean,
    choose_on: int = 0,
    report_on: int = 1,
) -> Callable[[Scores, Scores], float]:
    def final_score(valid: Scores, test: Scores) -> float:
        parts = valid, test
        return report(parts[report_on][max(valid, key=lambda name: choose(parts[choose_on][name]))])

    return final_score


EXERCISES = [
    Exercise(
        "standard_error",
        _score_cases,
        solved.my_standard_error,
        (
            Mistake(
                "spread_of_one_run",
                "That is how much one run varies. A mean of several runs varies less.",
                statistics.stdev,
            ),
            Mistake(
                "divided_by_n",
                "Your error shrinks too fast. It is the variance that falls in proportion to n.",
                lambda scores: statistics.stdev(scores) / len(scores),
            ),
            Mistake(
                "population_deviation",
                "Slightly too small. The scores' own mean lies closer to them than the true mean "
                "does: look at what you divide the sum of squares by.",
                lambda scores: statistics.pstdev(scores) / math.sqrt(len(scores)),
            ),
            Mistake(
                "variance",
                "That is the variance of the mean, which is in squared points.",
                lambda scores: solved.my_standard_error(scores) ** 2,
            ),
            Mistake(
                "variance_of_one_run",
                "That is the variance of one score. Two steps remain.",
                statistics.variance,
            ),
            Mistake(
                "n_minus_one_twice",
                "Slightly too large. n - 1 belongs in the variance of one score, and only there.",
                lambda scores: statistics.stdev(scores) / math.sqrt(len(scores) - 1),
            ),
            Mistake(
                "variance_over_root",
                "You start from the scores' variance, which is in squared points.",
                lambda scores: statistics.variance(scores) / math.sqrt(len(scores)),
            ),
        ),
        realistic=lambda: ([random.gauss(91.3, 0.1) for _ in range(100)],),
        hazard="Real scores lie close together and far from 0, so their squares agree in most "
        "digits. Subtract the mean before you square.",
    ),
    Exercise(
        "sign_test",
        _answer_cases,
        solved.my_sign_test,
        (
            Mistake(
                "exactly_that_many",
                "That is the chance of exactly so many wins. Even more wins would count too.",
                _with_counts(lambda wins, tosses: math.comb(tosses, wins) / 2**tosses),
            ),
            Mistake(
                "strictly_more",
                "You leave out the very result that was seen.",
                _with_counts(lambda wins, tosses: _tail(wins + 1, tosses)),
            ),
            Mistake(
                "last_term_missing",
                "You leave out the case in which A wins every toss. Where does your range end?",
                _with_counts(lambda wins, tosses: _tail(wins, tosses) - 0.5**tosses),
            ),
            Mistake(
                "other_tail",
                "That is the chance of so few wins for A, or of so many for B.",
                lambda a, b: solved.my_sign_test(b, a),
            ),
            Mistake(
                "complement",
                "That is the chance that A would win fewer texts than it did.",
                lambda a, b: 1 - solved.my_sign_test(a, b),
            ),
            Mistake(
                "ways_not_chance",
                "That is the number of ways. Out of how many, all equally likely?",
                _with_counts(lambda wins, tosses: _tail(wins, tosses) * 2**tosses),
            ),
            Mistake(
                "ties_tossed",
                "A text that both get right, or both get wrong, favours neither and is no toss.",
                lambda a, b: _tail(int((a & ~b).sum()), len(a)),
            ),
            Mistake(
                "all_right_answers",
                "You count every text that A gets right as a win, even where B is right too.",
                lambda a, b: _tail(int(a.sum()), len(a)),
            ),
        ),
        realistic=_realistic_answers,
        listable=lambda: (torch.arange(18) < 9, torch.arange(18) >= 9),
        hazard="A test set can give over a thousand tosses, and 2 to that power fits into no "
        "float and no tensor. Python's own integers have no limit, and one can be divided by "
        "another.",
    ),
    Exercise(
        "final_score_bug",
        _sweep_cases,
        solved.my_final_score,
        (
            Mistake(
                "validation_reported",
                "The choice is fair now, but the winner's validation score flatters it.",
                _reporting(report_on=0),
            ),
            Mistake(
                "parts_swapped",
                "The two parts have swapped roles. Which of them is there for making choices?",
                _reporting(choose_on=1, report_on=0),
            ),
            Mistake(
                "chosen_by_luckiest_seed",
                "You choose the setting with the one luckiest seed, not the best on average.",
                _reporting(choose=max),
            ),
            Mistake(
                "luckiest_seed_reported",
                "The choice is fair now, but you report its luckiest seed on the test part.",
                _reporting(report=max),
            ),
            Mistake(
                "lists_compared",
                "Python compares two lists by their first items, so only one seed chooses.",
                _reporting(choose=lambda scores: scores[0]),
            ),
        ),
        planted=_reporting(choose_on=1),
        realistic=_realistic_sweep,
    ),
]
