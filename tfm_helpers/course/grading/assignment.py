"""What is to be marked, read from our own copy of a source notebook and never from a student's."""

import ast
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_solution, is_task

from .release import read_source, release_notebook
from .source import bound_names, source_notebook


@dataclass(frozen=True)
class Item:
    """An exercise, which has a `test`, or a written question, which the teacher marks."""

    key: str  # nbgrader's grade_id
    title: str
    points: float
    prompt: str
    model_answer: str
    answer_key: str  # the cell that the student fills in
    test: str | None = None
    names: frozenset[str] = frozenset()  # what that cell defines


@dataclass(frozen=True)
class Assignment:
    name: str  # the same in both languages
    language: str
    set_up: list[str]
    items: list[Item]
    released: dict[str, str]  # each cell's text as it was handed out

    @property
    def exercises(self) -> list[Item]:
        return [item for item in self.items if item.test is not None]

    @property
    def questions(self) -> list[Item]:
        return [item for item in self.items if item.test is None]


@cache
def built_in(number: str, language: str) -> Assignment:
    return _read(f"assignment_{number}", source_notebook(number, language))


def from_course(folder: Path) -> list[Assignment]:
    """The assignments in a folder that `assign` wrote, with the teacher's changes."""
    files = sorted(folder.glob("source/*/[!.]*.ipynb"))
    if not files:
        raise FileNotFoundError(
            f"There is no source/NAME/NAME.ipynb in {folder}. Name the folder that `assign` wrote."
        )
    return [_read(file.stem.removesuffix("_zh"), read_source(file)) for file in files]


def _read(name: str, source: NotebookNode) -> Assignment:
    keys = [
        cell.metadata.get("nbgrader", {}).get("grade_id") or cell.get("id", f"cell-{index}")
        for index, cell in enumerate(source.cells)
    ]
    items: list[Item] = []
    set_up: list[str] = []
    prompt, answer, answer_key = "", "", ""
    for key, cell in zip(keys, source.cells, strict=True):
        if is_solution(cell):
            answer, answer_key = cell.source, key
        if is_grade(cell) or is_task(cell):
            heading = re.match(r"#+ (.+?)(?: [(（].*|（.*| · [^·]*\d[^·]*)?$", prompt, re.MULTILINE)
            title = heading[1] if heading else key
            if title in [item.title for item in items]:
                title = f"{title} ({key})"
            points = cell.metadata.nbgrader.get("points", 0)
            text = prompt.partition("\n")[2].strip() if heading else prompt
            if is_task(cell):
                items.append(Item(key, key, points, cell.source, "", key))
            elif is_solution(cell):
                items.append(Item(key, title, points, text, answer, key))
            else:
                names = frozenset(defined_names(answer))
                items.append(Item(key, title, points, text, answer, answer_key, cell.source, names))
        elif cell.cell_type == "markdown":
            prompt = cell.source
        elif cell.cell_type == "code" and not answer_key:
            set_up.append(cell.source)
    released = dict(zip(keys, (c.source for c in release_notebook(source).cells), strict=True))
    language = "zh" if any(map(asks_for_chinese, set_up)) else "en"
    return Assignment(name, language, set_up, items, released)


def asks_for_chinese(code: str) -> bool:
    return bool(re.search(r"""^[\w.]*set_language\(["']zh""", code, re.MULTILINE))


def defined_names(code: str) -> set[str]:
    try:
        return bound_names(ast.parse(code).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set(re.findall(r"^\s*(?:def|class) +(\w+)", code, re.MULTILINE))
