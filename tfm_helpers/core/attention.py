"""Attention: each query takes a weighted mean of the values (chapters 02, 03, 06 and 10).

    weights = softmax(Q Kᵀ / √d_k)      with the masked scores set to −∞
    output  = weights V

    head_i    = attention(query W_q^i, key W_k^i, value W_v^i)
    multihead = join(head_1, …, head_h) W_o

A mask is boolean, and True always means "may attend".
"""

import copy
import math
from contextlib import suppress
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .positions import rope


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
        mask = align_mask(mask, shape)
        # A softmax over nothing but −∞ would be 0 / 0. So a query that may see no key keeps its
        # scores, and its weights are set to zero afterwards.
        empty = ~mask.any(dim=-1, keepdim=True)
        scores = scores.masked_fill(~mask & ~empty, -math.inf)
        weights = scores.softmax(dim=-1).masked_fill(empty, 0)
    # output = weights V
    return F.dropout(weights, dropout) @ value, weights


def fused_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, *, dropout: float = 0.0
) -> Tensor:
    """The output of `attention` from PyTorch's fused kernel, which need not store the weights.

    The models call this one unless they are asked for the weights. The maths is the same.
    """
    shape = _scores_shape(query, key, value)
    if mask is None:
        return F.scaled_dot_product_attention(query, key, value, dropout_p=dropout)
    mask = align_mask(mask, shape)
    mask = mask.expand(*mask.shape[:-1], shape[-1])
    empty = ~mask.any(dim=-1, keepdim=True)  # the queries that may see no key, as above
    output = F.scaled_dot_product_attention(query, key, value, mask | empty, dropout)
    return output.masked_fill(empty, 0)


# ---- Masks (chapter 06)


def padding_mask(ids: Tensor, pad_id: int = 0) -> Tensor:
    """(batch, length) ids -> (batch, 1, length): every query may see the real tokens only."""
    _check_ids(ids)
    return (ids != pad_id).unsqueeze(1)


def subsequent_mask(size: int, *, past: int = 0, device: torch.device | None = None) -> Tensor:
    """The causal mask, (1, size, size): each position sees itself and what came before.

    With `past` earlier tokens in a cache it is (1, size, past + size), and all of those are seen.
    """
    _check_counts(size, past)
    return torch.ones(1, size, past + size, dtype=torch.bool, device=device).tril(past)


def masked_mean(x: Tensor, keep: Tensor) -> Tensor:
    """Average x, (batch, length, width), over the positions where keep, (batch, length), is True.

    A row with nothing to keep gives zeros.
    """
    _check_keep(x, keep)
    keep = keep.unsqueeze(-1)
    precise = torch.promote_types(x.dtype, torch.float32)  # a long sum can overflow fp16
    total = x.masked_fill(~keep, 0).sum(dim=1, dtype=precise)
    mean = total / keep.sum(dim=1).clamp(min=1)
    return mean.to(x.dtype) if x.is_floating_point() else mean


# ---- Heads (chapter 03)


def split_heads(x: Tensor, nhead: int) -> Tensor:
    """(batch, length, d_model) -> (batch, nhead, length, d_k)"""
    return x.unflatten(-1, (nhead, _head_width(x.size(-1), nhead))).transpose(-3, -2)


def join_heads(x: Tensor) -> Tensor:
    """(batch, nhead, length, d_k) -> (batch, length, d_model)"""
    return x.transpose(-3, -2).flatten(-2)


class MultiHeadAttention(nn.Module):
    """`nhead` attentions side by side, each `d_model // nhead` wide.

    With `rope=True`, queries and keys are rotated by their positions (chapter 04).
    """

    def __init__(self, d_model: int, nhead: int, dropout: float = 0.0, *, rope: bool = False):
        super().__init__()
        _check_heads(d_model, nhead, dropout, rope)
        self.d_model, self.nhead, self.dropout, self.rope = d_model, nhead, dropout, rope
        self.w_q = nn.Linear(d_model, d_model)
        self.w_k = nn.Linear(d_model, d_model)
        self.w_v = nn.Linear(d_model, d_model)
        self.w_o = nn.Linear(d_model, d_model)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None = None,
        *,
        return_weights: bool = False,
        cache: "KeyValueCache | None" = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Return (batch, queries, d_model). The mask broadcasts to (batch, queries, keys).

        With `return_weights`, return (output, weights), with weights (batch, nhead, queries, keys).
        """
        _check_inputs(self.d_model, query, key, value)
        # One product projects for all the heads. Each result is (batch, nhead, length, d_k).
        q = split_heads(self.w_q(query), self.nhead)
        k = split_heads(self.w_k(key), self.nhead)
        v = split_heads(self.w_v(value), self.nhead)
        if self.rope:  # The new tokens stand after those whose keys are in the cache.
            start = cache.layers[self][0].size(2) if cache and self in cache.layers else 0
            q, k = rope(q, start), rope(k, start)
        if cache is not None:  # Only when generating: the earlier tokens' keys and values join in.
            k, v = cache.extend(self, k, v)
        dropout = self.dropout if self.training else 0.0
        # head_i = attention(q_i, k_i, v_i), and output = join(head_1, …, head_h) W_o
        if return_weights:
            heads, weights = attention(q, k, v, mask, dropout=dropout)
            return self.w_o(join_heads(heads)), weights
        heads = fused_attention(q, k, v, mask, dropout=dropout)
        return self.w_o(join_heads(heads))

    @classmethod
    def from_torch(cls, module: nn.MultiheadAttention) -> Self:
        """A copy of PyTorch's module. The copy is batch first, and takes our kind of mask."""
        _check_plain(module)
        ours = cls(module.embed_dim, module.num_heads, module.dropout).to(module.in_proj_weight)
        # PyTorch stacks W_q, W_k and W_v in one matrix.
        weights = [*module.in_proj_weight.chunk(3), module.out_proj.weight]
        if module.in_proj_bias is None:
            biases = [module.in_proj_weight.new_zeros(module.embed_dim)] * 4
        else:
            biases = [*module.in_proj_bias.chunk(3), module.out_proj.bias]
        linears = [ours.w_q, ours.w_k, ours.w_v, ours.w_o]
        for linear, weight, bias in zip(linears, weights, biases, strict=True):
            linear.load_state_dict({"weight": weight, "bias": bias})
        return ours.train(module.training)


# ---- The key-value cache (chapter 10)


class KeyValueCache:
    """The ids that a causal model has read, and each attention's keys and values for them.

    Start with an empty one for each batch of sequences, and use it with one model only.
    """

    def __init__(self) -> None:
        self.ids: Tensor | None = None  # (batch, length)
        self.layers: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # (batch, nhead, length, d_k)
        self._stores: dict[Tensor, Tensor] = {}  # for each of those, the longer one that it begins

    @property
    def length(self) -> int:
        """How many positions have been read."""
        return 0 if self.ids is None else self.ids.size(1)

    def extend_ids(self, ids: Tensor) -> Tensor:
        """Remember new ids, and return all so far."""
        _check_same_batch(self.ids, ids)
        self.ids = ids.clone() if self.ids is None else torch.cat([self.ids, ids], dim=1)
        return self.ids

    def extend(self, layer: nn.Module, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Remember a layer's new keys and values, and return all so far."""
        if layer in self.layers:
            old_key, old_value = self.layers[layer]
            key, value = self._append(old_key, key), self._append(old_value, value)
        else:  # laid out as those of later steps are, so that one compiled graph serves all
            key, value = (x.clone(memory_format=torch.contiguous_format) for x in (key, value))
        self.layers[layer] = key, value
        return key, value

    def _append(self, old: Tensor, new: Tensor) -> Tensor:
        """torch.cat([old, new], dim=2), but written into room that was set aside for it."""
        if torch.is_grad_enabled() or torch.compiler.is_compiling():  # These need new tensors.
            return torch.cat([old, new], dim=2)
        if not new.size(2):
            return old
        start, end = old.size(2), old.size(2) + new.size(2)
        store = self._stores.pop(old, None)
        if store is None or store.size(2) < end:  # Only then are the old tokens copied.
            with torch.inference_mode(False):  # or it could be written to in that mode only
                store = new.new_empty(*new.shape[:2], end + min(end, 256), new.size(3))
            store[:, :, :start] = old
        store[:, :, start:end] = new
        filled = store[:, :, :end]
        self._stores[filled] = store
        return filled

    def select(self, rows: Tensor) -> None:
        """Keep these rows of the batch, in this order. A row may be named twice, or not at all."""
        if self.ids is not None:
            self.ids = self.ids[rows]
        self.layers = {layer: (k[rows], v[rows]) for layer, (k, v) in self.layers.items()}
        self._stores = {}

    def copy(self) -> Self:
        """A cache to continue from here while this one stays as it is. No tensor is copied."""
        twin = copy.copy(self)
        twin.layers, twin._stores = dict(self.layers), {}
        return twin


# ---- Guards: they explain bad input, and hold no maths.


def align_mask(mask: Tensor, scores_shape: tuple[int, ...]) -> Tensor:
    """Check a mask, and give it as many axes as the scores have."""
    if mask.dtype != torch.bool:
        raise ValueError(
            f"The mask must be boolean, with True meaning may attend, but it is {mask.dtype}. "
            "If it holds ones and zeros, pass mask.bool()."
        )
    given, axes = tuple(mask.shape), len(scores_shape)
    if axes > 2 and given == scores_shape[-2:] and given[0] == scores_shape[0] > 1:
        raise ValueError(
            f"A mask of shape {given} could be (batch, keys) or (queries, keys), since there are "
            f"{given[0]} of each. For padding, pass padding_mask(ids) or mask[:, None]. For one "
            "mask that the whole batch shares, pass mask[None]."
        )
    if mask.dim() == 3:  # its first axis is the batch, and must not meet the heads
        for _ in range(axes - 3):
            mask = mask.unsqueeze(1)
    while mask.dim() > axes and mask.size(0) == 1:
        mask = mask[0]
    mask = mask[(None,) * (axes - mask.dim())]
    if mask.dim() > axes or any(
        have not in (1, need) for have, need in zip(mask.shape, scores_shape, strict=True)
    ):
        raise ValueError(
            f"A mask of shape {given} does not fit scores of shape {scores_shape}. It must "
            "broadcast to (batch, queries, keys); padding_mask and subsequent_mask make such masks."
        )
    return mask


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


def _head_width(d_model: int, nhead: int) -> int:
    if nhead < 1 or d_model < 1 or d_model % nhead:
        raise ValueError(
            f"d_model={d_model} cannot be shared equally among nhead={nhead} heads. "
            "Choose a positive nhead that divides d_model."
        )
    return d_model // nhead


def _check_ids(ids: Tensor) -> None:
    if ids.dim() != 2:
        raise ValueError(
            f"ids must be (batch, length), but has shape {tuple(ids.shape)}. "
            "For a single sequence, use ids[None]."
        )


def _check_counts(size: int, past: int) -> None:
    if size < 0 or past < 0:
        raise ValueError(f"size and past count tokens and cannot be negative; got {size}, {past}.")


def _check_keep(x: Tensor, keep: Tensor) -> None:
    if keep.dtype != torch.bool or x.dim() != 3 or keep.shape != x.shape[:2]:
        raise ValueError(
            "masked_mean needs x of shape (batch, length, width) and a boolean keep of shape "
            f"(batch, length); got {tuple(x.shape)} and {keep.dtype} {tuple(keep.shape)}."
        )


def _check_heads(d_model: int, nhead: int, dropout: float, rope: bool) -> None:
    d_k = _head_width(d_model, nhead)
    if rope and d_k % 2:
        raise ValueError(f"RoPE turns pairs of numbers, so d_model / nhead = {d_k} must be even.")
    if not 0 <= dropout <= 1:
        raise ValueError(f"dropout is a probability between 0 and 1; got {dropout}.")


def _check_inputs(d_model: int, *inputs: Tensor) -> None:
    for x in inputs:
        if x.dim() != 3 or x.size(-1) != d_model:
            raise ValueError(
                f"query, key and value must each be (batch, length, {d_model}); "
                f"got {tuple(x.shape)}."
            )


def _check_plain(module: nn.MultiheadAttention) -> None:
    if module.in_proj_weight is None or module.bias_k is not None or module.add_zero_attn:
        raise ValueError(
            "Only a plain nn.MultiheadAttention can be copied: "
            "leave out kdim, vdim, add_bias_kv and add_zero_attn."
        )


def _check_same_batch(cached: Tensor | None, ids: Tensor) -> None:
    if cached is not None and len(ids) != len(cached):
        raise ValueError(
            f"This cache holds {len(cached)} sequences, but ids has {len(ids)}. "
            "Start a new KeyValueCache for a new batch."
        )
