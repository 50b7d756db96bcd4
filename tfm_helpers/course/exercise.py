"""What an exercise is: random inputs, a right answer, and the wrong answers that people give.

Below the three classes stands what the exercises of several chapters share.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

Case = tuple[object, ...]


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
    If the result can be had by listing every possibility, `listable` makes a case with 2 ** 18.

    If `solution` is a module's class, a case is the settings for `__init__`, as a dict, and then
    the arguments of `forward`. Where several results are right, `through` wraps each function in
    one whose results must agree. A `retired` exercise stands in no chapter, only in older copies.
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
    listable: Callable[[], Case] | None = None
    through: Callable[[Callable[..., Any]], Callable[..., object]] | None = None
    retired: bool = False


@dataclass(frozen=True)
class Question:
    """A choice among named answers. `wrong` maps each other choice to why it does not fit.

    `leads` has a sentence to say before that, where the reason is quoted from another table.
    """

    name: str
    right: str
    explanation: str
    wrong: dict[str, str]
    leads: dict[str, str] = field(default_factory=dict)


# ---- Inputs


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


def realistic_attention() -> tuple[Tensor, Tensor, Tensor]:
    """The first query's scores are small, and the last one's are in the hundreds."""
    return growing(2, 12, 64, spread=80), torch.randn(2, 48, 64), torch.randn(2, 48, 64)


def realistic_projections() -> tuple[Tensor, Tensor, Tensor]:
    """w_q, w_k and w_v, of which the first two have grown in training."""
    return 7 * matrix(64, 32), 7 * matrix(64, 32), matrix(64, 32)


# ---- Hazards and mistakes

LARGE_SCORES = (
    "Training can make scores this large, and in float32 exp overflows above 88. "
    "What did the softmax of chapter 00 do about that?"
)
SMALL_PROBABILITIES = (
    "A trained model's logits can lie this far apart. Then exp overflows, and a small probability "
    "underflows to 0, whose logarithm is infinite. Can you work with logarithms all the way?"
)


def variant(module: type, **methods: Callable[..., object]) -> type:
    """A module's class with other methods, as the example of a mistake."""
    return type(module.__name__, (module,), methods)


Weigh = Callable[[Tensor, int], Tensor]

# The usual ways to get from scores to weights wrongly.
WRONG_WEIGHTS: dict[str, tuple[str, Weigh]] = {
    "no_scaling": (
        "The scores reach the softmax unscaled. Look at what step 2 divides them by.",
        lambda scores, d_k: scores.softmax(-1),
    ),
    "scaled_by_d_k": (
        "The scores are divided by too much. How fast does their spread grow with d_k?",
        lambda scores, d_k: (scores / d_k).softmax(-1),
    ),
    "multiplied_by_scale": (
        "Your scaling spreads the scores further apart. It is meant to bring them closer.",
        lambda scores, d_k: (scores * math.sqrt(d_k)).softmax(-1),
    ),
    "scaled_after_softmax": (
        "The weights of a query no longer sum to 1. Look at the order of scaling and softmax.",
        lambda scores, d_k: scores.softmax(-1) / math.sqrt(d_k),
    ),
    "softmax_over_queries": (
        "The columns of your weights sum to 1, not the rows. Which axis lists the keys?",
        lambda scores, d_k: (scores / math.sqrt(d_k)).softmax(-2),
    ),
    "no_softmax": (
        "Your weights are still scores: some are negative, and they do not sum to 1.",
        lambda scores, d_k: scores / math.sqrt(d_k),
    ),
    "scaled_by_length": (
        "Your scale depends on how many keys there are. Which size is d_k?",
        lambda scores, d_k: (scores / math.sqrt(scores.size(-1))).softmax(-1),
    ),
}
