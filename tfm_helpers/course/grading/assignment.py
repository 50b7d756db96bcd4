"""What is to be marked, by our own source notebook, and which of a student's cells answer it."""

import ast
import re
import unicodedata
import zipfile
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

from IPython.core.inputtransformer2 import TransformerManager
from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_solution, is_task

from ...support.language import say
from .assigning import assignment_name, bound_names, read_source, release_notebook, source_notebook
from .download import CHINESE, Cell
from .record import Item, Note, Passage

PLACEHOLDER = re.compile(r"YOUR ANSWER HERE|# YOUR CODE HERE\s+raise NotImplementedError\(\)")
FIELD = re.compile(  # at the start of a line, a label may have lost its colon
    r"(?im)(?=^ *(?:name|姓名|student number|学号)\s|(?:\bname|姓名|student number|学号) *:) *"
    r"(?:(?P<name>name|姓名)|student number|学号) *:?"
)
OTHER_FIELD = re.compile(r"[ ,;]+[^ ,;]+ ?:.*")  # such as a class, added on the same line
NUMBER = re.compile(r"[!-~]*\d[!-~]*(?: +[!-~]*\d[!-~]*)*")
WRAPPER = re.compile(r"\A\s*%%(time|timeit|capture)\b.*")  # the rest of the cell is Python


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


def as_handed_out(number: str, language: str, notebooks: list[list[Cell]]) -> Assignment:
    """Today's assignment, or that of an earlier release if the class's notebooks are more like it.

    handed_out/ has each release's source notebooks. The class decides together, so that a student
    who deletes an exercise is not marked out of fewer points.
    """
    name, editions = assignment_name(number, language), [built_in(number, language)]
    for release in sorted(Path(__file__).with_name("handed_out").glob("*.zip")):
        if (file := zipfile.Path(release, f"{name}.ipynb")).exists():
            editions.append(_read(f"assignment_{number}", read_source(file)))

    def likeness(edition: Assignment, cells: list[Cell]) -> int:
        keys, texts = {key for c in cells for key in c.keys}, {c.text.strip() for c in cells}
        found = [(key in keys) + (text.strip() in texts) for key, text in edition.released.items()]
        return sum(signs or -1 for signs in found)

    return max(editions, key=lambda edition: sum(likeness(edition, cells) for cells in notebooks))


def from_course(folder: Path) -> list[Assignment]:
    """The assignments in a folder that `assign` wrote, with the teacher's changes."""
    files = sorted(folder.glob("source/*/[!.]*.ipynb"))
    if not files:
        raise FileNotFoundError(
            say(
                "There is no source/NAME/NAME.ipynb in {folder}. Name the folder that `assign` "
                "wrote.",
                folder=folder,
            )
        )
    # The name has to do as that of a tab.
    names = [re.sub(r"[][:*?/\\]", "_", file.stem.removesuffix("_zh"))[-31:] for file in files]
    return [_read(name, read_source(file)) for name, file in zip(names, files, strict=True)]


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
                items.append(Item(key, title, points, text, answer, answer_key, cell.source))
        elif cell.cell_type == "markdown":
            prompt = cell.source
        elif cell.cell_type == "code" and not answer_key:
            set_up.append(cell.source)
    released = dict(zip(keys, (c.source for c in release_notebook(source).cells), strict=True))
    language = "zh" if any(map(asks_for_chinese, set_up)) else "en"
    return Assignment(name, language, set_up, items, released)


def asks_for_chinese(code: str) -> bool:
    return bool(re.search(r"""^[\w.]*set_language\(["']zh""", code, re.MULTILINE))


def as_python(code: str) -> str:
    """Magics and shell commands become calls of `get_ipython()`, as they do in a notebook."""
    try:
        return TransformerManager().transform_cell(WRAPPER.sub("", code))
    except Exception:  # then running it reports the syntax error
        return code


@lru_cache(maxsize=1000)
def defined_names(code: str) -> frozenset[str]:
    try:
        return frozenset(bound_names(ast.parse(as_python(code)).body))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return frozenset(re.findall(r"^\s*(?:def|class) +(\w+)", code, re.MULTILINE))


# ---- A student's notebook


@dataclass
class Work:
    """A student's notebook, sorted out. Cells are numbered from 1."""

    code: dict[int, str] = field(default_factory=dict)  # the cells to run
    answer_cell: dict[str, int] = field(default_factory=dict)  # for each exercise that has one
    written: dict[str, list[Passage]] = field(default_factory=dict)  # for each question
    notes: list[Note] = field(default_factory=list)
    name: str = ""
    number: str = ""
    attempted: bool = False  # it holds something that tells it from a notebook as handed out


def is_lesson(cells: list[Cell]) -> bool:
    folded = sum("<details><summary>" in cell.text for cell in cells)
    return folded > 3 and not any("assert_passes(" in cell.text for cell in cells)


def language_of(cells: list[Cell]) -> str:
    headings = [c.text.partition("\n")[0] for c in cells if c.kind == "markdown"]
    chinese = [bool(CHINESE.search(line)) for line in headings if line.startswith("#")]
    asked = any(asks_for_chinese(cell.text) for cell in cells)
    return "zh" if asked or 2 * sum(chinese) > len(chinese) else "en"


def recognise(cells: list[Cell], assignments: list[Assignment]) -> Assignment | None:
    keys = {key for cell in cells for key in cell.keys}
    texts = {cell.text.strip() for cell in cells}
    names = {name for cell in cells if cell.kind == "code" for name in defined_names(cell.text)}
    language = language_of(cells)

    def likeness(assignment: Assignment) -> tuple[int, bool]:
        signs = sum(item.key in keys for item in assignment.items)
        for item in assignment.exercises:
            signs += bool(defined_names(item.model_answer) & names) + (
                assignment.released[item.key].strip() in texts
            )
        return signs, assignment.language == language

    best = max(assignments, key=likeness)
    return best if likeness(best)[0] else None


def sort_out(cells: list[Cell], assignment: Assignment) -> Work:
    work = Work()
    roles = [_role(cell, assignment) for cell in cells]
    answers = {item.answer_key for item in assignment.items}
    ours = {text.strip() for text in assignment.set_up}
    ours |= {assignment.released[item.key].strip() for item in assignment.exercises}
    for number, (cell, role) in enumerate(zip(cells, roles, strict=True), start=1):
        if cell.kind == "code" and role not in answers and cell.text.strip() not in ours:
            work.code[number] = cell.text
    for item in assignment.exercises:
        _find_answer(item, cells, roles, assignment, work)
        checks = [cell for cell, role in zip(cells, roles, strict=True) if role == item.key]
        original = assignment.released[item.key].strip()
        if not checks or not all(c.untouched or c.text.strip() == original for c in checks):
            work.notes.append(Note("check_changed", where=item.title))
    for item in assignment.questions:
        work.written[item.key] = _written(item, cells, roles, assignment)
    worth = {item.key: item.points for item in assignment.items}
    if any(c.points is not None and c.keys and c.points != worth.get(c.keys[0]) for c in cells):
        work.notes.append(Note("differs"))
    work.code = dict(sorted(work.code.items()))
    work.name, work.number = _stated(cells, roles, assignment)
    coded = [work.code[number] for number in work.answer_cell.values()]
    signs = [work.name, work.number, *work.written.values()]
    work.attempted = any(signs) or not all(map(PLACEHOLDER.search, coded))
    return work


def _stated(cells: list[Cell], roles: list[str | None], assignment: Assignment) -> tuple[str, str]:
    """The name and the number. What was handed out, or is stated in two ways, counts as neither."""
    forms = {key: _fields(text) for key, text in assignment.released.items()}
    forms = {key: form if "number" in form else {} for key, form in forms.items()}
    blank = {value for form in forms.values() for value in form.values()}
    stated = []
    for cell, role in zip(cells, roles, strict=True):
        form = _fields(cell.text)
        if forms[role] if role else cell.kind != "code" and "number" in form:
            stated.append(form)
    names, numbers = (
        {form.get(key, "") for form in stated} - blank - {""} for key in ("name", "number")
    )
    numbers = {number for number in numbers if re.search("[1-9]", number)}
    name, number = (found.pop() if len(found) == 1 else "" for found in (names, numbers))
    return name, number


def _fields(text: str) -> dict[str, str]:
    text = re.sub(r"[*`]|YOUR (NAME|NUMBER) HERE", "", unicodedata.normalize("NFKC", text))
    _, *parts = FIELD.split(text)
    form = {}
    for is_name, value in zip(parts[::2], parts[1::2], strict=True):
        line = value.strip().partition("\n")[0][:100]
        form["name" if is_name else "number"] = OTHER_FIELD.sub("", line).strip(" _,;")
    name, number = form.get("name", ""), form.get("number", "")
    # Both were typed on one line, or each on the other's.
    found = NUMBER.search(number) or NUMBER.search(name)
    if "number" in form and found and (not name or found.string != number):
        rest = found.string.replace(found[0], " ").strip(" _,;、()")
        if found.string == number or len(re.findall(r"\d", found[0])) > 2:
            form["name"] = rest or ("" if found.string == number else number)
            form["number"] = found[0].strip("_,;()-")
    return form


def _role(cell: Cell, assignment: Assignment) -> str | None:
    """The key of the released cell that this one is, or None for a cell of the student's own."""
    for key in cell.keys:
        if key in assignment.released:
            return key
    same = [key for key, text in assignment.released.items() if text.strip() == cell.text.strip()]
    return same[0] if len(same) == 1 and not PLACEHOLDER.fullmatch(cell.text.strip()) else None


def _find_answer(
    item: Item, cells: list[Cell], roles: list[str | None], assignment: Assignment, work: Work
) -> None:
    stub, found = assignment.released.get(item.answer_key, "").strip(), {}
    for number, (cell, role) in enumerate(zip(cells, roles, strict=True), start=1):
        code = cell.text
        if role != item.answer_key and "```python" in code:
            continue  # prose that quotes code, such as the statement of a bug to find
        if cell.kind != "code":
            if role not in (item.answer_key, None):
                continue
            code = re.sub(r"(?m)^```.*", "", code)
        if role == item.answer_key or defined_names(item.model_answer) & defined_names(code):
            found[number] = code
    # A copy of the stub never replaces an attempt, nor does text replace code.
    tried = [number for number, code in found.items() if code.strip() != stub]
    chosen = [n for n in tried if cells[n - 1].kind == "code"] or tried or list(found)[-1:]
    defining = [n for n in chosen if defined_names(item.model_answer) & defined_names(found[n])]
    work.code |= {number: found[number] for number in chosen}
    if not chosen:
        return
    last = work.answer_cell[item.key] = (defining or chosen)[-1]
    if len({found[number] for number in defining}) > 1:
        work.notes.append(Note("duplicated", where=item.title))
    if cells[last - 1].kind != "code":
        work.notes.append(Note("retyped", where=item.title))


def _written(
    item: Item, cells: list[Cell], roles: list[str | None], assignment: Assignment
) -> list[Passage]:
    """The answer cell, and whatever the student added between this question and the next."""
    order = list(assignment.released)
    place = order.index(item.key)
    prompt = order[place - 1] if place and item.model_answer else item.key
    answer, inside = [], False
    for cell, role in zip(cells, roles, strict=True):
        inside = role in (prompt, item.key) or (inside and role is None)
        text = cell.text
        if role is not None:  # the student may have typed under the question itself
            text = text.replace(assignment.released[role], "")
        text = PLACEHOLDER.sub("", text).strip()
        if inside and ((text and not cell.untouched) or cell.images):
            answer.append(Passage(text, cell.images))
    return answer
