"""Recognise attention that is written by hand, from the torch functions that it calls.

Attention is a softmax, and then a product of weights and values. The weights are copied from that
product. The product before it offers the queries and keys, which are kept only if the usual
formula turns them into those same weights.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .reading import MASKED, Layer, check_batch, check_length, copied

Pair = tuple[Tensor, Tensor]
SOFTMAXES = ("softmax", "special_softmax", "log_softmax", "exp")  # the last two may begin one
SCALINGS = ("div", "truediv", "true_divide", "divide", "mul", "multiply")
PRODUCTS = ("matmul", "bmm", "mm", "einsum")


class ByHand:
    def __init__(self) -> None:
        self.scores: list[Tensor] = []  # the input of each softmax whose weights are still unused
        self.scaling: Pair | None = None  # the last tensor divided by a number, before and after
        self.factors: list[Pair] = []  # the ways to read the last product as query @ keyᵀ

    def hear(self, name: str, arguments: Sequence[Any], result: Any) -> Layer | None:
        """Take note of one call. If it completes an attention, return that."""
        tensors = [x for x in arguments if isinstance(x, Tensor) and x.dim()]
        if name in SOFTMAXES and tensors:
            self.scores.append(tensors[0])
        elif name in SCALINGS and len(tensors) == 1:
            self.scaling = tensors[0], result
        elif name in PRODUCTS:
            pairs = _einsum_factors(*arguments) if name == "einsum" else _factors(tensors)
            for left, right in pairs:
                if (scores := self._scores_behind(left)) is not None:
                    return self._layer(scores, left, right)
            before, after = self.scaling or (None, None)
            self.factors = [(before, k) for q, k in pairs if before is not None and q is after]
            self.factors += pairs
        return None

    def _scores_behind(self, x: Tensor) -> Tensor | None:
        """What the softmax was given, if x came from one."""
        for place, scores in reversed(list(enumerate(self.scores))):
            if x.numel() == scores.numel() and (_are_weights(x) or x.isnan().any()):
                return self.scores.pop(place)
        return None

    def _layer(self, scores: Tensor, weights: Tensor, value: Tensor) -> Layer:
        if weights.dim() > 3:  # of three axes the first may hold the heads, folded into the batch
            check_batch(len(weights))
        check_length(max(weights.shape[-2:]))
        leading, real = weights.shape[:-2], copied(weights)
        mask = (copied(scores).reshape(real.shape) > MASKED) & real.any(dim=-1, keepdim=True)
        slack = max(1e-4, 4 * torch.finfo(weights.dtype).eps)
        for query, key in self.factors:
            with suppress(RuntimeError, ValueError):  # factors of another shape
                q, k, v = (copied(x.expand(*leading, -1, -1)) for x in (query, key.mT, value))
                layer = Layer.from_vectors(q, k, v, None if mask.all() else mask[None])
                if layer.weights.shape == real.shape and layer.weights.allclose(real, atol=slack):
                    return replace(layer, weights=real)
        return Layer(real)


def _are_weights(x: Tensor) -> bool:
    """Each row sums to 1, or to 0 if its query may see nothing."""
    sums = x.float().sum(dim=-1)
    return bool((x >= 0).all() and (((sums - 1).abs() < 0.02) | (sums == 0)).all())


def _factors(tensors: Sequence[Tensor]) -> list[Pair]:
    """A product of two matrices, and its transpose."""
    if len(tensors) != 2 or min(x.dim() for x in tensors) < 2:
        return []
    left, right = tensors
    return [(left, right), (right.mT, left.mT)]


def _einsum_factors(equation: Any, *operands: Any) -> list[Pair]:
    """The same for an einsum, with the axes of its operands in the order that `@` wants."""
    operands = tuple(operands[0]) if isinstance(operands[0], list | tuple) else operands
    if not isinstance(equation, str) or "->" not in equation or len(operands) != 2:
        return []
    first, second, result = (
        equation.replace(" ", "").replace("...", ".").replace("->", ",").split(",")
    )
    shared = "".join(axis for axis in result if axis in first and axis in second)
    summed = "".join(axis for axis in first if axis not in result)
    rows, columns = ("".join(a for a in result if a not in other) for other in (second, first))
    if not (len(rows) == len(summed) == len(columns) == 1 and summed in second):
        return []
    moves = f"{first}->{shared}{rows}{summed}", f"{second}->{shared}{summed}{columns}"
    return _factors(
        [
            x if len(set(move.split("->"))) == 1 else torch.einsum(move.replace(".", "..."), x)
            for move, x in zip(moves, operands, strict=True)
        ]
    )
