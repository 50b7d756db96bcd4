"""The pages: each student's feedback, the written answers for marking, and the class summary."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from ...language import say, speaking
from ..exercise import Exercise
from ..exercises import all_exercises
from .assignment import Item
from .classroom import Graded
from .earlier import Row
from .marking import Result
from .page import prose, quote, table, tag, write_page
from .sheet import items_of

FOR_THE_TEACHER = {"differs"}


class Common(NamedTuple):
    frequency: int
    exercise: str
    code: str
    advice: str
    students: list[str]


def write_feedback(graded: Graded, rows: dict[tuple[str, str], Row], folder: Path) -> None:
    for name, results in graded.results.items():
        taken: Counter[str] = Counter()
        for result in results:
            file = _file_name(result.student)
            taken[file.casefold()] += 1
            file += f"~{taken[file.casefold()]}" if taken[file.casefold()] > 1 else ""
            row = rows[name, result.student]
            with speaking(result.assignment.language):
                title = say("Feedback on {name}: {student}", name=name, student=row["student"])
                write_page(folder / name / f"{file}.html", title, _feedback(result, row))


def _file_name(student: str) -> str:
    name = re.sub(r'[<>:"/\\|?*~\x00-\x1f]', "_", student).strip(". ")[-60:] or "_"
    return f"{name}_" if re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", name) else name


def _feedback(result: Result, row: Row) -> list[str]:
    items = result.assignment.items
    marks = {item.key: _number(row[f"mark {item.key}"]) for item in items}
    adjustment = _number(row["adjustment"]) or 0
    total = sum(mark or 0 for mark in marks.values()) + adjustment
    most = sum(item.points for item in items)
    waiting = sum(item.points for item in items if marks[item.key] is None)
    parts = [tag("p", say("Points: {got} of {most}.", got=f"{total:g}", most=f"{most:g}"))]
    if waiting:
        text = say("Written answers worth {points} points are not marked yet.", points=waiting)
        parts.append(tag("p", text, "aside"))
    if adjustment:
        text = say(
            "This includes your teacher's adjustment of {points}.", points=f"{adjustment:+g}"
        )
        parts.append(tag("p", text, "aside"))
    if row["comment"]:
        parts.append(tag("p", say("Your teacher writes: {text}", text=row["comment"])))
    notes = [note for note in result.notes if note.code not in FOR_THE_TEACHER]
    titles = [item.title for item in items]
    parts += [tag("p", note, "note") for note in notes if note.where not in titles]
    for item in items:
        got = marks[item.key]
        score = say("not marked yet") if got is None else f"{got:g} / {item.points:g}"
        style = "" if got is None else "passed" if got >= item.points else "failed"
        parts.append(tag("h2", say("{where}: {text}", where=item.title, text=score), style))
        parts += [tag("p", n._replace(where=""), "note") for n in notes if n.where == item.title]
        if item.test is None:
            parts += [prose(item.prompt), _answer(result, item)]
            continue
        verdict, _, evidence = result.marks[item.key].message.partition("\n\n")
        parts += [tag("p", verdict)] if verdict else []
        parts += [tag("pre", evidence)] if evidence else []
        if code := result.marks[item.key].code:
            parts += [tag("h4", say("Your code")), tag("pre", code)]
    return parts


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) else None


def _answer(result: Result, item: Item) -> str:
    return quote(result.written.get(item.key, [])) or tag("p", say("No answer."), "aside")


def write_answers(graded: Graded, path: Path) -> None:
    """Question by question, since one question is quicker and fairer to mark in one go."""
    parts = [tag("p", say("Type your marks into the yellow columns of grades.xlsx."))]
    for name, results in graded.results.items():
        for item in (item for item in items_of(results) if item.test is None):
            parts += [tag("h2", f"{name} · {item.title} (/{item.points:g})"), prose(item.prompt)]
            if item.model_answer:
                parts.append(prose(say("Model answer: {text}", text=item.model_answer), "passed"))
            for result in results:
                if result.written.get(item.key):
                    parts += [tag("h4", result.student), _answer(result, item)]
            if silent := [r.student for r in results if not r.written.get(item.key)]:
                parts.append(tag("p", say("No answer: {names}", names=", ".join(silent)), "aside"))
    write_page(path, say("Written answers"), parts)


def common_mistakes(results: list[Result]) -> list[Common]:
    """The commonest first."""
    found = []
    for item in items_of(results):
        students = defaultdict(list)
        for result in results:
            if (mark := result.marks.get(item.key)) and mark.mistake:
                students[mark.mistake].append(result.student)
        for code, names in students.items():
            found.append(Common(len(names), item.title, code, _advice(item, code), names))
    return sorted(found, key=lambda common: -common.frequency)


def _advice(item: Item, code: str) -> str:
    for name in re.findall(r"""assert_passes\(\s*["'](\w+)""", item.test or ""):
        exercise = all_exercises().get(name)
        if isinstance(exercise, Exercise):
            advice = {mistake.code: mistake.advice for mistake in exercise.mistakes}
        else:
            advice = exercise.wrong if exercise else {}
        if code in advice:
            return say(advice[code])
    return ""


def write_summary(graded: Graded, path: Path) -> None:
    parts = []
    for name, results in graded.results.items():
        parts.append(tag("h2", say("{name}, students: {count}", name=name, count=len(results))))
        header = [say("Exercise"), say("Passed"), say("Named mistake"), say("Other failure")]
        rows = [_tally(item, results) for item in items_of(results) if item.test is not None]
        parts.append(table([*header, say("Not attempted")], rows))
        if mistakes := common_mistakes(results):
            header = [say("Students"), say("Exercise"), say("Mistake"), say("Who")]
            lines = [
                (m.frequency, m.exercise, f"{m.code}\n{m.advice}", ", ".join(m.students))
                for m in mistakes
            ]
            parts += [tag("h3", say("The commonest mistakes")), table(header, lines)]
        if notes := [(r.student, "\n".join(map(str, r.notes))) for r in results if r.notes]:
            parts += [tag("h3", say("Notes")), table([say("Student"), say("Notes")], notes)]
    if graded.left_out:
        parts += [tag("h2", say("Not graded")), table([say("File"), say("Why")], graded.left_out)]
    write_page(path, say("Class summary"), parts)


def _tally(item: Item, results: list[Result]) -> list[object]:
    marks = [result.marks[item.key] for result in results if item.key in result.marks]
    counts = Counter("named" if mark.mistake else mark.status for mark in marks)
    other = counts["wrong"] + counts["error"]
    return [item.title, counts["passed"], counts["named"], other, counts["not_attempted"]]
