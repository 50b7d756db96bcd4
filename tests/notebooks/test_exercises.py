"""Every stub, folded solution and known mistake goes through `check`."""

import ast
import re

import pytest

from tfm_helpers import check
from tfm_helpers.course.exercise import Exercise
from tfm_helpers.course.finding_exercises import all_exercises

EXERCISES = all_exercises()


def feedback_for(chapter, answer, call):
    names = {}
    exec(chapter.code[0].source, names)
    for statement in ast.parse(answer).body:
        # A mystery's cell also shows its case, which needs the lesson and is not the answer.
        if not isinstance(statement, ast.Expr):
            exec(compile(ast.Module([statement], []), "<answer>", "exec"), names)
    return eval(call.source, names)


@pytest.fixture(autouse=True)
def keep_matplotlib_settings():
    with pytest.importorskip("matplotlib").rc_context():
        yield


def test_stubs_are_not_attempted(chapter):
    for stub, call, _ in chapter.exercises():
        assert feedback_for(chapter, stub.source, call).status == "not_attempted", stub.id


def test_folded_solutions_pass(chapter):
    for stub, call, solution in chapter.exercises():
        feedback = feedback_for(chapter, solution, call)
        assert feedback.passed, f"{stub.id}: {feedback.message}"


def test_each_exercise_stands_in_one_chapter(chapters):
    calls = [cell.source for chapter in chapters for cell in chapter.tagged("check")]
    current = [name for name, each in EXERCISES.items() if not getattr(each, "retired", False)]
    assert sorted(re.search(r'"(\w+)"', call)[1] for call in calls) == sorted(current)


@pytest.mark.parametrize("name", EXERCISES, ids=lambda name: name)
def test_known_mistakes_are_named(name):
    exercise = EXERCISES[name]
    if isinstance(exercise, Exercise):
        wrong = [(mistake.code, mistake.example) for mistake in exercise.mistakes]
    else:
        wrong = [(choice, choice) for choice in exercise.wrong]
    assert wrong
    for code, answer in wrong:
        feedback = check(name, answer)
        assert (feedback.passed, feedback.mistake) == (False, code)
