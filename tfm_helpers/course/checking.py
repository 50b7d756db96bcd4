"""`check`: run an answer on random inputs, and say what is wrong with it."""

import copy
import difflib
import inspect
import random
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..language import say
from .comparing import difference, show_inputs, side_by_side
from .exercise import Exercise, Question
from .exercises import all_exercises
from .feedback import Feedback
from .record import note_pass

Case = tuple[Any, ...]

TORCH = Path(torch.__file__).parent
PAIR = re.compile(r"torch\.return_types\.(max|min|median|mode|kthvalue|sort|topk)\b")


@dataclass
class Raised:
    """The outcome of a call that did not return."""

    error: BaseException


def check(name: str, answer: Any) -> Feedback:
    """Test your answer to the exercise `name`. It never raises, and keeps the random state.

    In your copy of the course, a pass is noted for `course_progress`.
    """
    with _own_random_state(), torch.enable_grad():
        try:
            feedback = _judge(name, answer)
        except Exception as error:  # such as a result so odd that it cannot be compared or printed
            message = say("Your answer could not be examined: {error!r:.200}", error=error)
            return Feedback("error", message)
    if feedback.passed:
        note_pass(name)
    return feedback


def _judge(name: str, answer: Any) -> Feedback:
    exercises = all_exercises()
    if not isinstance(name, str):
        return Feedback("error", say('The name comes first, in quotes: check("name", my_answer).'))
    if name not in exercises:
        near = difflib.get_close_matches(name, exercises, n=3, cutoff=0.3)
        message = say(
            "There is no exercise {name!r:.60}. The nearest names: {near}.", name=name, near=near
        )
        return Feedback("error", message)
    exercise = exercises[name]
    if answer is None or answer is ...:
        return Feedback("not_attempted", say("{name}: not attempted yet.", name=name))
    if isinstance(exercise, Question):
        return _judge_choice(exercise, answer)
    if not callable(answer):
        message = say(
            "{name}: the answer is a {kind}. "
            "Pass the function itself, without brackets or arguments after its name.",
            name=name,
            kind=type(answer).__name__,
        )
        return Feedback("error", message)
    return _judge_function(exercise, answer)


def _judge_choice(question: Question, answer: Any) -> Feedback:
    name, choice = question.name, answer.strip().lower() if isinstance(answer, str) else None
    if choice == "":
        return Feedback("not_attempted", say("{name}: not attempted yet.", name=name))
    if choice == question.right:
        why = say(question.explanation)
        return Feedback("passed", say("{name}: passed. {why}", name=name, why=why))
    if choice in question.wrong:
        return Feedback("wrong", _not_yet(name, say(question.wrong[choice])), choice)
    choices = sorted([question.right, *question.wrong])
    message = say("{name}: answer with one of the strings {choices}.", name=name, choices=choices)
    return Feedback("error", message)


def _judge_function(exercise: Exercise, answer: Callable[..., Any]) -> Feedback:
    name, cases = exercise.name, list(exercise.cases())
    actual = [_run(answer, case) for case in cases]
    if all(_is_blank(outcome) for outcome in actual):
        if isinstance(actual[0], Raised):
            return Feedback("not_attempted", say("{name}: not attempted yet.", name=name))
        message = say("{name}: not attempted yet. Your function returns nothing.", name=name)
        return Feedback("not_attempted", message)

    def behaves_like(function: Callable[..., Any]) -> bool:
        pairs = zip(cases, actual, strict=True)
        return all(_same(_run(function, case), got, exercise.tolerance) for case, got in pairs)

    for case, got in zip(cases, actual, strict=True):
        expected = _run(exercise.solution, case)
        if not _same(expected, got, exercise.tolerance):
            break
    else:
        message = say("{name}: passed, on all {count} inputs.", name=name, count=len(cases))
        return Feedback("passed", message)

    problem, evidence = _describe(exercise, case, expected, got)
    if exercise.planted is not None and behaves_like(exercise.planted):
        verdict = say(
            "{name}: not attempted yet, or the bug is still there. It shows on this input.",
            name=name,
        )
        return Feedback("not_attempted", f"{verdict}\n\n{evidence}")
    status = "error" if isinstance(got, Raised) else "wrong"
    for mistake in exercise.mistakes:
        if behaves_like(mistake.example):
            verdict = _not_yet(name, say(mistake.advice))
            return Feedback(status, f"{verdict}\n\n{evidence}", mistake.code)
    return Feedback(status, f"{_not_yet(name, problem)}\n\n{evidence}")


def _not_yet(name: str, why: str) -> str:
    return say("{name}: not yet. {why}", name=name, why=why)


def _describe(exercise: Exercise, case: Case, expected: Any, got: Any) -> tuple[str, str]:
    """A sentence on what failed, and the input with both results."""
    inputs = show_inputs(exercise.solution, case)
    if isinstance(got, Raised):
        return _explain(exercise, case, got.error, inputs)
    part = say("result")
    if exercise.outputs:
        if not isinstance(got, tuple | list) or len(got) != len(exercise.outputs):
            count, names = len(exercise.outputs), say(", ").join(exercise.outputs)
            return say("Return {count} things: {names}.", count=count, names=names), inputs
        parts = zip(exercise.outputs, expected, got, strict=True)
        part, expected, got = next(p for p in parts if difference(p[1], p[2], exercise.tolerance))
        part = say('"{part}"', part=part)
    problem = difference(expected, got, exercise.tolerance, part) or ""
    if not isinstance(expected, tuple | list):
        problem = _hinted(problem, _pair_hint(str(type(got))))
    heading = say("{name}:", name=part)
    return problem, f"{inputs}\n\n{heading}\n{side_by_side(expected, got)}"


def _explain(exercise: Exercise, case: Case, error: BaseException, inputs: str) -> tuple[str, str]:
    frames = traceback.extract_tb(error.__traceback__)[1:]  # the first frame is our own _run
    # A module, or a function under @torch.no_grad(), is reached through PyTorch's own frames.
    frames = [frame for frame in frames if TORCH not in Path(frame.filename).parents]
    raised = f"{type(error).__name__}: {error}"
    if not frames and isinstance(error, TypeError):
        wanted = ", ".join(list(inspect.signature(exercise.solution).parameters)[: len(case)])
        return say("Your function must accept the arguments ({wanted}).", wanted=wanted), raised
    if theirs := [frame for frame in frames if frame.filename == frames[0].filename]:
        last = theirs[-1]
        raised += "\n" + say("at line {number}: {code}", number=last.lineno, code=last.line)
    problem = say("Your function raised {kind} on the input below.", kind=type(error).__name__)
    return _hinted(problem, _pair_hint(str(error)) or _error_hint(error)), f"{raised}\n\n{inputs}"


def _hinted(problem: str, hint: str) -> str:
    return say(" ").join([problem, hint]) if hint else problem


def _pair_hint(text: str) -> str:
    """`text` is a type's name, or an error's message, in which PyTorch names the culprit."""
    if not (pair := PAIR.search(text)):
        return ""
    return say(
        "Along an axis, {function} returns a pair, (values, indices), and not a tensor. "
        "Take its .values or its .indices.",
        function=pair[1],
    )


def _error_hint(error: BaseException) -> str:
    if isinstance(error, IndexError) and re.match("list |pop ", str(error)):
        return say(
            "A list has no item at that index. Print its length and the index just before that "
            "line: the last item is at length - 1, and an empty list has none."
        )
    hints = {
        NameError: say(
            "A name is not defined. Check its spelling, and run the cell that defines it."
        ),
        IndexError: say(
            "An index or an axis is out of range. Print the shapes just before that line."
        ),
        RuntimeError: say(
            "PyTorch refused an operation. Print the shapes and dtypes before that line."
        ),
        TypeError: say("Something was given the wrong number or the wrong kind of arguments."),
    }
    return next((text for kind, text in hints.items() if isinstance(error, kind)), "")


def _run(function: Callable[..., Any], case: Case) -> Any:
    arguments = copy.deepcopy(case)  # an answer may change its arguments in place
    torch.default_generator.manual_seed(1)
    random.seed(1)
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        return Raised(error)


def _same(expected: Any, got: Any, tolerance: float) -> bool:
    if isinstance(expected, Raised) and isinstance(got, Raised):
        return repr(expected.error) == repr(got.error)
    if isinstance(expected, Raised) or isinstance(got, Raised):
        return False
    return difference(expected, got, tolerance) is None


def _is_blank(outcome: Any) -> bool:
    if isinstance(outcome, Raised):
        return isinstance(outcome.error, NotImplementedError)
    return outcome is None or outcome is ...


@contextmanager
def _own_random_state() -> Iterator[None]:
    import numpy

    python_state, numpy_state = random.getstate(), numpy.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=list(gpus)):
            torch.default_generator.manual_seed(0)
            random.seed(0)
            yield
    finally:
        random.setstate(python_state)
        numpy.random.set_state(numpy_state)
