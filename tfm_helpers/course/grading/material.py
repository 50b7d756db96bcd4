"""What each chapter sets as homework, and taking those exercises and questions out of it."""

from pathlib import Path
from typing import NamedTuple

from ...support.language import say
from ..chapters import (
    all_chapters,
    chapter_files,
    find_exercises,
    find_questions,
    text_of,
    title_of,
)
from ..edition import read_chapter

EXERCISE_POINTS, QUESTION_POINTS = 3, 2
QUESTION = "question-"  # how a question's id starts. Here a question goes by the rest of it.


class Homework(NamedTuple):
    exercises: tuple[str, ...]  # the names that `check` knows
    questions: tuple[str, ...]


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


_SET = {chapter.number: chapter.homework for chapter in all_chapters() if chapter.homework}
SELECTION = {
    number: Homework(
        tuple(item.id for item in items if not item.id.startswith(QUESTION)),
        tuple(item.id.removeprefix(QUESTION) for item in items if item.id.startswith(QUESTION)),
    )
    for number, items in _SET.items()
}
FIRST_PARAGRAPH_ONLY = {
    item.id for items in _SET.values() for item in items if item.first_paragraph_only
}


def background() -> dict[str | tuple[str, str], str]:
    """What the lesson had said just before an exercise, or a (chapter, question), that needs it."""
    texts: dict[str | tuple[str, str], str] = {}
    for number, items in _SET.items():
        for item in (item for item in items if item.background):
            name = item.id.removeprefix(QUESTION)
            texts[name if name == item.id else (number, name)] = say(item.background)
    return texts


def chapter_file(number: str) -> Path:
    for file in chapter_files():
        if file.name.startswith(f"{number}_"):
            return file
    raise FileNotFoundError(f"Chapter {number} is missing. Install the course again.")


def read_material(number: str, language: str) -> Material:
    cells = read_chapter(chapter_file(number), language)["cells"]
    exercises = {}
    for name, answer, solution, stub, _ in find_exercises(cells):
        before = cells[: cells.index(stub)]
        prose = "\n\n".join(text_of(cell) for cell in before if cell["cell_type"] == "markdown")
        heading, _newline, prompt = prose.rpartition("\n### ")[2].partition("\n")
        exercises[name] = Task(heading, prompt.strip(), text_of(stub), answer, solution)
    questions = {name.removeprefix(QUESTION): both for name, both in find_questions(cells).items()}
    set_up = next(text_of(cell) for cell in cells if cell["id"] == "set-up")
    return Material(title_of(cells), set_up, exercises, questions)
