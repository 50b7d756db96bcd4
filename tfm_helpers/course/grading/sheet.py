"""The grade sheet: one table for each assignment, with the teacher's earlier marks carried over."""

import hashlib
from pathlib import Path

from openpyxl import Workbook
from openpyxl.formula.translate import Translator
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet

from ...language import LANGUAGES, current_language, say, speaking
from ...text_width import text_width
from .assignment import Item
from .classroom import Graded
from .earlier import RECORD, Row, open_book, read_rows
from .marking import Result
from .notes import Note
from .workbook import printable, put, save

TO_FILL, HEADING = PatternFill("solid", fgColor="FFF7D6"), PatternFill("solid", fgColor="E4EAF2")
WIDTHS = {"student": 26, "comment": 30, "notes": 70, "file": 60}


def write_sheet(graded: Graded, path: Path) -> dict[tuple[str, str], Row]:
    """Returns the row of each (assignment, student)."""
    book, values = open_book(path), open_book(path, values=True)
    record = [line for line in book[RECORD].iter_rows(max_col=4, values_only=True) if line[0]]
    record = [line for line in record if line[0] not in map(_sheet_name, graded.results)]
    rows: dict[tuple[str, str], Row] = {}
    for assignment, results in graded.results.items():
        name, items = _sheet_name(assignment), items_of(results)
        earlier, old_headings = read_rows(book, values, name)
        table = _merge(results, earlier)
        rows |= {(assignment, r.student): row for r, row in zip(results, table, strict=False)}
        headings = _headings(items)
        headings |= {
            key: heading
            for key, heading in old_headings.items()
            if key not in headings and any(key in row.typed for row in table)
        }
        _write_table(_fresh(book, name), headings, items, table)
        record += [(name, None, key, heading) for key, heading in headings.items()]
        record += [
            (name, r["file"], *pair) for r in table if r["file"] for pair in r.written.items()
        ]
    _write_left_out(book, graded.left_out)
    sheet = _fresh(book, RECORD)
    for number, line in enumerate(record, start=1):
        for column, value in enumerate(line, start=1):
            put(sheet, number, column, value)
    book.move_sheet(sheet, len(book.sheetnames))
    sheet.sheet_state, book.active = "hidden", 0
    for other in book:  # several selected sheets would all take what is typed into one
        other.sheet_view.tabSelected = other is book.active
    save(book, path)
    return rows


def items_of(results: list[Result]) -> list[Item]:
    """Exercises first, and in the teacher's language if any student had that version."""
    ordered = sorted(results, key=lambda result: result.assignment.language != current_language())
    items: dict[str, Item] = {}
    for result in ordered:
        items |= {item.key: item for item in result.assignment.items if item.key not in items}
    return sorted(items.values(), key=lambda item: item.test is None)


def _sheet_name(assignment: str) -> str:
    return assignment.translate(dict.fromkeys(map(ord, "[]:*?/\\"), "_"))[-31:]


def _fresh(book: Workbook, name: str) -> Worksheet:
    place = book.sheetnames.index(name) if name in book else None
    if name in book:
        del book[name]
    return book.create_sheet(name, place)


def _headings(items: list[Item]) -> dict[str, str]:
    return {
        "student": say("Student"),
        **{f"mark {item.key}": f"{item.title} (/{item.points:g})" for item in items},
        "adjustment": say("Adjustment"),
        "total": say("Total") + f" (/{sum(item.points for item in items):g})",
        "comment": say("Your comment to the student"),
        "notes": say("Notes"),
        "file": say("File"),
    }


def _merge(results: list[Result], earlier: list[Row]) -> list[Row]:
    """A row for each result, then the earlier rows that none of them takes over."""
    rows = [Row({"student": printable(r.student), "file": printable(r.file.path)}) for r in results]
    before: dict[int, Row] = {}
    for key in ("file", "student"):
        for index, row in enumerate(rows):
            same = [old for old in earlier if (old.written.get(key) or old[key]) == row[key]]
            if same and index not in before:
                before[index] = same[0]
                earlier = [old for old in earlier if old is not same[0]]
    for index, (result, row) in enumerate(zip(results, rows, strict=True)):
        _fill(row, result, before.get(index, Row()))
    for row in earlier:
        if row.written:
            row.written["notes"] = str(Note("earlier"))
    return rows + earlier


def _fill(row: Row, result: Result, old: Row) -> None:
    row.typed, notes = old.typed, list(result.notes)
    for item in result.assignment.exercises:
        points = row.written[f"mark {item.key}"] = result.marks[item.key].points
        if row[f"mark {item.key}"] != points:
            notes.append(Note("overridden", f"{points:g}", item.title))
    for item in result.assignment.questions:
        answer = [(cell.text, cell.images) for cell in result.written[item.key]]
        key, digest = f"answer {item.key}", hashlib.sha256(ascii(answer).encode()).hexdigest()[:12]
        row.written[key] = digest
        if f"mark {item.key}" in row.typed and old.written.get(key, digest) != digest:
            notes.append(Note("rewritten", where=item.title))
        elif not answer:
            notes.append(Note("unanswered", where=item.title))
    for item in result.assignment.items:  # pasting gets past the sheet's own validation
        mark = row[f"mark {item.key}"]
        if mark is not None and not (isinstance(mark, int | float) and 0 <= mark <= item.points):
            notes.append(Note("odd_mark", f"{item.points:g}", item.title))
    row.written["notes"] = "\n".join(map(str, notes)) or None


def _write_table(
    sheet: Worksheet, headings: dict[str, str], items: list[Item], rows: list[Row]
) -> None:
    letters = {key: get_column_letter(n) for n, key in enumerate(headings, start=1)}
    _write_headings(sheet, {text: WIDTHS.get(key, 14) for key, text in headings.items()})
    by_hand = {"adjustment", "comment", *(f"mark {i.key}" for i in items if i.test is None)}
    for number, row in enumerate(rows, start=2):
        for column, key in enumerate(headings, start=1):
            cell, typed = put(sheet, number, column, row[key]), row.typed.get(key)
            formula = f"=SUM(B{number}:{letters['adjustment']}{number})" if key == "total" else None
            if typed and isinstance(typed.formula, str):
                formula = Translator(typed.formula, typed.origin).translate_formula(cell.coordinate)
            if formula:
                cell.value, cell.quotePrefix = formula, False
            cell.alignment = Alignment(vertical="top", wrap_text=key in ("notes", "comment"))
            cell.font = Font(name="Calibri", size=11, bold=key == "total")
            if key in by_hand:
                cell.fill = TO_FILL
        lines = sum(1 + text_width(line) // 70 for line in (row["notes"] or "").split("\n"))
        sheet.row_dimensions[number].height = 15 * min(lines, 12)
    for item in items:
        rule = DataValidation("decimal", formula1="0", formula2=str(item.points), allow_blank=True)
        rule.showErrorMessage = True
        rule.error = say("Type a number from 0 to {points}.", points=item.points)
        rule.add("{0}2:{0}{1}".format(letters[f"mark {item.key}"], len(rows) + 1))
        sheet.add_data_validation(rule)
    sheet.row_dimensions[1].height = 62
    sheet.auto_filter.ref = sheet.dimensions


def _write_headings(sheet: Worksheet, widths: dict[str, int]) -> None:
    for column, (text, width) in enumerate(widths.items(), start=1):
        cell = put(sheet, 1, column, text)
        cell.font, cell.fill = Font(name="Calibri", size=11, bold=True), HEADING
        cell.alignment = Alignment(vertical="top", wrap_text=True)
        sheet.column_dimensions[cell.column_letter].width = width
    sheet.freeze_panes = "B2"


def _write_left_out(book: Workbook, files: list[tuple[str, Note]]) -> None:
    for language in LANGUAGES:
        with speaking(language):
            if say("Not graded") in book:
                del book[say("Not graded")]
    if files:
        sheet = book.create_sheet(say("Not graded"))
        _write_headings(sheet, {say("File"): 60, say("Why"): 90})
        for number, (path, note) in enumerate(files, start=2):
            put(sheet, number, 1, path)
            put(sheet, number, 2, str(note))
