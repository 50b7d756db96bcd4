"""From (source ids, target ids) pairs to padded batches for an encoder-decoder."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from .batching import BatchOrder, pad

IdPair = tuple[Sequence[int], Sequence[int]]


def make_pair_batches(
    pairs: Iterable[IdPair], batch_size: int = 32, *, shuffle: bool = False, seed: int = 0
) -> DataLoader:
    """A DataLoader of (source, target), each padded to its longest row.

    Pairs of similar length go together, which leaves little to pad and changes their order.
    """
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1; got {batch_size}.")
    items: Any = list(pairs)
    if any(len(pair) != 2 or any(isinstance(side, str | int) for side in pair) for pair in items):
        raise ValueError(
            "make_pair_batches needs (source ids, target ids) pairs. Encode each text first."
        )
    # The target's length decides first, because a padded target position costs the most.
    longest = max((len(source) for source, _ in items), default=0)
    lengths = [len(target) * (longest + 1) + len(source) for source, target in items]
    return DataLoader(
        items,
        batch_sampler=BatchOrder(lengths, batch_size, shuffle, True, seed),
        collate_fn=collate_pairs,
        generator=torch.Generator().manual_seed(seed),  # leaves the global random state alone
    )


def collate_pairs(pairs: Sequence[IdPair]) -> tuple[Tensor, Tensor]:
    return pad([source for source, _ in pairs]), pad([target for _, target in pairs])
