"""Scaled dot-product attention: a readable path that returns weights, and a fused one."""

import math
from contextlib import suppress

import torch
import torch.nn.functional as F
from torch import Tensor

from .masks import align_mask


def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, *, dropout: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Return the output, (..., queries, d_v), and the weights, (..., queries, keys).

    query is (..., queries, d_k), key (..., keys, d_k) and value (..., keys, d_v).
    A query that may attend to nothing gets zero weights and a zero output.
    """
    shape = _scores_shape(query, key, value)
    # scores = Q Kᵀ / √d_k. Dividing first keeps the product inside the range of fp16.
    scores = (query / math.sqrt(query.size(-1))) @ key.transpose(-2, -1)
    # weights = softmax(scores), where exp(−∞) = 0 removes the keys that are masked
    if mask is None:
        weights = scores.softmax(dim=-1)
    else:
        mask, empty = _open_empty_rows(align_mask(mask, shape))
        weights = scores.masked_fill(~mask, -math.inf).softmax(dim=-1).masked_fill(empty, 0)
    # output = weights V
    return F.dropout(weights, dropout) @ value, weights


def fused_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, *, dropout: float = 0.0
) -> Tensor:
    """The output of `attention` from PyTorch's fused kernel, which need not store the weights."""
    shape = _scores_shape(query, key, value)
    if mask is None:
        return F.scaled_dot_product_attention(query, key, value, dropout_p=dropout)
    mask = align_mask(mask, shape)
    mask, empty = _open_empty_rows(mask.expand(*mask.shape[:-1], shape[-1]))
    return F.scaled_dot_product_attention(query, key, value, mask, dropout).masked_fill(empty, 0)


def _open_empty_rows(mask: Tensor) -> tuple[Tensor, Tensor]:
    """A softmax over nothing but −∞ is 0/0. Unmask such rows, and say which to zero afterwards."""
    empty = ~mask.any(dim=-1, keepdim=True)
    return mask | empty, empty


def _scores_shape(query: Tensor, key: Tensor, value: Tensor) -> tuple[int, ...]:
    if (
        min(query.dim(), key.dim(), value.dim()) >= 2
        and query.size(-1) == key.size(-1)
        and key.size(-2) == value.size(-2)
    ):
        batch = query.shape[:-2]
        with suppress(RuntimeError):
            if not batch == key.shape[:-2] == value.shape[:-2]:
                batch = torch.broadcast_shapes(batch, key.shape[:-2])
                torch.broadcast_shapes(batch, value.shape[:-2])
            return (*batch, query.size(-2), key.size(-2))
    raise ValueError(
        "Attention needs query (..., queries, d_k), key (..., keys, d_k) and value "
        f"(..., keys, d_v); got {tuple(query.shape)}, {tuple(key.shape)} and {tuple(value.shape)}."
    )
