"""What is written afresh on every run: the totals, the feedback, the answers and the summary."""

import html
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import jinja2
import openpyxl
from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape
from wcwidth import width

from ...support.atomic import write_atomically
from ...support.language import current_language, say, speaking
from ..exercise import Exercise
from ..finding_exercises import all_exercises
from .download import digest_of
from .record import Item, Note, Record
from .sheet import keep_copy, put, write_headings, write_workbook
from .students import Student
from .xlsx import to_bytes

MAX_TEXT, MAX_FORMULA = 20_000, 2_000
FOR_THE_TEACHER = {"differs", "name_encoding", "own_row"}
MARKUP = re.compile(
    r"```\w*\n(?P<block>.*?)```|`(?P<code>[^`\n]+)`"
    r"|(?<![*a-zA-Z0-9)])\*\*(?P<bold>\w[^*`$\n]*)\*\*"
    r"|!\[[^\]]*\]\(attachment:[^)]*\)"  # the picture itself is shown below the text
    r"|\$\$(?P<display>[^$]+)\$\$|\\\[(?P<display2>.+?)\\\]"
    r"|(?P<display3>\\begin\{(?P<kind>align|equation|gather)\*?\}.+?\\end\{(?P=kind)\*?\})"
    r"|(?<!\\)\$(?!\d[^$]* \$)(?P<inline>[^$\n]+)\$(?!\d)"  # but not $5 or $10
    r"|\\\((?P<inline2>.+?)\\\)",
    re.DOTALL,
)
# A formula may keep only these attributes, and so cannot link to anything or restyle the page.
MATH_ATTRIBUTES = {"display", "displaystyle", "mathvariant", "stretchy", "accent", "linethickness"}
MATH_ATTRIBUTES |= {"columnalign", "width", "fence", "form", "movablelimits"}


@dataclass
class Results:
    students: dict[str, list[Student]]  # by assignment
    items: dict[str, list[Item]]
    left_out: list[tuple[str, Note]]  # the paths that were not graded
    held: list[Note]  # about rows whose marks belong to nobody for certain


class Common(NamedTuple):
    exercise: str
    code: str
    advice: str
    students: list[str]


def write_reports(results: Results, record: Record, out: Path) -> None:
    _write_feedback(results, record, out / "feedback")
    _write_page(out / "written-answers.html", "answers", say("Written answers"), results=results)
    title = say("Class summary")
    _write_page(out / "summary.html", "summary", title, results=results)
    _write_totals(results, record, out / "totals.xlsx")


def all_notes(student: Student) -> list[Note]:
    return student.notes + student.counted.work.notes


def common_mistakes(students: list[Student], items: list[Item]) -> list[Common]:
    """The commonest first."""
    names = defaultdict(list)
    for item in items:
        for student in students:
            if (mark := student.counted.work.marks.get(item.key)) and mark.mistake:
                names[item, mark.mistake].append(student.name)
    found = [
        Common(item.title, code, _advice(item, code), who) for (item, code), who in names.items()
    ]
    return sorted(found, key=lambda common: -len(common.students))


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


def _tally(item: Item, students: list[Student]) -> list[object]:
    marks = [mark for s in students if (mark := s.counted.work.marks.get(item.key))]
    counts = Counter("named" if mark.mistake else mark.status for mark in marks)
    other = counts["wrong"] + counts["error"]
    return [item.title, counts["passed"], counts["named"], other, counts["not_attempted"]]


# ---- totals.xlsx


def _write_totals(results: Results, record: Record, path: Path) -> None:
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, students in results.students.items():
        items, tab = results.items[name], book.create_sheet(name)
        headings = [(say("Student"), 26), (say("Student number"), 15)]
        headings += [(say("Total") + f" (/{sum(item.points for item in items):g})", 10)]
        headings += [(say("Answers still to mark"), 12)]
        headings += [(f"{item.title} (/{item.points:g})", 14) for item in items]
        headings += [(say("Adjustment"), 13), (say("Notes"), 70), (say("Code"), 15)]
        write_headings(tab, 1, [*headings, (say("File"), 60)])
        for row, student in enumerate(students, start=2):
            version, notes = student.counted, [str(note) for note in all_notes(student)]
            values: list[object] = [student.name, student.number or None, version.total(items)]
            values += [len(version.waiting(items)) or None]
            values += [version.mark(item.key) for item in items]
            values += [version.adjustment or None, "\n".join(notes) or None]
            for column, value in enumerate([*values, version.work.row, version.work.path], start=1):
                put(tab, row, column, value)
            lines = sum(1 + width(note) // 70 for note in notes)
            tab.row_dimensions[row].height = 20 * min(lines or 1, 12)
        tab.auto_filter.ref = tab.dimensions
    if path.exists() and digest_of(path.read_bytes()) != record.totals:
        keep_copy(path)
        print(
            say(
                "{name} had been changed, and is now in earlier/. Only grades.xlsx is read.",
                name=path.name,
            )
        )
    write_workbook(path, content := to_bytes(book))
    record.totals = digest_of(content)


# ---- Pages


def _write_feedback(results: Results, record: Record, folder: Path) -> None:
    pages, stale = [], list(record.pages)
    for name, students in results.students.items():
        students = _still_in_class(students)
        if students and not any(page.startswith(f"{name}/") for page in stale):  # not yet listed
            stale += [f"{name}/{page.name}" for page in (folder / name).glob("*.html")]
        files = [_file_name(student) for student in students]
        times = Counter(file.casefold() for file in files)
        for student, file in zip(students, files, strict=True):
            work = student.counted.work
            file += f"~{digest_of(work.row)[:6]}" if times[file.casefold()] > 1 else ""
            pages.append((f"{name}/{file}.html", student))
    # First, since where names ignore case, a page that was renamed would otherwise be lost.
    for page in set(stale) - {page for page, _ in pages}:
        if folder.resolve() in (folder / page).resolve().parents:
            (folder / page).unlink(missing_ok=True)
    for page, student in pages:
        work = student.counted.work
        with speaking(work.language if work.marks else current_language()):
            items = record.items[work.assignment].get(work.language if work.marks else "")
            items = items or results.items[work.assignment]
            title = say("Feedback on {name}: {student}", name=work.assignment, student=student.name)
            notes = [note for note in work.notes if note.code not in FOR_THE_TEACHER]
            _write_page(folder / page, "feedback", title, student=student, items=items, notes=notes)
    record.pages = [page for page, _ in pages]


def _still_in_class(students: list[Student]) -> list[Student]:
    """Late work in a download of its own leaves the others their pages."""
    present = [student.counted.work for student in students if student.counted.work.present]
    downloads, places = {"", *(w.download for w in present)}, {(w.label, w.number) for w in present}
    return [
        student
        for student in students
        if (work := student.counted.work).present
        or not (work.download in downloads or (work.label, work.number) in places)
    ]


def _file_name(student: Student) -> str:
    """A number that may be a friend's is left out, or the page might be sent to the friend."""
    text = student.name if student.shares_number else f"{student.name} {student.number}"
    name = re.sub(r'[<>:"/\\|?*~\x00-\x1f]', "_", text)[-60:].strip(". ") or "_"
    return f"{name}_" if re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", name) else name


def _write_page(path: Path, kind: str, title: str, **content: object) -> None:
    page = _template().render(
        content, kind=kind, title=title, language=current_language(), words=_words()
    )
    write_atomically(path, page.encode("utf-8", "replace"))


@cache
def _template() -> jinja2.Template:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"prose": prose, "short": _short, "points": "{:g}".format}
    pages.globals |= {"common_mistakes": common_mistakes, "tally": _tally, "all_notes": all_notes}
    return pages.get_template("pages.html.jinja")


def _words() -> dict[str, str]:
    return {
        "points": say("Points: {got} of {most}."),
        "waiting": say("Written answers worth {points} points are not marked yet."),
        "adjusted": say("This includes your teacher's adjustment of {points}."),
        "total_set": say("Your teacher has set this total."),
        "version": say("Of your files, this one counts: {file}"),
        "comment": say("Your teacher writes: {text}"),
        "labelled": say("{where}: {text}"),
        "not_marked": say("not marked yet"),
        "your_code": say("Your code"),
        "no_answer": say("No answer."),
        "how": say("Type your marks into grades.xlsx, in the row that has the same code."),
        "versions": say("One of several versions. The one that you mark counts."),
        "model": say("Model answer: {text}"),
        "silent": say("No answer: {names}"),
        "class": say("{name}, students: {count}"),
        "exercise": say("Exercise"),
        "passed": say("Passed"),
        "named": say("Named mistake"),
        "other": say("Other failure"),
        "not_attempted": say("Not attempted"),
        "mistakes": say("The commonest mistakes"),
        "count": say("Students"),
        "mistake": say("Mistake"),
        "who": say("Who"),
        "notes": say("Notes"),
        "student": say("Student"),
        "not_graded": say("Not graded"),
        "file": say("File"),
        "why": say("Why"),
    }


def _short(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]} […]"


def prose(text: str) -> Markup:
    """Formulas, code and bold type are drawn. All else, HTML included, is shown as it was typed."""
    text, parts, end = _short(text), [], 0
    for found in MARKUP.finditer(text):
        parts.append(escape(text[end : found.start()]))
        end, kind = found.end(), found.lastgroup
        if kind in ("block", "code", "bold"):
            parts.append(
                Markup("<{0}>{1}</{0}>").format("b" if kind == "bold" else "code", found[kind])
            )
        elif kind:
            parts.append(_formula(found[kind], kind.startswith("display")) or escape(found[0]))
    return Markup().join([*parts, escape(text[end:])])


def _formula(latex: str, display: bool) -> Markup | None:
    if len(latex) > MAX_FORMULA:
        return None
    latex = re.sub(r"\{(align|aligned|gather|equation)\*?\}", "{align*}", latex)  # without numbers
    try:
        tree = convert_to_element(latex, display="block" if display else "inline")
        return Markup('<span title="{}">{}</span>').format(latex, _mathml(tree))
    except Exception:  # each fault in a formula has an error class of its own
        return None


def _mathml(node: Element) -> Markup:
    """The converter's own output passes on any HTML in a formula, so this escapes it afresh."""
    kept = [(key, value) for key, value in node.items() if key in MATH_ATTRIBUTES]
    attributes = Markup().join(Markup(' {}="{}"').format(*pair) for pair in kept)
    inside = Markup().join([html.unescape(node.text or ""), *map(_mathml, node)])
    return Markup("<{0}{1}>{2}</{0}>").format(node.tag, attributes, inside)
