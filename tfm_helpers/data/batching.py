"""From (text, label) pairs to padded batches of ids."""

import random
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from .vocabulary import PAD_ID, Vocabulary


def pad(sequences: Sequence[Sequence[int]], length: int | None = None) -> Tensor:
    """Lists of ids -> (batch, length). Cut or pad each to `length`, or else pad to the longest."""
    if any(isinstance(ids, int | str) for ids in sequences):
        raise ValueError("pad takes a list of lists of ids, such as [vocab.encode(text)].")
    if length is None:
        length = max([1, *map(len, sequences)])
    if length < 1:
        raise ValueError(f"length must be at least 1; got {length}.")
    rows = [[*ids[:length], *[PAD_ID] * (length - len(ids))] for ids in sequences]
    return torch.tensor(rows, dtype=torch.long).view(len(rows), length)


class TextDataset(Dataset[tuple[list[int], int]]):
    """(text, label) pairs as (ids, class number) pairs, each text cut to `max_len` tokens.

    A label's class number is its place in `labels`; give every split the same list.
    """

    def __init__(
        self,
        rows: Iterable[tuple[Sequence[str], str]],
        vocab: Vocabulary,
        labels: Sequence[str],
        max_len: int = 128,
    ):
        if max_len < 1:
            raise ValueError(f"max_len must be at least 1; got {max_len}.")
        numbers = {label: i for i, label in enumerate(labels)}
        if len(numbers) != len(labels):
            raise ValueError("labels must name each class once. Try sorted(set(labels)).")
        self.items: list[tuple[list[int], int]] = []
        for text, label in rows:
            if label not in numbers:
                raise ValueError(f"The label {label!r} is not among the classes {list(labels)}.")
            self.items.append((vocab.encode(text[:max_len]), numbers[label]))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[list[int], int]:
        return self.items[index]


def collate(
    items: Sequence[tuple[list[int], int]], length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Items of a TextDataset -> ids (batch, length) and class numbers (batch,)."""
    return pad([ids for ids, _ in items], length), torch.tensor([number for _, number in items])


class BatchOrder:
    """Which rows go into which batch. A shuffled order differs in each epoch, as the seed says."""

    def __init__(self, lengths: list[int], batch_size: int, shuffle: bool, sort: bool, seed: int):
        self.lengths, self.batch_size, self.shuffle, self.sort = lengths, batch_size, shuffle, sort
        self.rng = random.Random(seed)

    def __len__(self) -> int:
        return -(-len(self.lengths) // self.batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        rows = list(range(len(self.lengths)))
        if self.shuffle:
            self.rng.shuffle(rows)
        if self.sort:
            # Sorting within pools, not the whole set, keeps batches different between epochs.
            pools = _chunks(rows, self.batch_size * 50)
            rows = [row for pool in pools for row in sorted(pool, key=self.lengths.__getitem__)]
        batches = _chunks(rows, self.batch_size)
        if self.shuffle:
            self.rng.shuffle(batches)
        yield from batches


def make_batches(
    dataset: TextDataset,
    batch_size: int = 32,
    *,
    shuffle: bool = False,
    sort_by_length: bool = False,
    pad_to: int | None = None,
    seed: int = 0,
) -> DataLoader:
    """A DataLoader of (ids, class numbers), padded to `pad_to` or else to each batch's longest.

    `sort_by_length` puts texts of similar length together, which leaves little to pad.
    It uses no worker processes, which fail in notebooks on Windows.
    """
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1; got {batch_size}.")
    if pad_to is not None and pad_to < 1:
        raise ValueError(f"pad_to must be at least 1; got {pad_to}.")
    if len(dataset) and isinstance(dataset[0][0], str):
        raise ValueError("make_batches needs ids. Pass TextDataset(rows, vocab, labels).")
    lengths = [len(dataset[i][0]) for i in range(len(dataset))]
    return DataLoader(
        dataset,
        batch_sampler=BatchOrder(lengths, batch_size, shuffle, sort_by_length, seed),
        collate_fn=partial(collate, length=pad_to),
        generator=torch.Generator().manual_seed(seed),  # leaves the global random state alone
    )


def _chunks(rows: list[int], size: int) -> list[list[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
