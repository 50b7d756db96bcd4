"""Calling an answer safely, and seeing what the call did to its arguments."""

import copy
import inspect
import io
import random
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from ..support.language import say
from ..support.material import MATERIAL, course_folder
from ..support.modes import random_states, set_random_states
from .comparing import difference
from .exercise import Case

Function = Callable[..., object]

NOT_THEIRS = {Path(__file__).parent, course_folder() / MATERIAL, Path(torch.__file__).parent}


@dataclass(frozen=True)
class Call:
    """What a function returned or raised, and its arguments as it left them."""

    arguments: Case
    result: object = None
    error: BaseException | None = None


def run(function: Function, case: Case) -> Call:
    return call(function, copy.deepcopy(case))


def call(function: Function, arguments: Case) -> Call:
    torch.default_generator.manual_seed(1)
    random.seed(1)
    try:
        with torch.enable_grad():
            return Call(arguments, function(*arguments))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return Call(arguments, error=error)


def same(expected: Call, got: Call, tolerance: float) -> bool:
    if expected.error is not None or got.error is not None:
        return repr(expected.error) == repr(got.error)
    return difference(expected.result, got.result, tolerance) is None


def named(solution: Function, arguments: Case) -> dict[str, object]:
    return dict(zip(inspect.signature(solution).parameters, arguments, strict=False))


def learners_frames(error: BaseException) -> list[traceback.FrameSummary]:
    stack = traceback.extract_tb(error.__traceback__)
    # A module, or a function under @torch.no_grad(), is reached through PyTorch's own frames.
    frames = [frame for frame in stack if NOT_THEIRS.isdisjoint(Path(frame.filename).parents)]
    return [frame for frame in frames if frame.filename == frames[0].filename]


def unwritten(error: BaseException | None) -> bool:
    """Whether it comes from a stub's `raise`. PyTorch raises the same kind for other reasons."""
    if not isinstance(error, NotImplementedError):
        return False
    last = traceback.extract_tb(error.__traceback__)[-1]
    return not error.args or (last in learners_frames(error) and "raise" in (last.line or ""))


def show_error(error: BaseException) -> str:
    lines = [f"{type(error).__name__}: {error}"]
    for last in learners_frames(error)[-1:]:
        lines.append(say("at line {number}: {code}", number=last.lineno, code=last.line))
    return "\n".join(lines)


def side_effect(solution: Function, case: Case, expected: Call, got: Call, tolerance: float) -> str:
    """A sentence on an argument that the answer leaves otherwise than it should, or ""."""
    calls = (case, expected.arguments, got.arguments)
    before, ours, theirs = (_contents(named(solution, arguments)) for arguments in calls)
    for key, old in before.items():
        name, new = key[0], theirs.get(key)
        if difference(old, ours[key], 0):  # the exercise asks for this change, or allows it
            if isinstance(old, Tensor) and difference(ours[key], new, tolerance):
                return say(
                    "The result is right, but {name} does not end up as it should. The caller "
                    "goes on using it, so it is that object which must be trained, and no copy.",
                    name=name,
                )
        elif difference(old, new, 0):
            if isinstance(old, Tensor):
                return say(
                    "The result is right, but your function changes {name} in place. The caller "
                    "loses the old numbers, and a backward pass that needs them raises an error. "
                    "Look for +=, an assignment to an index, or a method that ends in _.",
                    name=name,
                )
            return say(
                "The result is right, but your function changes its argument {name}. The caller "
                "still holds that object, and would go on with other contents without knowing it. "
                "Work on a copy, or build a new one.",
                name=name,
            )
    return ""


def _contents(arguments: dict[str, object]) -> dict[tuple[str, str], object]:
    """Everything that a function could change, by the argument's name and the part of it."""
    contents: dict[tuple[str, str], object] = {}
    for name, value in arguments.items():
        parts = {"": value}
        if isinstance(value, nn.Module):
            parts = {
                "layers": repr(value),
                "modes": [module.training for module in value.modules()],
                "trainable": [parameter.requires_grad for parameter in value.parameters()],
                **value.state_dict(),
            }
        contents |= {(name, part): content for part, content in parts.items()}
    return contents


@contextmanager
def quietly() -> Iterator[None]:
    """A learner's print() is meant for the small inputs, and once for each."""
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def own_state() -> Iterator[None]:
    """Seeded, in float32 and with gradients on, whatever the caller had. All is then put back."""
    cpu = torch.device("cpu")
    states, dtype = random_states(cpu), torch.get_default_dtype()
    gpus = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(gpus):
            torch.set_default_dtype(torch.float32)
            torch.default_generator.manual_seed(0)
            random.seed(0)
            yield
    finally:
        torch.set_default_dtype(dtype)
        set_random_states(states, cpu)
