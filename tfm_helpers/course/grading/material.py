"""What each chapter sets as homework, and taking those exercises and questions out of it."""

from pathlib import Path
from typing import NamedTuple

from ..chapters import (
    HomeworkItem,
    all_chapters,
    find_exercises,
    find_questions,
    text_of,
    title_of,
)
from ..edition import read_chapter

EXERCISE_POINTS, QUESTION_POINTS = 3, 2


class Homework(NamedTuple):
    chapter: Path
    exercises: list[HomeworkItem]
    questions: list[HomeworkItem]


class Task(NamedTuple):
    heading: str
    prompt: str
    stub: str
    answer: str  # what the check is given, such as my_softmax
    solution: str


class Material(NamedTuple):
    title: str
    set_up: str
    exercises: dict[str, Task]
    questions: dict[str, tuple[str, str]]  # each with its model answer


SELECTION = {
    chapter.number: Homework(
        chapter.path,
        [item for item in chapter.homework if not item.id.startswith("question-")],
        [item for item in chapter.homework if item.id.startswith("question-")],
    )
    for chapter in all_chapters()
    if chapter.homework
}


def read_material(number: str, language: str) -> Material:
    cells = read_chapter(SELECTION[number].chapter, language)["cells"]
    exercises = {}
    for name, answer, solution, stub, _ in find_exercises(cells):
        before = cells[: cells.index(stub)]
        prose = "\n\n".join(text_of(cell) for cell in before if cell["cell_type"] == "markdown")
        heading, _newline, prompt = prose.rpartition("\n### ")[2].partition("\n")
        exercises[name] = Task(heading, prompt.strip(), text_of(stub), answer, solution)
    set_up = next(text_of(cell) for cell in cells if cell["id"] == "set-up")
    return Material(title_of(cells), set_up, exercises, find_questions(cells))
