"""Whether an answer can train: its gradients are compared with the solution's."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..support.language import say
from .exercise import Case, Exercise
from .running import Function, call, named, quietly, show_error

Gradients = dict[str, Tensor]  # by the argument's name; a module's are joined into one vector


@dataclass(frozen=True)
class Fault:
    sentence: str
    error: str = ""
    may_be_a_kink: bool = False


def gradient_fault(exercise: Exercise, answer: Function, case: Case) -> Fault | None:
    """What is wrong with the gradients of an answer whose values are right, if anything.

    At a tie or a kink, such as ReLU's at 0, right answers have different gradients. So a finite
    difference counts only if it is still there when the inputs have been moved a little.
    """
    with quietly():
        fault = _compare(exercise, answer, case)
        if fault and fault.may_be_a_kink:
            nearby = (_compare(exercise, answer, _nudged(case, seed)) for seed in (1, 2))
            return fault if all(nearby) else None
    return fault


def solution_gradients(exercise: Exercise, case: Case) -> dict[str, Gradients]:
    """Those of each part of the result. There are none if no model is trained through it."""
    arguments, leaves = _tracked(exercise, case)
    parts = _parts(exercise, call(exercise.solution, arguments).result) if leaves else {}
    return {
        part: _gradients(y, leaves)
        for part, y in parts.items()
        if isinstance(y, Tensor) and y.requires_grad
    }


def _compare(exercise: Exercise, answer: Function, case: Case) -> Fault | None:
    if not (trained := solution_gradients(exercise, case)):
        return None

    arguments, leaves = _tracked(exercise, case)
    forward = call(answer, arguments)
    if forward.error is not None:
        sentence = say(
            "The values are right, but your function raises an error when its inputs need "
            "gradients, as they do in training. Stay with PyTorch's operations: NumPy and out= "
            "cannot carry a gradient."
        )
        return Fault(sentence, show_error(forward.error))
    theirs = _parts(exercise, forward.result)
    for part, ours in trained.items():
        backward = call(_gradients, (theirs[part], leaves))
        if not isinstance(backward.result, dict):
            sentence = say(
                "The values are right, but the backward pass raises an error, so training would "
                "stop at its first step. The usual cause is a tensor that is changed in place, as "
                "by +=, after it has been used."
            )
            return Fault(sentence, f"{type(backward.error).__name__}: {backward.error!s:.160}")
        if fault := _difference(ours, backward.result, part):
            return fault
    return None


def _difference(ours: Gradients, theirs: Gradients, part: str) -> Fault | None:
    def listed(names: list[str]) -> str:
        return say(", ").join(names)

    if broken := [name for name in ours if not theirs[name].isfinite().all()]:
        sentence = say(
            "The values are right, but the gradient for {names} holds NaN or infinity, and one "
            "step with it would ruin the weights. Look for a root, a logarithm or a division at "
            "0, or an exp that overflows, even in places that you mask afterwards.",
            names=listed(broken),
        )
        return Fault(sentence)
    # Rounding errors are in proportion to a gradient's largest numbers, and not to each one.
    slack = {name: 0.01 * right.abs().max() + 1e-4 for name, right in ours.items()}
    wrong = [name for name in ours if (theirs[name] - ours[name]).abs().max() > slack[name]]
    if missing := [name for name in wrong if not theirs[name].any()]:
        sentence = say(
            "The values are right, but no gradient flows from your {part} back to {names}, so "
            "nothing before that point could learn from it. Look for .detach(), .data, .item(), "
            "torch.tensor(...) or no_grad, which all cut the path.",
            part=part,
            names=listed(missing),
        )
        return Fault(sentence, may_be_a_kink=True)
    if wrong:
        sentence = say(
            "The values are right, but the gradient of your {part} for {names} is wrong, so "
            "training would move the weights the wrong way without any error. Is one step on the "
            "way detached, or turned into a plain number?",
            part=part,
            names=listed(wrong),
        )
        return Fault(sentence, may_be_a_kink=True)
    return None


def _tracked(exercise: Exercise, case: Case) -> tuple[Case, dict[str, list[Tensor]]]:
    """A copy of the case as a model in training would pass it, and what it has gradients for."""
    arguments = named(exercise.solution, copy.deepcopy(case))
    leaves: dict[str, list[Tensor]] = {}
    for name, value in arguments.items():
        if name in exercise.constants:
            continue
        if isinstance(value, Tensor) and value.is_floating_point():
            leaves[name] = [value.requires_grad_()]
            arguments[name] = value.clone()
        elif isinstance(value, nn.Module) and (parameters := list(value.parameters())):
            leaves[name] = list(parameters)
    return tuple(arguments.values()), leaves


def _parts(exercise: Exercise, result: object) -> dict[str, object]:
    if exercise.outputs and isinstance(result, tuple | list):
        names = (say('"{part}"', part=name) for name in exercise.outputs)
        return dict(zip(names, result, strict=True))
    return {say("result"): result}


def _gradients(result: Tensor, leaves: dict[str, list[Tensor]]) -> Gradients:
    """Those of a sum with random weights. A plain sum would do badly: a softmax's is always 1."""
    flat = [leaf for group in leaves.values() for leaf in group]
    found = [torch.zeros_like(leaf) for leaf in flat]
    if result.grad_fn is not None:
        weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(0))
        # Unlike backward(), this writes no .grad, and frees no graph that the learner holds.
        total = (result * weights.to(result)).sum()
        found = list(torch.autograd.grad(total, flat, retain_graph=True, materialize_grads=True))
    pieces = (gradient.to_dense() for gradient in found)
    return {name: torch.cat([next(pieces).flatten() for _ in leaves[name]]) for name in leaves}


def _nudged(case: Case, seed: int) -> Case:
    generator = torch.Generator().manual_seed(seed)
    return tuple(
        x + 0.01 * x.abs().mean() * torch.randn(x.shape, generator=generator)
        if isinstance(x, Tensor) and x.is_floating_point()
        else x
        for x in case
    )
