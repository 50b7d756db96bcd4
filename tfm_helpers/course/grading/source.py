"""The teacher's version of an assignment: nbgrader's "source" notebook, with the solutions."""

import ast
import re
from typing import Any

import nbformat
from nbformat import NotebookNode

from ...language import current_language, say, speaking
from .material import (
    EXERCISE_POINTS,
    FIRST_PARAGRAPH_ONLY,
    QUESTION_POINTS,
    SELECTION,
    Task,
    background,
    read_material,
)

IMPORTS = """\
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import tfm_helpers as tfm"""


def assignment_name(number: str, language: str) -> str:
    """Not the chapter's own name, or a download would replace the student's lesson."""
    return f"assignment_{number}" + ("" if language == "en" else f"_{language}")


def source_notebook(number: str, language: str) -> NotebookNode:
    material, homework = read_material(number, language), SELECTION[number]
    tasks = {name: material.exercises[name] for name in homework.exercises}
    with speaking(language):
        cells = [
            _cell("markdown", f"ch{number}-opening", _opening(material.title, number)),
            _cell("code", f"ch{number}-set-up", _set_up(material.set_up, list(tasks.values()))),
        ]
        for place, (name, task) in enumerate(tasks.items(), start=1):
            cells += _exercise(f"ch{number}-{name}", place, name, task)
        for place, question in enumerate(homework.questions, start=1):
            text, answer = material.questions[question]
            heading = say("Question {number}", number=place)
            prompt = _prompt(heading, QUESTION_POINTS, background().get((number, question)), text)
            key = f"ch{number}-question-{question}"
            cells += [
                _cell("markdown", f"{key}-prompt", prompt),
                _cell("markdown", key, answer, solution=True, points=QUESTION_POINTS),
            ]
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


def _opening(title: str, number: str) -> str:
    homework = SELECTION[number]
    points = EXERCISE_POINTS * len(homework.exercises) + QUESTION_POINTS * len(homework.questions)
    return say(
        "# Assignment {title}\n\n"
        "This is worth {points} points, and needs no download and no training. Run the first code "
        "cell, then replace each `YOUR CODE HERE`, and the `raise` below it, with your code. The "
        "cell after it checks your answer, and an exercise earns its points when that check "
        "passes. Replace each `YOUR ANSWER HERE` with a few sentences or a derivation, which your "
        "teacher will mark.\n\n"
        "You may add cells. Keep the names of the functions. Before you hand in this `.ipynb` "
        "file, restart the kernel, run every cell, and save.",
        title=title,
        points=points,
    )


def _set_up(lesson: str, tasks: list[Task]) -> str:
    """The usual imports, and whatever else of the lesson's set-up these exercises use."""
    wanted = {word for task in tasks for word in re.findall(r"\w+", task.stub + task.solution)}
    given = bound_names(ast.parse(IMPORTS).body)
    imports: list[str] = []
    others: list[str] = []
    for statement in reversed(ast.parse(lesson).body):
        if (bound_names([statement]) - given) & wanted:
            text = ast.unparse(statement)
            is_import = isinstance(statement, ast.Import | ast.ImportFrom)
            (imports if is_import else others).insert(0, text)
            wanted |= set() if is_import else set(re.findall(r"\w+", text))
    if current_language() != "en":
        others.append(f'tfm.set_language("{current_language()}")')
    first, rest = IMPORTS.split("\n", 1)
    return "\n".join([first, *imports, rest, *([""] if others else []), *others])


def bound_names(statements: list[ast.stmt]) -> set[str]:
    """The names that these top-level statements define, import or assign to."""
    names = set()
    for statement in statements:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names.add(statement.name)
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            names |= {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            found = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            names |= {node.id for node in found if isinstance(node.ctx, ast.Store)}
    return names


def _exercise(key: str, place: int, name: str, task: Task) -> list[NotebookNode]:
    text = task.prompt.partition("\n\n")[0] if name in FIRST_PARAGRAPH_ONLY else task.prompt
    head, body = _split_function(task.solution)
    if not head or task.stub != f"{head}\n    raise NotImplementedError":
        # nbgrader empties an answer cell, so the code to start from has to stand above it.
        advice = say("Copy this code into the cell below, in place of what is there, and edit it.")
        text += f"\n\n```python\n{task.stub}\n```\n\n{advice}"
    answer = f"{head}\n    ### BEGIN SOLUTION\n{body}\n    ### END SOLUTION" if head else body
    heading = re.sub(r"\d+", str(place), task.heading, count=1)
    heading = re.sub("optional, |选读，", "", heading)  # here it counts towards the total
    # The import undoes any redefinition of the name further up.
    test = f'from tfm_helpers import assert_passes\n\nassert_passes("{name}", {task.answer})'
    prompt = _prompt(heading, EXERCISE_POINTS, background().get(name), text)
    return [
        _cell("markdown", f"{key}-prompt", prompt),
        _cell("code", f"{key}-answer", answer, solution=True),
        _cell("code", key, test, points=EXERCISE_POINTS),
    ]


def _split_function(code: str) -> tuple[str, str]:
    """A lone function's signature and its body. Any other code is all body."""
    statements, lines = ast.parse(code).body, code.split("\n")
    if len(statements) != 1 or not isinstance(statements[0], ast.FunctionDef):
        return "", code
    end = statements[0].body[0].lineno - 1
    while lines[end - 1].lstrip().startswith("#"):  # a comment on the solution is part of it
        end -= 1
    return "\n".join(lines[:end]), "\n".join(lines[end:])


def _prompt(heading: str, points: int, context: str | None, text: str) -> str:
    worth = say("{points} points", points=points)
    return "\n\n".join(filter(None, [f"## {heading} · {worth}", context, text]))


def _cell(
    kind: str, key: str, text: str, *, solution: bool = False, points: int | None = None
) -> NotebookNode:
    marks: dict[str, Any] = {"schema_version": 3, "grade_id": key, "task": False}
    marks |= {"solution": solution, "locked": not solution, "grade": points is not None}
    if points is not None:
        marks["points"] = points
    new = nbformat.v4.new_code_cell if kind == "code" else nbformat.v4.new_markdown_cell
    return new(text, id=key, metadata={"nbgrader": marks})
