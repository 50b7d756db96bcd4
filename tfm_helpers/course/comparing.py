"""Comparing an answer's result with the expected one, and laying both out for a reader."""

import inspect
import math
import pprint
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from ..text_width import text_width

MAX_LINES = 14


def difference(expected: Any, actual: Any, tolerance: float) -> str | None:
    """How `actual` differs, in a few words, or None if it does not. NaN equals NaN."""
    if isinstance(expected, Tensor):
        return _tensor_difference(expected, actual, tolerance)
    if isinstance(expected, tuple | list):
        if not isinstance(actual, tuple | list):
            return f"should be a {type(expected).__name__}, not a {type(actual).__name__}"
        if len(actual) != len(expected):
            return f"should have {len(expected)} items, not {len(actual)}"
        parts = (difference(e, a, tolerance) for e, a in zip(expected, actual, strict=True))
        return "has other items than expected" if any(parts) else None
    if isinstance(expected, Mapping):
        if not isinstance(actual, Mapping):
            return f"should be a dict, not a {type(actual).__name__}"
        if actual.keys() != expected.keys():
            return "has other keys than expected"
        parts = (difference(expected[key], actual[key], tolerance) for key in expected)
        return "has other values than expected" if any(parts) else None
    if isinstance(expected, Real):
        single = hasattr(actual, "item") and math.prod(actual.shape) == 1  # from torch or NumPy
        number = actual.item() if single else actual
        if not isinstance(number, Real):
            return f"should be a number, not a {type(actual).__name__}"
        slack = 0 if isinstance(expected, int) else tolerance
        close = math.isclose(number, expected, rel_tol=slack, abs_tol=slack**2)
        return (
            None if close or (math.isnan(number) and math.isnan(expected)) else "has another value"
        )
    same = (expected == actual) is True
    return None if same else "is not the expected one"


def _tensor_difference(expected: Tensor, actual: Any, tolerance: float) -> str | None:
    if not isinstance(actual, Tensor):
        return f"should be a tensor, not a {type(actual).__name__}"
    if actual.shape != expected.shape:
        return f"should have the shape {tuple(expected.shape)}, not {tuple(actual.shape)}"
    if _kind(actual) != _kind(expected):
        return f"should hold {_kind(expected)}, not {_kind(actual)}"
    ours, theirs = expected.detach().double(), actual.detach().cpu().double()
    slack = tolerance if expected.is_floating_point() else 0
    if torch.allclose(theirs, ours, rtol=slack, atol=slack, equal_nan=True):
        return None
    return "holds NaN" if theirs.isnan().any() else "has the right shape but other values"


def _kind(tensor: Tensor) -> str:
    if tensor.dtype == torch.bool:
        return "booleans"
    return "floating-point numbers" if tensor.is_floating_point() else "integers"


def show_inputs(function: Callable[..., Any], case: Sequence[Any]) -> str:
    lines = []
    for name, value in zip(inspect.signature(function).parameters, case, strict=False):
        first, *rest = _lines(value)
        lines += [f"{name} = {first}", *(f"    {line}" for line in rest)]
    return "\n".join(lines)


def side_by_side(expected: Any, actual: Any) -> str:
    left, right = ["expected", *_lines(expected)], ["actual", *_lines(actual)]
    width = max(map(text_width, left))
    rows = zip_longest(left, right, fillvalue="")
    lines = (f"{ours}{' ' * (width - text_width(ours))}  |  {theirs}" for ours, theirs in rows)
    return "\n".join(line.rstrip() for line in lines)


def _lines(value: Any) -> list[str]:
    if isinstance(value, Tensor):
        import numpy

        values = value.detach().cpu()
        array = (values.double() if values.is_floating_point() else values).numpy()
        text = numpy.array2string(array, precision=3, suppress_small=True, threshold=200)
        lines = [f"tensor of shape {tuple(value.shape)}", *filter(None, text.splitlines())]
    elif isinstance(value, float):
        lines = [f"{value:.6g}"]
    elif inspect.isroutine(value):
        lines = [f"the function {value.__name__}"]
    else:
        lines = pprint.pformat(value, width=60, compact=True).splitlines() or [""]
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], "..."]
