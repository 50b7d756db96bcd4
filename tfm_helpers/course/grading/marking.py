"""Marking a notebook, whose code runs in a process of its own so that it cannot stop the marking.

nbgrader's own runner gives up on a notebook whose kernel dies, keeps every output in memory, and
gives no points after a warning. This guards against accidents. It is no sandbox.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from ...support.language import say
from .assignment import Assignment, Work, as_python, defined_names, sort_out
from .download import Returned, digest_of
from .record import Item, Mark, Note, Submission

START_SECONDS = 300  # for importing torch and running the set-up, on a slow and busy computer
WAITING = 5  # code that sleeps uses no processor, and gets this many times the limit on the clock
ENVIRONMENT = {
    "TFM_RECORD": "0",  # the teacher's own progress stays as it is
    "TFM_PROGRESS": "0",
    "TFM_DEVICE": "cpu",
    "MPLBACKEND": "agg",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONWARNINGS": "ignore",
    "PYTHONOPTIMIZE": "",  # or a teacher's own asserts would not run
    "PYTHONBREAKPOINT": "0",
}

Outcome = dict[str, str]  # the status, message and mistake of a check, or a problem and its detail


class Place(NamedTuple):
    """Where the process was last heard from."""

    step: str | None = None
    statement: int = 0


class Limits(NamedTuple):
    """For each cell and each check. Seconds are the processor's, so a busy computer is fair."""

    seconds: float = 10
    gigabytes: float = 2


@dataclass
class Step:
    name: str
    code: str
    is_test: bool = False
    is_set_up: bool = False
    retries: str | None = None  # a test that this one repeats, unless it had to be killed
    stop: int | None = None  # run only this many statements


def mark_notebook(file: Returned, assignment: Assignment, limits: Limits) -> Submission:
    work = sort_out(file.cells, assignment)
    outcomes = run_steps(_steps(work, assignment), assignment.language, limits)
    notes = [*file.notes, *work.notes]
    if Note("cut_short") in notes:  # then a lost check cell is not the student's doing
        notes = [note for note in notes if note.code != "check_changed"]
    titles = {work.answer_cell.get(item.key): item.title for item in assignment.exercises}
    for number in work.code:
        if "problem" in (outcome := outcomes[f"cell {number}"]):
            notes.append(_note(outcome, titles.get(number, number)))
    marks = {}
    for item in assignment.exercises:
        outcome, cell = _outcome(item, outcomes), work.answer_cell.get(item.key, 0)
        status = outcome.get("status", "error")
        if outcome.get("missing") in defined_names(item.model_answer):
            if "problem" not in outcomes.get(f"cell {cell}", {}):  # or that is the reason
                notes.append(Note("missing", where=item.title))
        elif "problem" in outcome:
            notes.append(_note(outcome, item.title))
        points = item.points if status == "passed" else 0
        message, mistake = outcome.get("message", ""), outcome.get("mistake")
        marks[item.key] = Mark(points, status, message, mistake, work.code.get(cell, ""))
    return Submission(
        assignment.name,
        file.path,
        file.digest,
        assignment.language,
        work.name,
        work.number,
        attempted=work.attempted,
        marks=marks,
        written=work.written,
        answer_digests={
            key: digest_of([tuple(passage) for passage in passages])
            for key, passages in work.written.items()
        },
        notes=list(dict.fromkeys(notes)),
    )


def _steps(work: Work, assignment: Assignment) -> list[Step]:
    """Each test runs right after its answer, before a later cell can reuse a helper's name. It
    runs again at the end, for a helper that stands below the answer that needs it."""
    steps = [Step(f"set-up {n}", code, is_set_up=True) for n, code in enumerate(assignment.set_up)]
    tests = {item.key: item.test or "" for item in assignment.exercises}
    for number, code in work.code.items():
        steps.append(Step(f"cell {number}", code))
        here = [key for key in tests if work.answer_cell.get(key) == number]
        steps += [Step(key, tests[key], is_test=True) for key in here]
    return steps + [Step(f"{key} again", tests[key], is_test=True, retries=key) for key in tests]


def _outcome(item: Item, outcomes: dict[str, Outcome]) -> Outcome:
    first, again = outcomes.get(item.key), outcomes.get(f"{item.key} again")
    if first is None or again is None:
        return first or again or {}
    lacked_a_name = "NameError" in first.get("message", "") + first.get("detail", "")
    better = again.get("status") == "passed" or lacked_a_name
    return again if better and first.get("status") != "passed" else first


def _note(outcome: Outcome, where: str | int) -> Note:
    return Note(outcome["problem"], outcome.get("detail", ""), where)


# ---- The process


def run_steps(steps: list[Step], language: str, limits: Limits) -> dict[str, Outcome]:
    """After a step has to be killed, start afresh, and stop that step before the fatal line."""
    outcomes: dict[str, Outcome] = {}
    fatal: set[str] = set()
    while True:
        to_do = [
            step
            for step in steps
            if not (step.is_test and (step.name in outcomes or step.retries in fatal))
        ]
        with tempfile.TemporaryDirectory(prefix="tfm-", ignore_cleanup_errors=True) as scratch:
            finished, last, problem = _attempt(to_do, language, limits, Path(scratch))
        outcomes |= {name: outcome for name, outcome in finished.items() if name not in fatal}
        culprit = next((step for step in steps if step.name == last.step), None)
        for step in steps:
            if step.is_set_up and (failure := outcomes.get(step.name, {}).get("detail")):
                raise ValueError(
                    say("The assignment's own set-up cell fails with {failure}", failure=failure)
                )
        if problem is None:
            return outcomes
        if culprit is None or culprit.is_set_up:
            raise OSError(say('Python could not start. Try `python -c "import tfm_helpers"`.'))
        if culprit.stop == 0:  # even reading it is fatal
            steps = [step for step in steps if step is not culprit]
        culprit.stop, outcomes[culprit.name] = last.statement, problem
        fatal.add(culprit.name)


def _attempt(
    steps: list[Step], language: str, limits: Limits, scratch: Path
) -> tuple[dict[str, Outcome], Place, Outcome | None]:
    """The finished steps, the last place, and what ended the process early, if anything did."""
    plan, events, folder = scratch / "steps.json", scratch / "events.jsonl", scratch / "work"
    orders = [asdict(step) | {"code": as_python(step.code)} for step in steps]
    plan.write_text(json.dumps(orders), encoding="ascii")
    events.touch()
    folder.mkdir()
    package = str(Path(__file__).resolve().parents[3])  # this copy, even if it is not installed
    path = os.pathsep.join(filter(None, [package, os.environ.get("PYTHONPATH")]))
    with events.open("rb") as file:
        process = psutil.Popen(
            [sys.executable, "-m", f"{__package__}.worker", plan, events, language],
            cwd=folder,
            env=os.environ | ENVIRONMENT | {"PYTHONPATH": path},
            stdin=subprocess.PIPE,  # it closes when we end, however we end; see the worker's GUARD
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        family: set[psutil.Process] = {process}
        try:
            return _watch(process, family, file, {s.name for s in steps if s.is_set_up}, limits)
        finally:
            _usage(process, family)
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
            process.stdin.close()
            process.wait()


def _watch(
    process: psutil.Popen,
    family: set[psutil.Process],
    file: IO[bytes],
    set_up: set[str],
    limits: Limits,
) -> tuple[dict[str, Outcome], Place, Outcome | None]:
    finished: dict[str, Outcome] = {}
    last = Place()
    unread, began, before = b"", time.monotonic(), (0.0, 0.0)
    while True:
        time.sleep(0.05)
        ended, name = process.poll() is not None, last.step
        seconds, gigabytes = _usage(process, family)
        *lines, unread = (unread + file.read()).split(b"\n")
        for line in lines:
            with suppress(ValueError):
                event = json.loads(line)
                if "done" in event:
                    return finished, last, None
                last = Place(event["name"], event.get("statement", 0))
                if "outcome" in event:
                    finished[event["name"]] = event["outcome"]
        waited = time.monotonic() - began
        if ended:
            return finished, last, {"problem": "crash"}
        if last.step != name:
            began, before = time.monotonic(), (seconds, gigabytes)
        elif name is None or name in set_up:
            if waited > START_SECONDS:
                return finished, last, {"problem": "crash"}
        elif gigabytes - before[1] > limits.gigabytes:
            return finished, last, {"problem": "memory", "detail": f"{limits.gigabytes:g}"}
        elif seconds - before[0] > limits.seconds or waited > WAITING * limits.seconds:
            return finished, last, {"problem": "timeout", "detail": f"{limits.seconds:g}"}


def _usage(process: psutil.Process, family: set[psutil.Process]) -> tuple[float, float]:
    """Processor seconds and gigabytes, of the process and all that it started."""
    seconds = gigabytes = 0.0
    with suppress(psutil.Error):
        family.update(process.children(recursive=True))
    for member in family:
        with suppress(psutil.Error):
            seconds += sum(member.cpu_times()[:2])
            gigabytes += member.memory_info().rss / 1e9
    return seconds, gigabytes
