"""Which assignment a notebook is, and which of its cells answers what, from its content alone."""

import re
from dataclasses import dataclass, field

from .assignment import Assignment, Item, asks_for_chinese, defined_names
from .notebook_file import Cell
from .notes import Note

PLACEHOLDER = re.compile(r"YOUR ANSWER HERE|# YOUR CODE HERE\s+raise NotImplementedError\(\)")
CHINESE = re.compile(r"[\u4e00-\u9fff]")


@dataclass
class Work:
    """A student's notebook, sorted out. Cells are numbered from 1."""

    code: dict[int, str] = field(default_factory=dict)  # the cells to run
    answer_cell: dict[str, int] = field(default_factory=dict)  # for each exercise that has one
    written: dict[str, list[Cell]] = field(default_factory=dict)  # for each question
    notes: list[Note] = field(default_factory=list)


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
            signs += bool(item.names & names) + (assignment.released[item.key].strip() in texts)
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
        checks = {c.text.strip() for c, role in zip(cells, roles, strict=True) if role == item.key}
        if checks != {assignment.released[item.key].strip()}:
            work.notes.append(Note("check_changed", where=item.title))
    for item in assignment.questions:
        work.written[item.key] = _written(item, cells, roles, assignment)
    worth = {item.key: item.points for item in assignment.items}
    if any(c.points is not None and c.keys and c.points != worth.get(c.keys[0]) for c in cells):
        work.notes.append(Note("differs"))
    work.code = dict(sorted(work.code.items()))
    return work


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
        if role == item.answer_key or item.names & defined_names(code):
            found[number] = code
    # A copy of the stub never replaces an attempt, nor does text replace code.
    tried = [number for number, code in found.items() if code.strip() != stub]
    chosen = [n for n in tried if cells[n - 1].kind == "code"] or tried or list(found)[-1:]
    defining = [n for n in chosen if item.names & defined_names(found[n])]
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
) -> list[Cell]:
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
        if inside and (text or cell.images):
            answer.append(cell._replace(text=text))
    return answer
