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

from ..language import say
from ..text_width import text_width

MAX_LINES = 14


def difference(expected: Any, actual: Any, tolerance: float, part: str = "") -> str | None:
    """A sentence on how `actual`, which it calls `part`, differs; or None. NaN equals NaN."""
    fields = {"part": part or say("result"), "kind": type(actual).__name__}
    if isinstance(expected, Tensor):
        if not isinstance(actual, Tensor):
            return say(
                "On the input below, your {part} should be a tensor, not a {kind}.", **fields
            )
        return _tensor_difference(expected, actual, tolerance, fields["part"])
    if isinstance(expected, tuple | list):
        if not isinstance(actual, tuple | list):
            return say(
                "On the input below, your {part} should be a {wanted}, not a {kind}.",
                wanted=type(expected).__name__,
                **fields,
            )
        if len(actual) != len(expected):
            return say(
                "On the input below, your {part} should have {wanted} items, not {count}.",
                wanted=len(expected),
                count=len(actual),
                **fields,
            )
        if any(difference(e, a, tolerance) for e, a in zip(expected, actual, strict=True)):
            return say("On the input below, your {part} has other items than expected.", **fields)
    elif isinstance(expected, Mapping):
        if not isinstance(actual, Mapping):
            return say("On the input below, your {part} should be a dict, not a {kind}.", **fields)
        if actual.keys() != expected.keys():
            return say("On the input below, your {part} has other keys than expected.", **fields)
        if any(difference(expected[key], actual[key], tolerance) for key in expected):
            return say("On the input below, your {part} has other values than expected.", **fields)
    elif isinstance(expected, Real):
        single = hasattr(actual, "item") and math.prod(actual.shape) == 1  # from torch or NumPy
        number = actual.item() if single else actual
        if not isinstance(number, Real):
            return say(
                "On the input below, your {part} should be a number, not a {kind}.", **fields
            )
        slack = 0 if isinstance(expected, int) else tolerance
        close = math.isclose(number, expected, rel_tol=slack, abs_tol=slack**2)
        if not (close or (math.isnan(number) and math.isnan(expected))):
            return say("On the input below, your {part} has another value.", **fields)
    elif (expected == actual) is not True:
        return say("On the input below, your {part} is not the expected one.", **fields)
    return None


def _tensor_difference(expected: Tensor, actual: Tensor, tolerance: float, part: str) -> str | None:
    if actual.shape != expected.shape:
        return say(
            "On the input below, your {part} should have the shape {wanted}, not {shape}.",
            part=part,
            wanted=tuple(expected.shape),
            shape=tuple(actual.shape),
        )
    if _kind(actual) != _kind(expected):
        return say(
            "On the input below, your {part} should hold {wanted}, not {kind}.",
            part=part,
            wanted=_kind(expected),
            kind=_kind(actual),
        )
    ours, theirs = expected.detach().double(), actual.detach().cpu().double()
    slack = tolerance if expected.is_floating_point() else 0
    if torch.allclose(theirs, ours, rtol=slack, atol=slack, equal_nan=True):
        return None
    if theirs.isnan().any():
        return say("On the input below, your {part} holds NaN.", part=part)
    return say("On the input below, your {part} has the right shape but other values.", part=part)


def _kind(tensor: Tensor) -> str:
    if tensor.dtype == torch.bool:
        return say("booleans")
    return say("floating-point numbers") if tensor.is_floating_point() else say("integers")


def show_inputs(function: Callable[..., Any], case: Sequence[Any]) -> str:
    lines = []
    for name, value in zip(inspect.signature(function).parameters, case, strict=False):
        first, *rest = _lines(value)
        lines += [f"{name} = {first}", *(f"    {line}" for line in rest)]
    return "\n".join(lines)


def side_by_side(expected: Any, actual: Any) -> str:
    left, right = [say("expected"), *_lines(expected)], [say("actual"), *_lines(actual)]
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
        heading = say("tensor of shape {shape}", shape=tuple(value.shape))
        lines = [heading, *filter(None, text.splitlines())]
    elif isinstance(value, float):
        lines = [f"{value:.6g}"]
    elif inspect.isroutine(value):
        lines = [say("the function {name}", name=value.__name__)]
    else:
        lines = pprint.pformat(value, width=60, compact=True).splitlines() or [""]
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], "..."]
