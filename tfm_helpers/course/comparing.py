"""Comparing an answer's result with the expected one, and laying both out for a reader."""

import inspect
import math
import pprint
import reprlib
from collections.abc import Mapping
from itertools import zip_longest
from numbers import Real

import torch
from torch import Tensor, nn

from ..support.language import say

MAX_LINES = 14


def difference(expected: object, actual: object, tolerance: float, part: str = "") -> str | None:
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
        number = _plain(actual)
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


def _plain(value: object) -> object:
    """A single number from PyTorch or NumPy as one of Python's."""
    if hasattr(value, "item") and hasattr(value, "shape") and math.prod(value.shape) == 1:
        return value.item()
    return value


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


def first_difference(
    expected: object, actual: object, tolerance: float, place: str = ""
) -> tuple[str, object, object]:
    """An index, such as "[2, 5]", and what two differing results hold there. NaN comes first."""
    if isinstance(expected, Tensor) and isinstance(actual, Tensor):
        if expected.shape == actual.shape and expected.dim():
            ours, theirs = expected.detach().double(), actual.detach().cpu().double()
            slack = tolerance if expected.is_floating_point() else 0
            wrong = ~torch.isclose(theirs, ours, rtol=slack, atol=slack)
            for candidates in (wrong & ~theirs.isfinite(), wrong):
                if candidates.any():
                    index = candidates.nonzero()[0].tolist()
                    return f"{place}{index}", expected[*index].item(), actual[*index].item()
    elif isinstance(expected, tuple | list) and isinstance(actual, tuple | list):
        for i, (our, their) in enumerate(zip(expected, actual, strict=False)):
            if difference(our, their, tolerance):
                return first_difference(our, their, tolerance, f"{place}[{i}]")
    return place, _plain(expected), _plain(actual)


def outline(value: object) -> str:
    """One short line, however large the value is."""
    if isinstance(value, Tensor):
        text = say("tensor of shape {shape}", shape=tuple(value.shape))
        if value.is_floating_point() and value.numel():
            low, high = value.min().item(), value.max().item()
            return say("{tensor}, from {low:.3g} to {high:.3g}", tensor=text, low=low, high=high)
        return text
    if isinstance(value, list | dict) and len(value) > 3:
        return say("{kind} of {count} items", kind=type(value).__name__, count=len(value))
    if isinstance(value, nn.Module):
        return type(value).__name__
    if isinstance(value, float) or inspect.isroutine(value):
        return _lines(value)[0]
    short = reprlib.Repr()  # which also survives a __repr__ that raises
    short.maxother = 200
    return short.repr(value)


def show_inputs(arguments: Mapping[str, object]) -> str:
    lines = []
    for name, value in arguments.items():
        first, *rest = _lines(value)
        lines += [f"{name} = {first}", *(f"    {line}" for line in rest)]
    return "\n".join(lines)


def look_alike(expected: object, actual: object) -> bool:
    return _lines(expected) == _lines(actual)


def side_by_side(expected: object, actual: object) -> str:
    return columns(_lines(expected), _lines(actual))


def columns(expected: list[str], actual: list[str]) -> str:
    from wcwidth import wcswidth

    left, right = [say("expected"), *expected], [say("actual"), *actual]
    width = max(map(wcswidth, left))
    rows = zip_longest(left, right, fillvalue="")
    lines = (f"{ours}{' ' * (width - wcswidth(ours))}  |  {theirs}" for ours, theirs in rows)
    return "\n".join(line.rstrip() for line in lines)


def _lines(value: object) -> list[str]:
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
