"""Splits that do not leak: class by class, or keeping related rows together."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate, pairwise

from ..core.text import Row, check_shares
from ..support.language import say
from ..support.rows import Rows, check_rows, listed, same_text_key


def stratified_split(
    rows: Iterable[tuple[str, str]], shares: Sequence[float] = (8, 1, 1), *, seed: int = 0
) -> list[Rows]:
    """Cut every class of (text, label) pairs in the ratio of `shares`. No row is lost.

    Copies of a text count as one and go to the same part, even if they differ in case, width,
    spacing or label. The first part gets every class, so a class of one row is only trained on.
    """
    check_shares(shares)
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
            say(
                "{texts} different texts in {classes} classes are too few to fill {parts} parts "
                "in the ratio {shares}. Add rows, or use more even shares.",
                texts=len(copies),
                classes=len(sizes),
                parts=len(shares),
                shares=tuple(shares),
            )
        )
    flat = [[row for group in part for row in group] for part in parts]
    return [rng.sample(part, len(part)) for part in flat]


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


def grouped_split(
    rows: Iterable[Row],
    keys: Callable[[Row], Iterable[Hashable]],
    held_out: Sequence[int],
    *,
    seed: int = 0,
) -> list[list[Row]]:
    """Return a training part, and then one part for each number of rows in `held_out`.

    `keys(row)` gives what must not cross between parts, such as a pair's two sentences. Rows that
    share a key stay together, also through a chain of other rows. No row is lost, and no group is
    cut: a held-out part falls short if none of the remaining groups fits into it.
    """
    if not isinstance(held_out, Sequence) or not all(
        isinstance(n, int) and n > 0 for n in held_out
    ):
        raise ValueError(
            f"held_out must list numbers of rows, such as (500, 1000); got {held_out!r}."
        )
    groups, rng = _linked_groups(listed(rows, "rows"), keys), random.Random(seed)
    rng.shuffle(groups)
    train: list[Row] = []
    parts: list[list[Row]] = [[] for _ in held_out]
    for group in groups:
        with_room = (p for p, n in zip(parts, held_out, strict=True) if len(p) + len(group) <= n)
        next(with_room, train).extend(group)
    if not train or not all(parts):
        raise ValueError(
            f"{sum(map(len, groups))} rows in {len(groups)} groups cannot fill held-out parts of "
            f"{tuple(held_out)} rows and leave some for training. Add rows, change those sizes, "
            "or use keys that fewer rows share."
        )
    return [rng.sample(part, len(part)) for part in (train, *parts)]


def _linked_groups(rows: list[Row], keys: Callable[[Row], Iterable[Hashable]]) -> list[list[Row]]:
    """Each row points to another of its group, and the group's leader points to itself."""
    points_to = list(range(len(rows)))

    def leader(i: int) -> int:
        while points_to[i] != i:
            points_to[i] = points_to[points_to[i]]  # shortens the way for the next time
            i = points_to[i]
        return i

    first_with: dict[Hashable, int] = {}
    for i, row in enumerate(rows):
        row_keys = keys(row)
        if isinstance(row_keys, str) or not isinstance(row_keys, Iterable):
            raise ValueError("keys must return a list of keys. For a single one, return [key].")
        for key in row_keys:
            points_to[leader(i)] = leader(first_with.setdefault(key, i))
    groups: dict[int, list[Row]] = defaultdict(list)
    for i, row in enumerate(rows):
        groups[leader(i)].append(row)
    return list(groups.values())
