"""What an exercise is: random inputs, a right answer, and the wrong answers that people give."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

Case = tuple[object, ...]

# Hazards that several chapters share.
LARGE_SCORES = (
    "Training can make scores this large, and in float32 exp overflows above 88. "
    "What did the softmax of chapter 00 do about that?"
)
SMALL_PROBABILITIES = (
    "A trained model's logits can lie this far apart. Then exp overflows, and a small probability "
    "underflows to 0, whose logarithm is infinite. Can you work with logarithms all the way?"
)


@dataclass(frozen=True)
class Mistake:
    """A known wrong answer. An answer that behaves like `example` on every input has made it.

    `advice` says what went wrong and what to look at, and never gives the solution.
    """

    code: str
    advice: str
    example: Callable[..., object]


@dataclass(frozen=True)
class Exercise:
    """A function to write. `cases` yields tuples of arguments, the smallest first.

    It is called with torch and `random` seeded. `outputs` names the parts of a tuple result.
    `planted` is the faulty code that a find-the-bug exercise starts from.

    `realistic` makes one case of real size and range, and `hazard` says what goes wrong there.
    `constants` names the arguments for which an answer need not have the solution's gradients.
    """

    name: str
    cases: Callable[[], Iterable[Case]]
    solution: Callable[..., object]
    mistakes: tuple[Mistake, ...] = ()
    outputs: tuple[str, ...] = ()
    planted: Callable[..., object] | None = None
    tolerance: float = 1e-4
    realistic: Callable[[], Case] | None = None
    hazard: str = ""
    constants: tuple[str, ...] = ()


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


def growing(*shape: int, spread: float) -> Tensor:
    """Random numbers whose rows grow, from a standard deviation of 1 to one of `spread`."""
    return torch.randn(shape) * torch.linspace(1, spread, shape[-2])[:, None]


def matrix(rows: int, columns: int) -> Tensor:
    """Random weights that leave the numbers of a vector about as large as they were."""
    return torch.randn(rows, columns) / rows**0.5


def real_tokens(*lengths: int) -> Tensor:
    """The `keep` of a padded batch, (batch, longest length)."""
    return torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
