"""Recognising what a wrong answer does: a known mistake, or another default argument."""

import copy
import inspect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from inspect import Parameter

import torch
from torch import Tensor

from ..support.language import say
from .comparing import difference
from .exercise import Case, Exercise, Mistake
from .running import Call, Function, run, same

NEUTRAL = (0, 1, -1)  # the values that switch off an option such as eps, a temperature or an axis


@dataclass(frozen=True)
class Trial:
    """An exercise's small inputs, with what the solution makes of each."""

    exercise: Exercise
    cases: list[Case]
    expected: list[Call]

    def calls(self, function: Function) -> list[Call]:
        return [run(function, case) for case in self.cases]

    def behaves_like(self, function: Function, actual: list[Call]) -> bool:
        pairs = zip(self.cases, actual, strict=True)
        return all(same(run(function, case), got, self.exercise.tolerance) for case, got in pairs)


def recognise(trial: Trial, answer: Function, actual: list[Call]) -> tuple[str, str | None]:
    """The advice, which is "" if nothing is recognised, and the code of the known mistake."""
    mistake = _known_mistake(trial, actual)
    sentences = [say(mistake.advice)] if mistake else []
    for parameter, value, asked in _other_defaults(trial.exercise.solution, answer):
        mended = _with_default(answer, parameter.name, value)
        if trial.behaves_like(mended, trial.expected):
            sentences.append(_about_default(parameter.name, value))
            break
        if asked and not mistake and (mistake := _known_mistake(trial, trial.calls(mended))):
            also = say(
                "Also, the default for {name} should be {value!r}.",
                name=parameter.name,
                value=value,
            )
            sentences += [say(mistake.advice), also]
            break
    return say(" ").join(sentences), mistake.code if mistake else None


# ---- Known mistakes


def _known_mistake(trial: Trial, actual: list[Call]) -> Mistake | None:
    mistakes = trial.exercise.mistakes
    for mistake in mistakes:
        if trial.behaves_like(mistake.example, actual):
            return mistake
    alike = [mistake for mistake in mistakes if _alike_where_defined(trial, mistake, actual)]
    alike = alike or [m for m in mistakes if trial.behaves_like(_without_nan(m.example), actual)]
    return alike[0] if len({mistake.code for mistake in alike}) == 1 else None


def _without_nan(example: Function) -> Function:
    """Some mistakes show only as NaN, and people answer that with `nan_to_num`."""

    def cover(value: object) -> object:
        return value.nan_to_num() if isinstance(value, Tensor) else value

    def guarded(*arguments: object) -> object:
        result = example(*arguments)
        return tuple(map(cover, result)) if isinstance(result, tuple) else cover(result)

    return guarded


def _alike_where_defined(trial: Trial, mistake: Mistake, actual: list[Call]) -> bool:
    """People guard 0 / 0 and empty lists in many ways, or not at all, so those are left out.

    What is left must still show the mistake: the two must agree on something that is wrong.
    """
    shown, tolerance = False, trial.exercise.tolerance
    for case, expected, got in zip(trial.cases, trial.expected, actual, strict=True):
        if any(isinstance(argument, list) and not argument for argument in case):
            continue
        example = run(mistake.example, case)
        if any(isinstance(each.error, ZeroDivisionError) for each in (example, got)):
            continue
        if type(example.error) is not type(got.error):
            return False
        results = example.result, got.result
        wrong, theirs, right = (_defined(x, results) for x in (*results, expected.result))
        if difference(wrong, theirs, tolerance):
            return False
        shown |= got.error is None and difference(right, wrong, tolerance) is not None
    return shown


def _defined(value: object, others: tuple[object, ...]) -> object:
    """The value, with 0 wherever one of the others has NaN."""
    if isinstance(value, Tensor):
        holes = [
            x.isnan().cpu() for x in others if isinstance(x, Tensor) and x.shape == value.shape
        ]
        return value.cpu().masked_fill(torch.stack(holes).any(0), 0) if holes else value
    if isinstance(value, tuple | list):
        rows = [x for x in others if isinstance(x, tuple | list) and len(x) == len(value)]
        return [_defined(item, tuple(row[i] for row in rows)) for i, item in enumerate(value)]
    return 0.0 if any(isinstance(x, float) and math.isnan(x) for x in others) else value


# ---- Default arguments


def _other_defaults(
    solution: Function, answer: Function
) -> Iterator[tuple[Parameter, object, bool]]:
    """A parameter of the answer, another default to try, and whether the exercise asks for it."""
    try:
        theirs = list(inspect.signature(answer).parameters.values())
    except (TypeError, ValueError):  # a built-in function has no signature
        return
    ours = [p for p in inspect.signature(solution).parameters.values() if p.kind != p.KEYWORD_ONLY]
    for our, their in zip(ours, theirs, strict=False):
        by_name = their.kind == Parameter.POSITIONAL_OR_KEYWORD
        if by_name and our.default is not our.empty and repr(our.default) != repr(their.default):
            yield their, our.default, True
    for extra in theirs[len(ours) :]:
        if isinstance(extra.default, bool):
            yield extra, not extra.default, False
        elif isinstance(extra.default, int | float):
            yield from ((extra, value, False) for value in NEUTRAL if value != extra.default)
        elif isinstance(extra.default, list | dict | set):
            yield extra, type(extra.default)(), False


def _about_default(name: str, value: object) -> str:
    if isinstance(value, list | dict | set):
        return say(
            "The default for {name} is made once, when the function is defined, so each call "
            "finds what earlier calls left in it. Make it inside the function.",
            name=name,
        )
    return say(
        "The only difference is a default argument: your values are right with "
        "{name}={value!r}, but a caller who leaves {name} out does not get that.",
        name=name,
        value=value,
    )


def _with_default(answer: Function, name: str, value: object) -> Function:
    signature = inspect.signature(answer)

    def mended(*arguments: object) -> object:
        given = name in signature.bind_partial(*arguments).arguments
        return answer(*arguments) if given else answer(*arguments, **{name: copy.copy(value)})

    return mended
