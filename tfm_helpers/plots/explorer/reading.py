"""What the explorer shows: each layer's numbers for one sentence, checked and on the CPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor

from ...core.attention import attention
from ...support.language import say

MAX_TOKENS = 512
MASKED = -1e4  # a score this low has been masked, as by -1e9 or −∞
VECTORS = ("query", "key", "value")
NAMES = ("tokens", "key_tokens", "weights", *VECTORS, "mask", "note")
NO_ATTENTION = (
    "No attention was found. The explorer sees F.scaled_dot_product_attention, and a softmax over "
    "the keys whose weights then meet the values in @, matmul, bmm or einsum. For other layers, "
    'give it a dictionary with "query", "key" and "value", or with "weights".'
)


@dataclass
class Layer:
    """The weights, (nhead, queries, keys), and what they were made from, if that is known."""

    weights: Tensor
    query: Tensor | None = None  # (nhead, queries, d_k)
    key: Tensor | None = None  # (nhead, keys, d_k)
    value: Tensor | None = None  # (nhead, keys, d_v)
    mask: Tensor | None = None  # broadcasts to the weights

    @classmethod
    def from_vectors(cls, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Self:
        _, (weights,) = attention(query[None], key[None], value[None], mask)
        mask = None if mask is None else mask.expand(1, *weights.shape)[0]
        return cls(weights, query, key, value, mask)

    @classmethod
    def from_heads(cls, heads: Sequence["Layer"]) -> Self:
        """One layer, from heads that were computed one after another."""
        parts = {name: [getattr(head, name) for head in heads] for name in ("weights", *VECTORS)}
        if any(x is None for x in parts["query"]):
            return cls(torch.cat(parts["weights"]))
        parts["mask"] = [
            torch.ones(h.weights.shape, dtype=torch.bool) if h.mask is None else h.mask
            for h in heads
        ]
        return cls(**{name: torch.cat(tensors) for name, tensors in parts.items()})


@dataclass
class View:
    """One kind of attention, in all the layers that have it."""

    layers: list[Layer]
    tokens: list[str]
    key_tokens: list[str]
    name: str = ""
    writes: list[str] = field(default_factory=list)  # what a decoder chose at each query

    def __post_init__(self) -> None:
        check_length(max(len(self.tokens), len(self.key_tokens)))
        for layer in self.layers:
            _, queries, keys = layer.weights.shape
            if (queries, keys) != (len(self.tokens), len(self.key_tokens)):
                raise ValueError(
                    f"The attention has {queries} queries and {keys} keys, but there are "
                    f"{len(self.tokens)} and {len(self.key_tokens)} tokens for them. "
                    "Give one token for each query, and key_tokens if the keys are other tokens."
                )


@dataclass
class Reading:
    views: list[View]
    note: str = ""  # such as the model's answer
    unknown: list[str] = field(default_factory=list)  # tokens that are not in the vocabulary
    left_out: list[str] = field(default_factory=list)  # punctuation that the model cannot read


def copied(x: Tensor) -> Tensor:
    """(..., rows, columns) -> (nhead, rows, columns), in fp32 on the CPU."""
    return x.to("cpu", torch.float32, copy=True).reshape(-1, *x.shape[-2:])


def check_batch(size: int) -> None:
    if size != 1:
        raise ValueError(f"The explorer shows one sentence, but the batch has {size}.")


def check_length(length: int, limit: int = MAX_TOKENS) -> None:
    if length > limit:
        raise ValueError(
            say("That is {n} tokens, and the limit is {limit}. Shorten it.", n=length, limit=limit)
        )


def from_parts(parts: Mapping[str, Any], captured: Sequence[Layer] = ()) -> Reading:
    """Read a dictionary of `NAMES`. If it has no numbers, they are the `captured` layers'."""
    if strange := [name for name in parts if name not in NAMES]:
        raise ValueError(f"The explorer knows the names {', '.join(NAMES)}; got {strange}.")
    # Attention pooling has one query for the whole sentence, so it is no layer like the others.
    unpooled = [layer for layer in captured if layer.weights.size(1) > 1]
    layers = _layers_in(parts) or unpooled or list(captured)
    if not layers:
        raise ValueError(NO_ATTENTION)
    _, queries, keys = layers[0].weights.shape
    tokens = _labels(parts.get("tokens"), range(queries))
    key_tokens = _labels(parts.get("key_tokens"), tokens if keys == queries else range(keys))
    unknown: list[str] = [token for token in ("<unk>", "[UNK]") if token in tokens]
    return Reading([View(layers, tokens, key_tokens)], str(parts.get("note", "")), unknown)


def _labels(given: Any, otherwise: Sequence[object]) -> list[str]:
    given = given.tolist() if isinstance(given, Tensor) else given
    return [str(token) for token in (otherwise if given is None else given)]


def _layers_in(parts: Mapping[str, Any]) -> list[Layer]:
    given = {name for name in ("weights", *VECTORS, "mask") if parts.get(name) is not None}
    if not given:
        return []
    if given == {"weights"}:
        weights = _four_axes(parts["weights"], "weights")
        if (weights < 0).any():
            raise ValueError("Attention weights cannot be negative. For scores, apply softmax.")
        return [Layer(layer) for layer in weights]
    if given - {"mask"} != set(VECTORS):
        raise ValueError(
            'Give either "weights", or "query", "key", "value" and perhaps a "mask"; '
            f"got {sorted(given)}."
        )
    vectors = [_four_axes(parts[name], name) for name in VECTORS]
    if len({x.shape[:2] for x in vectors}) > 1:
        raise ValueError("query, key and value must have the same numbers of layers and heads.")
    mask = torch.as_tensor(parts["mask"]).cpu().clone() if "mask" in given else None
    return [Layer.from_vectors(q, k, v, mask) for q, k, v in zip(*vectors, strict=True)]


def _four_axes(given: Any, name: str) -> Tensor:
    """A copy, as (layers, nhead, rows, columns). A list may hold one tensor for each layer."""
    try:
        if isinstance(given, list | tuple) and given and isinstance(given[0], Tensor):
            given = torch.stack([x[(None,) * (3 - x.dim())] for x in given])
        x = torch.as_tensor(given).detach().to("cpu", torch.float32, copy=True)
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise ValueError(
            f"{name} must be a tensor, or a list of tensors of one shape; got {given!r:.60}."
        ) from error
    if x.dim() == 5 and x.size(1) == 1:  # as models return them, with a batch of one
        x = x[:, 0]
    if not 2 <= x.dim() <= 4 or not x.numel():
        raise ValueError(
            f"{name} must be a matrix, with perhaps an axis for the heads before it, and one for "
            f"the layers before that; got the shape {tuple(x.shape)}. Pick one row of a batch."
        )
    return x[(None,) * (4 - x.dim())]
