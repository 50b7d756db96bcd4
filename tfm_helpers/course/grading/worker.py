"""The process in which one student's code runs: `python -m ...worker STEPS EVENTS LANGUAGE`.

It writes an event before each statement and after each step. So if it has to be killed, or
crashes, the last event shows which statement to leave out next time.
"""

import ast
import copy
import json
import linecache
import os
import subprocess
import sys
import traceback
import types
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from torch import Tensor

import tfm_helpers

from ...support.language import set_language
from ..checking import check
from ..exercise import Exercise
from ..feedback import Feedback
from ..finding_exercises import all_exercises
from ..keeping import functions_of
from ..modules import as_functions

MAX_MESSAGE = 4000
# A process beside this one, since no thread can interrupt an endless loop inside a C function.
# Its input is the pipe from `grade`, which the system closes even if `grade` is killed.
GUARD = """
import contextlib, os, psutil, sys
worker = psutil.Process(int(sys.argv[1]))
sys.stdin.read()
for process in [worker, *worker.children(recursive=True)]:
    if process.pid != os.getpid():
        with contextlib.suppress(psutil.Error):
            process.kill()
"""

Event = dict[str, object]


class Refused(BaseException):
    """A test ends with this outcome."""


class Shell:
    """Stands in for IPython. `!pip install` and its like have no business on this computer."""

    def run_line_magic(self, name: str, line: str) -> None:
        if name == "time":
            exec(line, vars(sys.modules["__main__"]))

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *_, **__: None


class Session:
    def __init__(self, report: Callable[[Event], None], language: str) -> None:
        self.report, self.language = report, language
        self.testing = False
        self.passed: list[str] = []
        self.module = types.ModuleType("__main__")
        vars(self.module).update(display=lambda *_, **__: None, input=self.input, get_ipython=Shell)
        sys.modules["__main__"], self.real_main = self.module, sys.modules["__main__"]

    def input(self, *_: object) -> str:
        raise Refused({"problem": "input"})

    def run(self, name: str, code: str, is_test: bool, stop: int | None, **_: object) -> Event:
        self.testing, self.passed = is_test, []
        tfm_helpers.assert_passes = self.judge  # type: ignore[assignment]
        set_language(self.language)
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        try:
            for index, statement in enumerate(ast.parse(code, name).body[:stop]):
                self.report({"name": name, "statement": index})
                exec(compile(ast.Module([statement], []), name, "exec"), vars(self.module))
        except Refused as refusal:
            return refusal.args[0]
        except SystemExit:
            return {"problem": "exit"}
        except BaseException as error:
            return _describe(error, name)
        if self.testing and "assert_passes(" in code and not self.passed:
            return {"problem": "tampered"}
        return {"status": "passed", "message": "\n".join(self.passed)}

    def judge(self, name: str, answer: object) -> None:
        """Stands in for `assert_passes`. The student's own calls of that count for nothing."""
        if not self.testing:
            return
        feedback = check(name, answer)
        if not feedback.passed:
            raise Refused(_outcome(feedback))
        exercise = all_exercises()[name]
        if check(name, lambda *_: "certainly wrong").status == "passed":
            raise Refused({"problem": "tampered"})
        if isinstance(exercise, Exercise):
            wrong = [mistake.example for mistake in exercise.mistakes]
            wrong.append(lambda *inputs: _shifted(exercise.solution(*inputs)))
            if any(check(name, example).passed for example in wrong):
                raise Refused({"problem": "tampered"})
            if callable(answer) and _calls_solution(exercise, answer):
                raise Refused({"problem": "borrowed"})
        self.passed.append(feedback.message)


def _shifted(result: object) -> object:
    """Wrong values with the right shape and gradients, which only the comparison can reject."""
    if isinstance(result, tuple):
        return tuple(map(_shifted, result))
    return result + 1 if isinstance(result, Tensor) and result.is_floating_point() else None


def _outcome(feedback: Feedback) -> Event:
    message = feedback.message[:MAX_MESSAGE]
    return {"status": feedback.status, "message": message, "mistake": feedback.mistake}


def _calls_solution(exercise: Exercise, answer: Callable[..., object]) -> bool:
    called = set()
    solutions = functions_of(exercise.solution)
    exercise, answer = as_functions(exercise, answer)
    case = copy.deepcopy(next(iter(exercise.cases())))
    sys.setprofile(lambda frame, event, argument: called.add(id(frame.f_code)))
    with suppress(Exception):
        answer(*case)
    sys.setprofile(None)
    return any(id(function.__code__) in called for function in solutions)


def _describe(error: BaseException, name: str) -> Event:
    try:
        text = f"{type(error).__name__}: {error}"
    except Exception:
        text = type(error).__name__
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == name]
    line = f"  ← {frames[-1].line}" if frames else ""
    missing = error.name if isinstance(error, NameError) else None
    return {"problem": "raised", "detail": f"{text:.300}{line:.120}", "missing": missing}


def main(steps: str, events: str, language: str) -> None:
    guard = subprocess.Popen([sys.executable, "-P", "-c", GUARD, str(os.getpid())], stdin=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    all_exercises()  # loaded before any clock starts
    with Path(events).open("a", encoding="ascii") as file:

        def report(event: Event, dumps: Callable[[Event], str] = json.dumps) -> None:
            file.write(f"{dumps(event)}\n")
            file.flush()

        session = Session(report, language)
        for step in json.loads(Path(steps).read_text(encoding="ascii")):
            report({"name": step["name"], "statement": 0})
            report({"name": step["name"], "outcome": session.run(**step)})
        report({"done": True})
    guard.wait()  # stays, so that whatever the student's code started can be found and ended


if __name__ == "__main__":
    main(*sys.argv[1:])
