"""Dividing rows so that those with something in common stay together."""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

Row = TypeVar("Row")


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
    groups, rng = _linked_groups(list(rows), keys), random.Random(seed)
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
