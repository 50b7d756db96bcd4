"""What an exercise is: random inputs, a right answer, and the wrong answers that people give."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Mistake:
    """A known wrong answer. An answer that behaves like `example` on every input has made it.

    `advice` says what went wrong and what to look at, and never gives the solution.
    """

    code: str
    advice: str
    example: Callable[..., Any]


@dataclass(frozen=True)
class Exercise:
    """A function to write. `cases` yields tuples of arguments, the smallest first.

    It is called with torch and `random` seeded. `outputs` names the parts of a tuple result.
    `planted` is the faulty code that a find-the-bug exercise starts from.
    """

    name: str
    cases: Callable[[], Iterable[tuple[Any, ...]]]
    solution: Callable[..., Any]
    mistakes: tuple[Mistake, ...] = ()
    outputs: tuple[str, ...] = ()
    planted: Callable[..., Any] | None = None
    tolerance: float = 1e-4


@dataclass(frozen=True)
class Question:
    """A choice among named answers. `wrong` maps each other choice to why it does not fit."""

    name: str
    right: str
    explanation: str
    wrong: dict[str, str]


def numbers(*shape: int) -> Tensor:
    """Random numbers with one decimal place, which a reader can follow on paper."""
    return torch.randint(-20, 21, shape) / 10
