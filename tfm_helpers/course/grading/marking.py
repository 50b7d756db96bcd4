"""Marking one notebook."""

from dataclasses import dataclass, field

from .assignment import Assignment, Item
from .matching import Work, sort_out
from .notebook_file import Cell
from .notes import Note
from .returned import Returned
from .running import Limits, Outcome, Step, run_steps


@dataclass
class Mark:
    points: float
    status: str  # as in Feedback
    message: str = ""
    mistake: str | None = None
    code: str = ""


@dataclass
class Result:
    student: str
    file: Returned
    assignment: Assignment
    marks: dict[str, Mark]  # for each exercise
    written: dict[str, list[Cell]]  # for each question
    notes: list[Note] = field(default_factory=list)

    @property
    def points(self) -> float:
        return sum(mark.points for mark in self.marks.values())


def mark_notebook(student: str, file: Returned, assignment: Assignment, limits: Limits) -> Result:
    work = sort_out(file.cells, assignment)
    outcomes = run_steps(_steps(work, assignment), assignment.language, limits)
    notes = list(work.notes)
    if file.problem:  # then a lost check cell is not the student's doing
        notes = [file.problem, *(note for note in notes if note.code != "check_changed")]
    titles = {work.answer_cell.get(item.key): item.title for item in assignment.exercises}
    for number in work.code:
        if "problem" in (outcome := outcomes[f"cell {number}"]):
            notes.append(_note(outcome, titles.get(number, number)))
    marks = {}
    for item in assignment.exercises:
        outcome, cell = _outcome(item, outcomes), work.answer_cell.get(item.key, 0)
        status = outcome.get("status", "error")
        if outcome.get("missing") in item.names:
            if "problem" not in outcomes.get(f"cell {cell}", {}):  # or that is the reason
                notes.append(Note("missing", where=item.title))
        elif "problem" in outcome:
            notes.append(_note(outcome, item.title))
        points = item.points if status == "passed" else 0
        message, mistake = outcome.get("message", ""), outcome.get("mistake")
        marks[item.key] = Mark(points, status, message, mistake, work.code.get(cell, ""))
    return Result(student, file, assignment, marks, work.written, list(dict.fromkeys(notes)))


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
