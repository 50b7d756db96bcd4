"""Dividing rows into a training, a validation and a test part."""

import random
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

Row = TypeVar("Row")


def split(
    rows: Iterable[Row], shares: Sequence[float] = (8, 1, 1), *, seed: int = 0
) -> list[list[Row]]:
    """Shuffle the rows and cut them in the ratio of `shares`. Duplicates are not looked for."""
    if not shares or min(shares) <= 0:
        raise ValueError(f"shares must be positive numbers, such as (8, 1, 1); got {shares}.")
    shuffled = list(rows)
    random.Random(seed).shuffle(shuffled)
    cuts = [round(len(shuffled) * share / sum(shares)) for share in accumulate(shares, initial=0)]
    return [shuffled[start:end] for start, end in pairwise(cuts)]
