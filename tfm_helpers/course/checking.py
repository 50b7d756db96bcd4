"""`check`: run an answer on random inputs, and say what is wrong with it.

An answer must have the right values on small inputs. Then it must leave its arguments alone and
have the right gradients, also at a vector of zeros, and do all three on one input of real size.
"""

import copy
import difflib
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from torch import Tensor

from ..support.language import say
from .chapters import Piece, all_pieces, piece_of
from .comparing import (
    columns,
    difference,
    first_difference,
    look_alike,
    outline,
    show_inputs,
    side_by_side,
)
from .effort import Effort, lists_everything
from .exercise import Case, Exercise, Question
from .feedback import Feedback
from .finding_exercises import BrokenChapterError, all_exercises, find_exercise
from .gradients import gradient_fault, solution_gradients
from .keeping import keep, namespace_of, stray_name
from .modules import UNWRITTEN, as_functions, building_fault, dropout_fault, has_fault
from .recognising import Trial, recognise
from .record import note_pass, recording
from .running import (
    Call,
    Function,
    learners_frames,
    named,
    own_state,
    quietly,
    run,
    same,
    show_error,
    side_effect,
    unwritten,
)
from .solutions import our_piece

Problem = tuple[str, str]  # a sentence on what failed, and the evidence

PAIR = re.compile(r"torch\.return_types\.(max|min|median|mode|kthvalue|sort|topk)\b")
REALISTIC_TOLERANCE = 1e-3  # rounding errors grow with the size and the range
# A loop over single numbers takes many times longer backwards than forwards. If it needs more
# steps than this at realistic size, its gradients are compared on the small inputs only.
SLOW = 1_000_000


def check(name: str, answer: object) -> Feedback:
    """Test your answer to the exercise `name`. It never raises, and keeps the random state.

    In your copy of the course, a pass is noted for `course_progress`, and a piece of the
    Transformer that passes is kept in my_transformer.py.
    """
    feedback = examine(name, answer, alone=True)
    if feedback.passed:
        note_pass(name)
        if recording() and (piece := piece_of(name)):
            return replace(feedback, message=_hinted(feedback.message, keep(piece, answer)))
    elif feedback.status != "not_attempted" and feedback.mistake is None:
        verdict, gap, evidence = feedback.message.partition("\n\n")
        return replace(
            feedback, message=_hinted(verdict, stray_name(name, answer)) + gap + evidence
        )
    return feedback


def examine(name: str, answer: object, alone: bool = False) -> Feedback:
    """`check`, leaving no record. While a piece is examined `alone`, the others are ours."""
    with own_state():
        try:
            with _among_ours(piece_of(name) if alone else None, answer):
                return _judge(name, answer)
        except KeyboardInterrupt:
            raise
        except BrokenChapterError as error:
            message = say("The fault is in the course's own files, and not in your answer.")
            return Feedback("error", f"{message}\n\n{error}")
        except BaseException as error:  # such as a result too odd to be compared or printed
            message = say("Your answer could not be examined: {error}", error=outline(error))
            return Feedback("error", message)


@contextmanager
def _among_ours(piece: Piece | None, answer: object) -> Iterator[None]:
    """So a piece is not blamed for another that is wrong, or that is not written yet."""
    namespace = namespace_of(answer) if piece else {}
    others = [other for other in all_pieces().values() if piece and other != piece]
    ours = {other.name: our_piece(other) for other in others}
    theirs = {name: namespace[name] for name in ours if name in namespace}
    namespace.update(ours)
    try:
        yield
    finally:
        for name in ours:
            del namespace[name]
        namespace.update(theirs)


def _judge(name: str, answer: object) -> Feedback:
    if not isinstance(name, str):
        return Feedback("error", say('The name comes first, in quotes: check("name", my_answer).'))
    if (exercise := find_exercise(name)) is None:
        near = difflib.get_close_matches(name, all_exercises(), n=3, cutoff=0.3)
        message = say(
            "There is no exercise {name!r:.60}. The nearest names: {near}.", name=name, near=near
        )
        return Feedback("error", message)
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
    if isinstance(exercise.solution, type):
        return _judge_module(exercise, answer)
    return _judge_function(*as_functions(exercise, answer))


def _judge_module(exercise: Exercise, answer: Function) -> Feedback:
    name, fault = exercise.name, building_fault(exercise, answer)
    if fault is None:
        feedback = _judge_function(*as_functions(exercise, answer))
        if not feedback.passed or (fault := dropout_fault(exercise, answer)) is None:
            return feedback
    if fault.code == UNWRITTEN:
        return Feedback(
            "not_attempted", _hinted(say("{name}: not attempted yet.", name=name), fault.sentence)
        )
    message = f"{_not_yet(name, fault.sentence)}\n\n{fault.evidence}".rstrip()
    if exercise.planted is not None and has_fault(exercise, exercise.planted, fault):
        verdict = say("{name}: not attempted yet, or the bug is still there.", name=name)
        return Feedback("not_attempted", verdict)
    for mistake in exercise.mistakes:  # the chapter may have advice of its own
        if fault.code and has_fault(exercise, mistake.example, fault):
            return Feedback("wrong", _not_yet(name, say(mistake.advice)), mistake.code)
    return Feedback("wrong" if fault.code else "error", message, fault.code)


def _judge_choice(question: Question, answer: object) -> Feedback:
    name, choice = question.name, answer.strip().lower() if isinstance(answer, str) else None
    if choice == "":
        return Feedback("not_attempted", say("{name}: not attempted yet.", name=name))
    if choice == question.right:
        why = say(question.explanation)
        return Feedback("passed", say("{name}: passed. {why}", name=name, why=why))
    if choice in question.wrong:
        why = say(question.wrong[choice])
        if choice in question.leads:
            why = _hinted(say(question.leads[choice]), why)
        return Feedback("wrong", _not_yet(name, why), choice)
    choices = sorted([question.right, *question.wrong])
    message = say("{name}: answer with one of the strings {choices}.", name=name, choices=choices)
    return Feedback("error", message)


def _judge_function(exercise: Exercise, answer: Function) -> Feedback:
    name, cases = exercise.name, list(exercise.cases())
    actual = [run(answer, case) for case in cases]
    if all(_is_blank(got) for got in actual):
        if actual[0].error is not None:
            return Feedback("not_attempted", say("{name}: not attempted yet.", name=name))
        message = say("{name}: not attempted yet. Your function returns nothing.", name=name)
        return Feedback("not_attempted", message)

    trial = Trial(exercise, cases, [run(exercise.solution, case) for case in cases])
    calls = list(zip(cases, trial.expected, actual, strict=True))
    for case, expected, got in calls:
        if not same(expected, got, exercise.tolerance):
            return _wrong_values(trial, answer, actual, _describe(exercise, case, expected, got))
    for sentence, evidence in _problems_in_use(exercise, answer, calls):
        return Feedback("wrong", f"{_not_yet(name, sentence)}\n\n{evidence}".rstrip())
    count = len(cases) + (exercise.realistic is not None)
    return Feedback("passed", say("{name}: passed, on all {count} inputs.", name=name, count=count))


def _is_blank(got: Call) -> bool:
    if got.error is not None:
        return unwritten(got.error)
    return got.result is None or got.result is ...


def _not_yet(name: str, why: str) -> str:
    return say("{name}: not yet. {why}", name=name, why=why)


# ---- Right values, but unfit for use


def _problems_in_use(
    exercise: Exercise, answer: Function, calls: list[tuple[Case, Call, Call]]
) -> Iterator[Problem]:
    for case, expected, got in calls:
        if sentence := side_effect(exercise.solution, case, expected, got, exercise.tolerance):
            yield sentence, ""
    for case, _, _ in calls:
        if fault := gradient_fault(exercise, answer, case):
            yield fault.sentence, fault.error or _outline_inputs(exercise, case)
    if problem := _problem_at_zero(exercise, answer, calls[0][0]):
        lead = say("It fails on a vector of zeros, which padding, dropout or a ReLU can produce.")
        yield _hinted(lead, problem[0]), problem[1]
    if exercise.realistic is not None:
        with own_state():
            case = exercise.realistic()
        if problem := _realistic_problem(exercise, answer, case):
            lead = say("Your function is right on small inputs, but not at a realistic size.")
            evidence = f"{_outline_inputs(exercise, case)}\n\n{problem[1]}"
            yield _hinted(lead, problem[0]), evidence


def _problem_at_zero(exercise: Exercise, answer: Function, case: Case) -> Problem | None:
    """Training can move a vector anywhere, and 0 is where roots and divisions go wrong."""
    if not solution_gradients(exercise, case):
        return None
    case = copy.deepcopy(case)
    for x in case:
        if isinstance(x, Tensor) and x.is_floating_point():
            x[(0,) * (x.dim() - 1)] = 0
    with quietly():
        expected, got = run(exercise.solution, case), run(answer, case)
    if not same(expected, got, exercise.tolerance):
        return _describe(exercise, case, expected, got)
    if (fault := gradient_fault(exercise, answer, case)) and not fault.may_be_a_kink:
        return fault.sentence, fault.error or show_inputs(named(exercise.solution, case))
    return None


def _realistic_problem(exercise: Exercise, answer: Function, case: Case) -> Problem | None:
    tolerance, hazard = max(exercise.tolerance, REALISTIC_TOLERANCE), say(exercise.hazard)
    with quietly(), own_state():
        if exercise.listable is not None and lists_everything(answer, exercise.listable()):
            sentence = say(
                "It goes through every possibility, and their number multiplies with each item "
                "that is added, so it could never finish. Can many of them be dealt with at once?"
            )
            return sentence, ""
        effort = Effort()
        expected, got = run(exercise.solution, case), effort.run(answer, case)
    if effort.stopped:
        sentence = say(
            "It takes so many steps that it was stopped. Look for work that is done again and "
            "again, or for loops over single numbers that one tensor operation could replace."
        )
        return sentence, ""
    if got.error is not None:
        kind = type(got.error).__name__
        sentence = say("It raises {kind}, as it would on real data.", kind=kind)
        numerical = isinstance(got.error, ArithmeticError | ValueError)
        return _hinted(sentence, hazard if numerical else ""), show_error(got.error)
    if not same(expected, got, tolerance):
        part, ours, theirs = _wrong_part(exercise, expected.result, got.result, tolerance)
        place, ours, theirs = first_difference(ours, theirs, tolerance)
        table = columns([outline(ours)], [outline(theirs)])
        return _hinted(_symptom(theirs), hazard), f"{say('{name}:', name=part + place)}\n{table}"
    if sentence := side_effect(exercise.solution, case, expected, got, tolerance):
        return sentence, ""
    if effort.steps <= SLOW and (fault := gradient_fault(exercise, answer, case)):
        return fault.sentence, fault.error
    return None


def _symptom(value: object) -> str:
    if isinstance(value, float) and math.isnan(value):
        return say(
            "It gives NaN, which comes from an overflow or an underflow, as in inf / inf or 0 / 0. "
            "One NaN spreads to everything that is computed from it."
        )
    if isinstance(value, float) and math.isinf(value):
        return say(
            "It gives infinity, because a number on the way overflows, or underflows to 0. "
            "Such a result can be neither compared nor trained on."
        )
    return say(
        "It gives another result, so real data would go wrong without any error. Look for a fixed "
        "size or limit, and for numbers that overflow, underflow or lose their precision."
    )


def _outline_inputs(exercise: Exercise, case: Case) -> str:
    arguments = named(exercise.solution, case).items()
    return "\n".join(f"{name} = {outline(value)}" for name, value in arguments)


# ---- Wrong values


def _wrong_values(trial: Trial, answer: Function, actual: list[Call], problem: Problem) -> Feedback:
    exercise, (sentence, evidence) = trial.exercise, problem
    with quietly():
        if exercise.planted is not None and trial.behaves_like(exercise.planted, actual):
            verdict = say(
                "{name}: not attempted yet, or the bug is still there. It shows on this input.",
                name=exercise.name,
            )
            return Feedback("not_attempted", f"{verdict}\n\n{evidence}")
        advice, code = recognise(trial, answer, actual)
    pairs = zip(trial.expected, actual, strict=True)
    first = next(got for expected, got in pairs if not same(expected, got, exercise.tolerance))
    status = "wrong" if first.error is None else "error"
    return Feedback(status, f"{_not_yet(exercise.name, advice or sentence)}\n\n{evidence}", code)


def _describe(exercise: Exercise, case: Case, expected: Call, got: Call) -> Problem:
    arguments = named(exercise.solution, case)
    inputs = show_inputs(arguments)
    if got.error is not None:
        return _explain(got.error, ", ".join(arguments), inputs)
    count = len(exercise.outputs)
    if count and not (isinstance(got.result, tuple | list) and len(got.result) == count):
        names = say(", ").join(exercise.outputs)
        return say("Return {count} things: {names}.", count=count, names=names), inputs
    part, ours, theirs = _wrong_part(exercise, expected.result, got.result, exercise.tolerance)
    problem = difference(ours, theirs, exercise.tolerance, part) or ""
    if not isinstance(ours, tuple | list):
        problem = _hinted(problem, _pair_hint(str(type(theirs))))
    if isinstance(theirs, float | list) and part in solution_gradients(exercise, case):
        problem = _hinted(problem, say("Only a tensor can carry the gradient that training needs."))
    if look_alike(ours, theirs):  # they differ in later decimals, or in rows that are not shown
        place, ours, theirs = first_difference(ours, theirs, exercise.tolerance)
        part += place
    return problem, f"{inputs}\n\n{say('{name}:', name=part)}\n{side_by_side(ours, theirs)}"


def _wrong_part(
    exercise: Exercise, expected: object, got: object, tolerance: float
) -> tuple[str, object, object]:
    """The name of the first of several outputs that differs, with both its values."""
    if isinstance(expected, tuple | list) and isinstance(got, tuple | list):
        for part, ours, theirs in zip(exercise.outputs, expected, got, strict=False):
            if difference(ours, theirs, tolerance):
                return say('"{part}"', part=part), ours, theirs
    return say("result"), expected, got


def _explain(error: BaseException, wanted: str, inputs: str) -> Problem:
    raised = show_error(error)
    if isinstance(error, TypeError) and not learners_frames(error):
        return say("Your function must accept the arguments ({wanted}).", wanted=wanted), raised
    if unwritten(error):
        return say(
            "On the input below, it reaches a part that is still to write."
        ), f"{raised}\n\n{inputs}"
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
    if re.search(r"bitwise_xor|for \^", str(error)):
        return say("In Python a power is written **, and ^ is something else.")
    hints = {
        NameError: say(
            "A name is not defined. Check its spelling. If a cell above defines it, choose "
            "Run → Run All Above Selected Cell."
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
