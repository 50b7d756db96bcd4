"""Vectors for pairs and triples of neighbouring tokens, to add to the tokens' own."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BASE = 2**21  # three ids below this fit into one 64-bit number


def common_ngrams(
    sequences: Iterable[Sequence[int]],
    longest: int = 3,
    max_size: int = 100_000,
    *,
    min_counts: tuple[int, int] = (2, 3),
) -> Tensor:
    """The pairs of ids and the triples that are seen `min_counts` times, commonest first.

    The result is (ngrams, 3), and a pair ends in 0. Pass training texts only.
    """
    if longest not in (2, 3) or max_size < 0:
        raise ValueError(
            f"longest must be 2 or 3, and max_size 0 or more; got {longest}, {max_size}."
        )
    joined = torch.tensor([0, *(i for ids in sequences for i in (*ids, 0))])
    keys, counts = _keys_at(joined[None])[..., : longest - 1].unique(return_counts=True)
    often = (keys > 0) & (counts >= torch.where(keys % BASE == 0, *min_counts))
    keys = keys[often][counts[often].argsort(descending=True, stable=True)][:max_size]
    return torch.stack([keys // BASE**2, keys // BASE % BASE, keys % BASE], dim=1)


class NgramEmbedding(nn.Module):
    """`find` gives the rows of the n-grams that start at each token, and a call sums them."""

    ngrams: Tensor
    keys: Tensor

    def __init__(self, ngrams: Tensor, d_model: int):
        super().__init__()
        if ngrams.dim() != 2 or ngrams.size(1) != 3 or ngrams.dtype != torch.long:
            raise ValueError("ngrams must be integers of shape (ngrams, 3), from common_ngrams.")
        self.register_buffer("ngrams", ngrams.clone())
        self.register_buffer("keys", self._sorted_keys(), persistent=False)
        self.table = nn.Embedding(len(self.keys), d_model)

    def find(self, ids: Tensor) -> Tensor:
        """(batch, length) ids -> (batch, length, 2) rows, by binary search."""
        keys = _keys_at(ids.long())
        rows = torch.searchsorted(self.keys, keys).clamp(max=len(self.keys) - 1)
        return rows * (self.keys[rows] == keys)

    def forward(self, rows: Tensor) -> Tensor:
        return (self.table(rows) * (rows != 0).unsqueeze(-1)).sum(dim=-2)

    def _sorted_keys(self) -> Tensor:
        """One number for each row of the table. Row 0 stands for "not listed"."""
        return F.pad(_key(*self.ngrams.unbind(dim=1)), (1, 0)).sort().values

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self.keys = self._sorted_keys()


def _key(first: Tensor, second: Tensor, third: Tensor | int) -> Tensor:
    return (first * BASE + second) * BASE + third


def _keys_at(ids: Tensor) -> Tensor:
    """The numbers of the pair and the triple that start at each place, or 0 if padding is in it."""
    first, second, third = F.pad(ids, (0, 2)).unfold(1, 3, 1).unbind(dim=-1)
    pair = _key(first, second, 0) * ((first != 0) & (second != 0))
    return torch.stack([pair, (pair + third) * ((pair != 0) & (third != 0))], dim=-1)
