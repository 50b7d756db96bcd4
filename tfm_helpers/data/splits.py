"""Dividing rows into a training, a validation and a test part."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

from .rows import Rows, check_rows, same_text_key

Row = TypeVar("Row")


def split(
    rows: Iterable[Row], shares: Sequence[float] = (8, 1, 1), *, seed: int = 0
) -> list[list[Row]]:
    """Shuffle the rows and cut them in the ratio of `shares`. Duplicates are not looked for."""
    _check_shares(shares)
    shuffled = list(rows)
    random.Random(seed).shuffle(shuffled)
    cuts = [round(len(shuffled) * share / sum(shares)) for share in accumulate(shares, initial=0)]
    return [shuffled[start:end] for start, end in pairwise(cuts)]


def stratified_split(
    rows: Iterable[tuple[str, str]], shares: Sequence[float] = (8, 1, 1), *, seed: int = 0
) -> list[Rows]:
    """Cut every class of (text, label) pairs in the ratio of `shares`. No row is lost.

    Copies of a text count as one and go to the same part, even if they differ in case, width,
    spacing or label. The first part gets every class, so a class of one row is only trained on.
    """
    _check_shares(shares)
    pairs, rng = check_rows(rows, "rows"), random.Random(seed)
    copies: dict[str, Rows] = defaultdict(list)
    for text, label in pairs:
        copies[same_text_key(text)].append((text, label))

    sizes = Counter(label for _, label in pairs)
    classes: dict[str, list[Rows]] = defaultdict(list)
    for group in rng.sample(list(copies.values()), len(copies)):
        classes[min((label for _, label in group), key=sizes.__getitem__)].append(group)

    parts: list[list[Rows]] = [[] for _ in shares]
    for groups in sorted(classes.values(), key=len):
        counts = _counts(len(groups), shares, [len(part) for part in parts])
        for part, (start, end) in zip(parts, pairwise(accumulate(counts, initial=0)), strict=True):
            part += groups[start:end]
    _move_missing_classes(parts)
    if not all(parts):
        raise ValueError(
            f"{len(copies)} different texts in {len(sizes)} classes are too few to fill "
            f"{len(shares)} parts in the ratio {tuple(shares)}. Add rows, or use more even shares."
        )
    flat = [[row for group in part for row in group] for part in parts]
    return [rng.sample(part, len(part)) for part in flat]


def _check_shares(shares: Sequence[float]) -> None:
    if not shares or not all(0 < share < math.inf for share in shares):
        raise ValueError(f"shares must be positive numbers, such as (8, 1, 1); got {shares}.")


def _counts(size: int, shares: Sequence[float], so_far: list[int]) -> list[int]:
    """Round each part's share of one class down, and give the rest to the parts most behind."""
    exact = [size * share / sum(shares) for share in shares]
    counts = [math.floor(amount + 1e-9) for amount in exact]
    if counts[0] == 0:
        counts[0] = 1
    due = [(sum(so_far) + size) * share / sum(shares) for share in shares]
    short = [part for part, amount in enumerate(exact) if counts[part] < amount - 1e-9]
    short.sort(key=lambda part: (so_far[part] + counts[part]) / due[part])
    for part in short[: size - sum(counts)]:
        counts[part] += 1
    return counts


def _move_missing_classes(parts: list[list[Rows]]) -> None:
    """A class whose every text also has a rarer label may have missed the first part."""
    present = {label for group in parts[0] for _, label in group}
    for part in parts[1:]:
        for group in list(part):
            if missing := {label for _, label in group} - present:
                part.remove(group)
                parts[0].append(group)
                present |= missing
