"""From texts to batches of ids (chapters 04 and 08).

texts → split → Vocabulary.build(training texts) → TextDataset → make_batches → (ids, classes)
"""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Self, TypeVar, cast

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..support.rows import listed, refuse_table

PAD_ID, UNK_ID = 0, 1
PAD, UNK = "<pad>", "<unk>"

Row = TypeVar("Row")
IdPair = tuple[Sequence[int], Sequence[int]]


class Vocabulary:
    """`<pad>` is 0 and `<unk>` is 1. A text is a string of characters, or a list of tokens."""

    def __init__(self, tokens: Iterable[str]):
        self.tokens = list(tokens)
        self._ids = {token: i for i, token in enumerate(self.tokens)}
        _check_tokens(self.tokens)

    @classmethod
    def build(
        cls,
        texts: Iterable[Sequence[str]],
        min_freq: int = 2,
        *,
        max_size: int | None = None,
        specials: Sequence[str] = (),
    ) -> Self:
        """Keep the tokens seen `min_freq` times or more, commonest first. Pass training texts only.

        `specials`, such as "<bos>", take the ids from 2 on. `max_size` counts every entry.
        """
        _check_build(texts, specials, max_size)
        reserved = [PAD, UNK, *specials]
        counts = Counter(token for text in texts for token in text)
        common = [token for token, n in counts.items() if n >= min_freq and token not in reserved]
        common.sort(key=lambda token: (-counts[token], token))
        return cls((reserved + common)[:max_size])

    def encode(self, text: Sequence[str]) -> list[int]:
        return [self[token] for token in text]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """The tokens for a list or a one-dimensional tensor of ids, without the padding."""
        return [self.tokens[i] for i in _checked_ids(ids, len(self)) if i != PAD_ID]

    def __getitem__(self, token: str) -> int:
        _check_token(token)
        return self._ids.get(token, UNK_ID)

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self)} tokens: {' '.join(self.tokens[:8])} ...)"


def split(
    rows: Iterable[Row], shares: Sequence[float] = (8, 1, 1), *, seed: int = 0
) -> list[list[Row]]:
    """Shuffle the rows and cut them in the ratio of `shares`. Duplicates are not looked for."""
    check_shares(shares)
    shuffled = listed(rows, "rows")
    random.Random(seed).shuffle(shuffled)
    cuts = [round(len(shuffled) * share / sum(shares)) for share in accumulate(shares, initial=0)]
    return [shuffled[start:end] for start, end in pairwise(cuts)]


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
        rows = _checked_examples(rows, labels, max_len)
        numbers = {label: i for i, label in enumerate(labels)}
        self.items = [(vocab.encode(text[:max_len]), numbers[label]) for text, label in rows]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[list[int], int]:
        return self.items[index]


def pad(sequences: Sequence[Sequence[int]], length: int | None = None) -> Tensor:
    """Lists of ids -> (batch, length). Cut or pad each to `length`, or else pad to the longest."""
    _check_sequences(sequences, length)
    if length is None:
        length = max([1, *map(len, sequences)])
    rows = [[*ids[:length], *[PAD_ID] * (length - len(ids))] for ids in sequences]
    return torch.tensor(rows, dtype=torch.long).view(len(rows), length)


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
    _check_positive(batch_size=batch_size, pad_to=pad_to)
    _check_encoded(dataset)
    lengths = [len(dataset[i][0]) for i in range(len(dataset))]
    return DataLoader(
        dataset,
        batch_sampler=BatchOrder(lengths, batch_size, shuffle, sort_by_length, seed),
        collate_fn=partial(collate, length=pad_to),
        generator=torch.Generator().manual_seed(seed),  # leaves the global random state alone
    )


def collate(
    items: Sequence[tuple[list[int], int]], length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Items of a TextDataset -> ids (batch, length) and class numbers (batch,)."""
    return pad([ids for ids, _ in items], length), torch.tensor([number for _, number in items])


def make_pair_batches(
    pairs: Iterable[IdPair], batch_size: int = 32, *, shuffle: bool = False, seed: int = 0
) -> DataLoader:
    """A DataLoader of (source, target), each padded to its longest row.

    Pairs of similar length go together, which leaves little to pad and changes their order.
    """
    _check_positive(batch_size=batch_size)
    items = _checked_pairs(pairs)
    # The target's length decides first, because a padded target position costs the most.
    longest = max((len(source) for source, _ in items), default=0)
    lengths = [len(target) * (longest + 1) + len(source) for source, target in items]
    return DataLoader(
        cast(Dataset[IdPair], items),
        batch_sampler=BatchOrder(lengths, batch_size, shuffle, True, seed),
        collate_fn=collate_pairs,
        generator=torch.Generator().manual_seed(seed),  # leaves the global random state alone
    )


def collate_pairs(pairs: Sequence[IdPair]) -> tuple[Tensor, Tensor]:
    return pad([source for source, _ in pairs]), pad([target for _, target in pairs])


class BatchOrder:
    """Which rows go into which batch. A shuffled order differs in each epoch, as the seed says."""

    def __init__(self, lengths: list[int], batch_size: int, shuffle: bool, sort: bool, seed: int):
        self.lengths, self.batch_size, self.shuffle, self.sort = lengths, batch_size, shuffle, sort
        self.rng = random.Random(seed)

    def __len__(self) -> int:
        return math.ceil(len(self.lengths) / self.batch_size)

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


def _chunks(rows: list[int], size: int) -> list[list[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


# ---- Guards: they explain bad input, and hold no maths.


def check_shares(shares: Sequence[float]) -> None:
    if not shares or not all(0 < share < math.inf for share in shares):
        raise ValueError(f"shares must be positive numbers, such as (8, 1, 1); got {shares}.")


def _check_positive(**numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < 1:
            raise ValueError(f"{name} must be at least 1; got {number}.")


def _check_tokens(tokens: list[str]) -> None:
    if tokens[:2] != [PAD, UNK] or len(set(tokens)) != len(tokens):
        raise ValueError(
            f"The tokens must start with {PAD} and {UNK}, and none may repeat. "
            "To make a vocabulary from texts, use Vocabulary.build(texts)."
        )


def _check_build(texts: object, specials: Sequence[str], max_size: int | None) -> None:
    refuse_table(texts, "texts")
    if isinstance(texts, str):
        raise ValueError("texts must be a list of texts. For a single one, pass [text].")
    if isinstance(specials, str):
        raise ValueError(f"specials must be a list of tokens, such as [{specials!r}].")
    if max_size is not None and max_size < len(reserved := [PAD, UNK, *specials]):
        raise ValueError(f"max_size must leave room for {reserved}; got {max_size}.")


def _check_token(token: object) -> None:
    if not isinstance(token, str):
        raise ValueError(
            f"A token is a string; got {token!r:.60}. For the token of an id, use tokens[id]."
        )


def _checked_ids(ids: Iterable[int], size: int) -> list[int]:
    if getattr(ids, "ndim", 1) != 1:
        raise ValueError("decode takes one sequence of ids. For a batch, decode each row.")
    numbers = [int(i) for i in ids]
    if any(not 0 <= i < size for i in numbers):
        raise ValueError(f"This vocabulary has the ids 0 to {size - 1}; got {numbers}.")
    return numbers


def _checked_examples(
    rows: Iterable[tuple[Sequence[str], str]], labels: Sequence[str], max_len: int
) -> list[tuple[Sequence[str], str]]:
    _check_positive(max_len=max_len)
    rows, known = listed(rows, "rows"), set(labels)
    if len(known) != len(labels):
        raise ValueError("labels must name each class once. Try sorted(set(labels)).")
    for _, label in rows:
        if label not in known:
            raise ValueError(f"The label {label!r} is not among the classes {list(labels)}.")
    return rows


def _check_sequences(sequences: Sequence[Sequence[int]], length: int | None) -> None:
    if any(isinstance(ids, int | str) for ids in sequences):
        raise ValueError("pad takes a list of lists of ids, such as [vocab.encode(text)].")
    _check_positive(length=length)


def _check_encoded(dataset: TextDataset) -> None:
    refuse_table(dataset, "dataset")
    if len(dataset) and isinstance(dataset[0][0], str):
        raise ValueError("make_batches needs ids. Pass TextDataset(rows, vocab, labels).")


def _checked_pairs(pairs: Iterable[IdPair]) -> list[IdPair]:
    items = listed(pairs, "pairs")
    if any(len(pair) != 2 or any(isinstance(side, str | int) for side in pair) for pair in items):
        raise ValueError(
            "make_pair_batches needs (source ids, target ids) pairs. Encode each text first."
        )
    return items
