"""Writing assignments in nbgrader's format: the source, with the solutions, and the release."""

import ast
import copy
import hashlib
import json
import os
import re
import zipfile
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader.converters import GenerateAssignment
from nbgrader.nbgraderformat import MetadataValidator, ValidationError
from nbgrader.preprocessors import IncludeHeaderFooter, InstantiateTests, SaveCells

from ...support.atomic import write_atomically
from ...support.language import current_language, say, speaking
from ..chapters import HomeworkItem, all_pieces
from .material import EXERCISE_POINTS, QUESTION_POINTS, SELECTION, Task, read_material

RECORD = ".tfm-assignments.json"  # the hash of each file when it was written
NEED_A_COURSE = (IncludeHeaderFooter, InstantiateTests, SaveCells)  # its settings or its database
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
    tasks = {item: material.exercises[item.id] for item in homework.exercises}
    with speaking(language):
        cells = [
            _cell("markdown", f"ch{number}-opening", _opening(material.title, number)),
            # It has no nbgrader metadata, so nbgrader neither empties it nor restores it.
            nbformat.v4.new_markdown_cell(_name_form(), id=f"ch{number}-student"),
            _cell("code", f"ch{number}-set-up", _set_up(material.set_up, list(tasks.values()))),
        ]
        for place, (item, task) in enumerate(tasks.items(), start=1):
            cells += _exercise(f"ch{number}-{item.id}", place, item, task)
        for place, question in enumerate(homework.questions, start=1):
            text, answer = material.questions[question.id]
            heading = say("Question {number}", number=place)
            prompt = _prompt(heading, QUESTION_POINTS, question.background, text)
            key = f"ch{number}-{question.id}"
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


def _name_form() -> str:
    return say(
        "Double-click this cell, and fill in your own name and student number.\n\n"
        "**Name:** YOUR NAME HERE\n\n**Student number:** YOUR NUMBER HERE"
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
    given |= {task.answer for task in tasks}
    for name in (name for name in all_pieces() if name in wanted - given):
        others.append(f'{name} = tfm.my_pieces("{name}")')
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


def _exercise(key: str, place: int, item: HomeworkItem, task: Task) -> list[NotebookNode]:
    text = task.prompt.partition("\n\n")[0] if item.first_paragraph_only else task.prompt
    head, body = _split_function(task.solution)
    if not head or task.stub != f"{head}\n    raise NotImplementedError":
        # nbgrader empties an answer cell, so the code to start from has to stand above it.
        advice = say("Copy this code into the cell below, in place of what is there, and edit it.")
        text += f"\n\n```python\n{task.stub}\n```\n\n{advice}"
    answer = f"{head}\n    ### BEGIN SOLUTION\n{body}\n    ### END SOLUTION" if head else body
    heading = re.sub(r"\d+", str(place), task.heading, count=1)
    heading = re.sub("optional, |选读，", "", heading)  # here it counts towards the total
    # The import undoes any redefinition of the name further up.
    test = f'from tfm_helpers import assert_passes\n\nassert_passes("{item.id}", {task.answer})'
    prompt = _prompt(heading, EXERCISE_POINTS, item.background, text)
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


def _prompt(heading: str, points: int, background: str, text: str) -> str:
    worth = say("{points} points", points=points)
    return "\n\n".join(filter(None, [f"## {heading} · {worth}", say(background), text]))


def _cell(
    kind: str, key: str, text: str, *, solution: bool = False, points: int | None = None
) -> NotebookNode:
    marks: dict[str, object] = {"schema_version": 3, "grade_id": key, "task": False}
    marks |= {"solution": solution, "locked": not solution, "grade": points is not None}
    if points is not None:
        marks["points"] = points
    new = nbformat.v4.new_code_cell if kind == "code" else nbformat.v4.new_markdown_cell
    return new(text, id=key, metadata={"nbgrader": marks})


# ---- The students' version, and writing both


def release_notebook(source: NotebookNode) -> NotebookNode:
    """What `nbgrader generate_assignment` makes of `source`."""
    notebook = copy.deepcopy(source)
    for step in GenerateAssignment.preprocessors.default():
        if step not in NEED_A_COURSE:
            notebook, _ = step().preprocess(notebook, {})
    return notebook


def read_source(path: Path | zipfile.Path) -> NotebookNode:
    """A source notebook that the teacher may have edited."""
    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
        MetadataValidator().validate_nb(notebook)
        release_notebook(notebook)
    except (ValueError, RuntimeError, AttributeError, ValidationError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(
            say(
                "nbgrader cannot use {path}: {reason:.200} Repair it, or move it and assign again.",
                path=path,
                reason=reason,
            )
        ) from error
    return notebook


def write_assignments(folder: Path, numbers: list[str], language: str) -> dict[str, str]:
    """Fill source/ and release/, and say of each file: "written", "unchanged" or "kept".

    The release is made from the source that is in the folder, so it follows the teacher's edits.
    """
    if folder.exists() and not folder.is_dir():
        raise ValueError(say("{folder} is a file. Name a folder, new or existing.", folder=folder))
    states = {}
    for number in numbers:
        name = assignment_name(number, language)
        source, release = (f"{part}/{name}/{name}.ipynb" for part in ("source", "release"))
        states[source] = _write(folder, source, source_notebook(number, language))
        states[release] = _write(folder, release, release_notebook(read_source(folder / source)))
    return states


def _write(folder: Path, name: str, notebook: NotebookNode) -> str:
    """A file is replaced only if it is still byte for byte as it was written here."""
    try:
        record = dict(json.loads((folder / RECORD).read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):
        record = {}
    file, content = folder / name, f"{nbformat.writes(notebook)}\n".encode()
    if os.path.lexists(file):
        if (present := file.read_bytes()) == content:
            return "unchanged"
        if hashlib.sha256(present).hexdigest() != record.get(name):
            return "kept"
    write_atomically(file, content)
    record[name] = hashlib.sha256(content).hexdigest()
    write_atomically(folder / RECORD, json.dumps(record, indent=1).encode("utf-8"))
    return "written"
