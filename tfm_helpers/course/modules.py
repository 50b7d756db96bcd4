"""Examining an answer that is an `nn.Module`: how it is built, and what its two modes do.

Once it has the solution's parameters, both are given the same random weights. Each is then a
function of (settings, weights, inputs), and is checked like any other function.
"""

import copy
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from ..support.language import say
from .comparing import columns, difference
from .exercise import Case, Exercise
from .running import Function, call, learners_frames, quietly, run, same, show_error, unwritten

UNWRITTEN = "unwritten"
START_FACTOR = 4  # how far from the solution's the size of a new matrix may be


@dataclass(frozen=True)
class ModuleFault:
    code: str | None  # None for an error that is no known mistake
    sentence: str
    evidence: str = ""


class Weights(nn.Module):
    """Random values for each parameter of a module. No two norms are alike, and no bias is 0."""

    def __init__(self, module: nn.Module):
        super().__init__()
        self.names = [name for name, _ in module.named_parameters()]
        self.values = nn.ParameterList(
            torch.randn(p.shape) / p.size(-1) ** 0.5
            if p.dim() > 1
            else p.detach() + 0.3 * torch.randn(p.shape)
            for p in module.parameters()
        )

    def __repr__(self) -> str:
        return say("random, and the same in your module and in ours")


def as_functions(exercise: Exercise, answer: Function) -> tuple[Exercise, Function]:
    """The exercise and the answer, as the plain functions whose results are to be compared."""
    solution, cases, realistic = exercise.solution, exercise.cases, exercise.realistic
    if isinstance(solution, type):
        exercise = replace(
            exercise,
            cases=lambda: [_with_weights(solution, case) for case in cases()],
            realistic=realistic and (lambda: _with_weights(solution, realistic())),
        )

    def wrap(function: Function) -> Function:
        function = _forward(function) if isinstance(solution, type) else function
        return exercise.through(function) if exercise.through else function

    mistakes = tuple(replace(each, example=wrap(each.example)) for each in exercise.mistakes)
    planted = exercise.planted and wrap(exercise.planted)
    wrapped = replace(exercise, solution=wrap(solution), mistakes=mistakes, planted=planted)
    return wrapped, wrap(answer)


def _with_weights(solution: type, case: Any) -> Case:
    return (case[0], Weights(solution(**case[0])), *case[1:])


def _forward(kind: Any, training: bool = False) -> Function:
    def forward(settings: dict[str, object], weights: Weights, *inputs: object) -> object:
        values = dict(zip(weights.names, weights.values, strict=True))
        return functional_call(kind(**settings).train(training), values, inputs)

    names = ["settings", "parameters", *list(inspect.signature(kind.forward).parameters)[1:]]
    shown = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    forward.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    return forward


def has_fault(exercise: Exercise, kind: Function, fault: ModuleFault) -> bool:
    """Whether the example of a mistake is at fault in the same way."""
    if fault.code != "wrong_start":  # only that needs a module of real size
        exercise = replace(exercise, realistic=None)
    found = building_fault(exercise, kind)
    if found is None and (fault.code or "").startswith("dropout"):
        found = dropout_fault(exercise, kind)
    return found is not None and (found.code, found.sentence) == (fault.code, fault.sentence)


# ---- How it is built


def building_fault(exercise: Exercise, kind: Any) -> ModuleFault | None:
    """The first thing that is wrong before any output is compared."""
    solution: Any = exercise.solution
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        sentence = say(
            "The answer must be a class that inherits from nn.Module. Pass the class itself, "
            "without brackets after its name."
        )
        return ModuleFault(None, sentence)
    cases: list[Any] = [*exercise.cases(), *([exercise.realistic()] if exercise.realistic else [])]
    for settings, *inputs in cases:
        built: Any = call(lambda settings: kind(**settings), (settings,))
        if built.error is not None or not hasattr(built.result, "_modules"):
            return _init_fault(solution, built.error)
        ours, theirs = solution(**settings), built.result
        fault = next(_layout_faults(ours, theirs), None)
        if settings is cases[0][0]:
            with quietly():
                tried = call(theirs, copy.deepcopy(tuple(inputs)))
            if tried.error and unwritten(tried.error):
                return _unwritten(theirs, fault, tried.error)
            if isinstance(tried.error, TypeError) and not learners_frames(tried.error):
                return _signature_fault(solution.forward, tried.error)
        if fault:
            return replace(fault, evidence=f"settings = {settings}\n\n{fault.evidence}".rstrip())
    return _start_fault(ours, theirs) or _eval_fault(exercise, kind)


def _unwritten(module: nn.Module, fault: ModuleFault | None, error: BaseException) -> ModuleFault:
    if not list(module.children()) and not list(module.parameters()):
        return ModuleFault(UNWRITTEN, "")
    found = fault.sentence if fault else say("__init__ has the right layers.")
    method = [frame.name for frame in learners_frames(error)] or ["forward"]
    sentence = say("{method} is still to write. {found}", method=method[-1], found=found)
    return ModuleFault(UNWRITTEN, sentence)


def _init_fault(solution: Any, error: BaseException | None) -> ModuleFault:
    if unwritten(error):
        return ModuleFault(UNWRITTEN, "")
    if error is None or "Module.__init__() call" in str(error):
        sentence = say(
            "__init__ must start with super().__init__(), which prepares the place where a "
            "module keeps its layers."
        )
        return ModuleFault("no_super_init", sentence)
    if isinstance(error, TypeError) and not learners_frames(error):
        return _signature_fault(solution.__init__, error)
    sentence = say("Your __init__ raised {kind}.", kind=type(error).__name__)
    return ModuleFault(None, sentence, show_error(error))


def _signature_fault(method: Function, error: BaseException) -> ModuleFault:
    wanted = ", ".join(inspect.signature(method).parameters)
    sentence = say(
        "Your {method} must accept the arguments ({wanted}).", method=method.__name__, wanted=wanted
    )
    return ModuleFault(None, sentence, show_error(error))


def _layout_faults(ours: nn.Module, theirs: nn.Module) -> Iterator[ModuleFault]:
    for name, value in vars(theirs).items():
        items = value.values() if isinstance(value, dict) else value
        holds = isinstance(value, list | tuple | dict) and not name.endswith("_modules")
        if holds and any(isinstance(item, nn.Module) for item in items):
            sentence = say(
                "self.{name} keeps layers in a plain {kind}, where parameters() cannot find them. "
                "They would run, but never be trained, saved or switched to eval. Which of "
                "PyTorch's containers registers what it holds?",
                name=name,
                kind=type(value).__name__,
            )
            yield ModuleFault("plain_list", sentence)
        if isinstance(value, type) and issubclass(value, nn.Module):
            sentence = say(
                "self.{name} is the class {kind}, and no layer yet. Call it, with brackets.",
                name=name,
                kind=value.__name__,
            )
            yield ModuleFault("class_for_layer", sentence)
        if isinstance(value, Tensor):
            sentence = say(
                "self.{name} is a plain tensor, so it would neither be trained nor move with "
                ".to(device). What is learned is an nn.Parameter, and what is fixed goes through "
                "register_buffer.",
                name=name,
            )
            yield ModuleFault("plain_tensor", sentence)
    wanted, found = (dict(m.named_parameters(remove_duplicate=False)) for m in (ours, theirs))
    first: dict[int, str] = {}
    for name, parameter in found.items():
        twin = first.setdefault(id(parameter), name)
        if name in wanted and twin in wanted and wanted[twin] is not wanted[name]:
            sentence = say(
                "{first} and {second} are one and the same parameter, so one layer does two jobs "
                "and cannot learn both. Each place needs a layer that is built for it.",
                first=twin,
                second=name,
            )
            yield ModuleFault("shared_layer", sentence)
    shapes = [[f"{name} {tuple(p.shape)}" for name, p in each.items()] for each in (wanted, found)]
    only_ours = [line for line in shapes[0] if line not in shapes[1]]
    only_theirs = [line for line in shapes[1] if line not in shapes[0]]
    table = columns(only_ours[:8], only_theirs[:8])
    for name in [name for name in wanted if name not in found]:
        sentence = say(
            "Your module has no parameter {name}. Build each layer in __init__, and keep it on "
            "self under the name that the exercise gives: weights are copied in by name. A layer "
            "that is used in two places needs to be built twice.",
            name=name,
        )
        yield ModuleFault("missing_parameter", sentence, table)
    for name in [name for name in found if name not in wanted]:
        sentence = say("Your module has a parameter {name}, which it should not have.", name=name)
        yield ModuleFault("extra_parameter", sentence, table)
    for name in [name for name in wanted if name in found]:
        if wanted[name].shape != found[name].shape:
            sentence = say("{name} has the wrong shape. Look at that layer's sizes.", name=name)
            yield ModuleFault("parameter_shape", sentence, table)
        elif wanted[name].requires_grad != found[name].requires_grad:
            sentence = say(
                "{name} should have requires_grad={wanted}, which decides whether it is trained.",
                name=name,
                wanted=wanted[name].requires_grad,
            )
            yield ModuleFault("requires_grad", sentence)


def _start_fault(ours: nn.Module, theirs: nn.Module) -> ModuleFault | None:
    """Copying weights in would hide how they start, on which training depends."""
    for name, wanted in ours.named_parameters():
        sizes = [p.square().mean().sqrt().item() for p in (wanted, theirs.get_parameter(name))]
        constant = wanted.numel() > 1 and wanted.min() == wanted.max()
        slack = 1.01 if constant else START_FACTOR
        if (constant or wanted.dim() > 1) and max(sizes) > slack * min(sizes):
            sentence = say(
                "In a new module, the numbers of {name} should have a size of about {wanted:.2g}, "
                "and yours have {found:.2g}. How weights start decides how well they train.",
                name=name,
                wanted=sizes[0],
                found=sizes[1],
            )
            return ModuleFault("wrong_start", sentence)
        found = theirs.get_parameter(name)
        if wanted.numel() >= 64 and wanted.min() < 0 < wanted.max() and found.min() >= 0:
            sentence = say(
                "In a new module, {name} should hold negative numbers as well as positive ones.",
                name=name,
            )
            return ModuleFault("wrong_start", sentence)
    return None


# ---- Training and evaluation


def _cases_with_dropout(exercise: Exercise, dropout: float) -> Iterator[Any]:
    solution: Any = exercise.solution
    if "dropout" in inspect.signature(solution).parameters:
        cases: Any = exercise.cases()
        for settings, *inputs in cases:
            yield _with_weights(solution, ({**settings, "dropout": dropout}, *inputs))


def _eval_fault(exercise: Exercise, kind: Any) -> ModuleFault | None:
    forward = _forward(kind)
    for case in _cases_with_dropout(exercise, 0.5):
        with quietly():
            twice: Any = run(lambda *case: (forward(*copy.deepcopy(case)), forward(*case)), case)
        first, second = twice.result or (None, None)
        if isinstance(first, Tensor) and difference(first, second, exercise.tolerance):
            sentence = say(
                "After eval(), your module gives another result at each call, so dropout still "
                "acts. Only a layer that is built in __init__ hears of eval(): F.dropout does not, "
                "and nor does a layer that is built in forward."
            )
            return ModuleFault("dropout_in_eval", sentence)
    return None


def dropout_fault(exercise: Exercise, kind: Any) -> ModuleFault | None:
    """With a probability of 1 dropout is not random, and what is left shows where it stands."""
    for case in _cases_with_dropout(exercise, 1.0):
        with quietly():
            expected, got = (run(_forward(k, True), case) for k in (exercise.solution, kind))
            right, in_eval = (run(_forward(k), case) for k in (exercise.solution, kind))
        if not same(right, in_eval, exercise.tolerance):
            return None  # its fault is another
        if same(expected, got, exercise.tolerance):
            continue
        rates = {each.p for each in kind(**case[0]).modules() if isinstance(each, nn.Dropout)}
        if rates - {1.0}:
            sentence = say(
                "Your module is right after eval(), but a dropout layer has a probability of its "
                "own. Pass on the one that __init__ is given."
            )
            return ModuleFault("dropout_rate", sentence)
        if same(in_eval, got, exercise.tolerance):
            sentence = say(
                "Your module is right after eval(), but in training it drops nothing. Build the "
                "dropout layer with the given probability, and call it in forward."
            )
            return ModuleFault("dropout_unused", sentence)
        sentence = say(
            "Your module is right after eval(), but in training it drops the wrong things. Look "
            "at where the exercise puts dropout."
        )
        return ModuleFault("dropout_misplaced", sentence)
    return None
