"""The chapters: what a notebook's metadata says, and where its exercises and questions are.

docs/adding-a-chapter.md describes both. A chapter is found by looking in the folder.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from ..support.material import MATERIAL, course_folder

Cell = dict[str, Any]

METADATA_KEY = "course"
CHECK_CALL = re.compile(r'check\(\s*"(\w+)",\s*(.+?),?\s*\)\s*$', re.DOTALL)
PYTHON_BLOCK = re.compile(r"```python\n.*?```", re.DOTALL)
QUESTION_ID = re.compile(r'<a id="(question-[\w-]+)"></a>')
QUESTION = re.compile(
    QUESTION_ID.pattern + r"(.+?)<details>\s*<summary>.*?</summary>(.*?)</details>", re.DOTALL
)


@dataclass(frozen=True)
class HomeworkItem:
    id: str  # the name that `check` knows, or the id of a question's anchor
    background: str = ""  # what the lesson had said before it, if it cannot be done without
    first_paragraph_only: bool = False  # the rest of the prompt needs the lesson's variables


@dataclass(frozen=True)
class Chapter:
    """A notebook, and the fields of its metadata."""

    path: Path
    summary: str = ""  # one line, for the table in the README
    core: bool = False  # run by `python run.py test`, and never skipped
    needs: Sequence[str] = ()  # downloads, as `tfm-course data` names them
    builds: Sequence[str] = ()  # the package's public names that it writes by hand
    homework: Sequence[HomeworkItem] = ()

    @classmethod
    def at(cls, path: Path) -> "Chapter":
        try:
            fields = json.loads(path.read_bytes())["metadata"].get(METADATA_KEY, {})
            homework = [HomeworkItem(**item) for item in fields.pop("homework", ())]
            return cls(path, **fields, homework=homework)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The metadata of {path} cannot be read: {error}") from error

    @property
    def number(self) -> str:
        return self.path.name[:2]

    @property
    def material(self) -> Path:
        return material_folder(self.path)


class ExerciseCells(NamedTuple):
    name: str  # that `check` knows
    answer: str  # what the check is given, such as my_softmax
    solution: str  # the code in the folded cell
    stub: Cell
    check: Cell


class Piece(NamedTuple):
    """An exercise whose answer becomes a part of the learner's own Transformer."""

    name: str  # of the function or the class, such as my_attention
    exercise: str  # the name that `check` knows
    notebook: Path

    @property
    def chapter(self) -> str:
        return self.notebook.name[:2]


def chapter_files() -> list[Path]:
    return sorted(course_folder().glob("[0-9][0-9]_*.ipynb"))


def all_chapters() -> list[Chapter]:
    return [Chapter.at(path) for path in chapter_files()]


@cache
def all_pieces() -> dict[str, Piece]:
    """Those of every chapter, in order. Their stubs are tagged `piece`."""
    pieces = {}
    for path in chapter_files():
        cells = json.loads(path.read_bytes())["cells"]
        marked = [cell for cell in cells if {"exercise", "check"} & set(tags_of(cell))]
        for stub, check in pairwise(marked):
            if "piece" in tags_of(stub) and (call := CHECK_CALL.search(text_of(check))):
                pieces[call[2]] = Piece(call[2], call[1], path)
    return pieces


def piece_of(exercise: str) -> Piece | None:
    return next((piece for piece in all_pieces().values() if piece.exercise == exercise), None)


def material_folder(notebook: Path) -> Path:
    return notebook.parent / MATERIAL / notebook.stem


def text_of(cell: Cell) -> str:
    return "".join(cell["source"])


def tags_of(cell: Cell) -> list[str]:
    return cell["metadata"].get("tags", [])


def title_of(cells: Sequence[Cell]) -> str:
    """Such as "06 · Masks"."""
    return text_of(cells[0]).partition("\n")[0].lstrip("# ")


def folded_code(cell: Cell) -> str:
    """The last python block of a solution's cell, whose hint may have one too. "" if none."""
    blocks = PYTHON_BLOCK.findall(text_of(cell))
    return blocks[-1].removeprefix("```python").removesuffix("```").strip() if blocks else ""


def find_exercises(cells: Sequence[Cell]) -> Iterator[ExerciseCells]:
    """An exercise is three cells in a row, tagged `exercise`, `check` and `solution`."""
    for place, stub in enumerate(cells):
        if "exercise" not in tags_of(stub):
            continue
        match cells[place + 1 : place + 3]:
            case [check, folded] if (
                "check" in tags_of(check)
                and "solution" in tags_of(folded)
                and (call := CHECK_CALL.search(text_of(check)))
                and (solution := folded_code(folded))
            ):
                yield ExerciseCells(call[1], call[2], solution, stub, check)
            case _:
                raise ValueError(
                    f"The exercise in cell {stub['id']} must be followed by a cell tagged `check` "
                    "that calls check, and one tagged `solution` that has a python block."
                )


def find_questions(cells: Sequence[Cell]) -> dict[str, tuple[str, str]]:
    """Each written question and its folded answer, by the id of its anchor."""
    found = QUESTION.findall("\n\n".join(map(text_of, cells)))
    return {name: (question.strip(), answer.strip()) for name, question, answer in found}
