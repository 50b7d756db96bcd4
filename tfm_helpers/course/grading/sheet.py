"""grades.xlsx, which is the teacher's: we read it, and only ever add rows and tabs.

A hidden first row says what each column holds, and each row carries the code of its submission.
So tabs and headings may be renamed, and rows and columns moved.
"""

import io
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import openpyxl
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet
from wcwidth import width

from ...support.atomic import write_atomically
from ...support.language import current_language, say
from .download import digest_of
from .record import Item, Note, Record, Submission
from .students import Typed, accounts
from .xlsx import Package, printable, to_bytes

KEY = re.compile(r"tfm-course/(?P<assignment>[^/]+)/(?P<key>[^/]+)/(?P<heading>.*)", re.DOTALL)
CODE = re.compile(r"\b[0-9a-f]{8}-[0-9a-f]{3}$")  # from the content, and from the first path
ROW_SUM = re.compile(r"=SUM\(([A-Z]+(\d+):[A-Z]+\2)\)")
TO_FILL, HEADING = PatternFill("solid", fgColor="FFF7D6"), PatternFill("solid", fgColor="E4EAF2")
WIDTHS = {"student": 26, "number": 15, "row": 15, "comment": 36, "file": 60}


@dataclass
class Table:
    assignment: str
    tab: Worksheet
    columns: dict[str, int]  # by key; "row" is the one that holds the codes


class Sheet:
    def __init__(self, path: Path) -> None:
        self.path, self.data = path, path.read_bytes() if path.exists() else None
        self.book, self.results = self._load(results=False), self._load(results=True)
        self.tables = [table for tab in self.book.worksheets for table in self._tables(tab)]

    def _load(self, results: bool) -> openpyxl.Workbook:
        if self.data is None:
            return openpyxl.Workbook()
        try:
            with warnings.catch_warnings(action="ignore"):  # about what saving it would lose
                return openpyxl.load_workbook(io.BytesIO(self.data), data_only=results)
        except Exception:  # openpyxl passes on whatever its zip and XML readers raise
            raise self.error(
                say("It is damaged, or is not a grade sheet of this course.")
            ) from None

    def error(self, reason: str) -> ValueError:
        return ValueError(
            say(
                "{path} cannot be used, and nothing was changed. {reason} To start a new sheet "
                "instead, choose another folder with --out.",
                path=self.path,
                reason=reason,
            )
        )

    def _tables(self, tab: Worksheet) -> list[Table]:
        places: dict[str, set[int]] = defaultdict(set)  # the columns in which each text stands
        for line in tab.iter_rows(values_only=True):
            for column, value in enumerate(line, start=1):
                if isinstance(value, str):
                    places[value].add(column)
        keys = [found for text in places if (found := KEY.fullmatch(text))]
        keyed = set().union(*(places[found[0]] for found in keys))
        tables: dict[str, Table] = {}
        for found in keys:
            columns, headed = places[found[0]], places.get(found["heading"], set())
            # A column was copied, or its cells were moved without the hidden one above them.
            if len(columns & headed or columns) > 1 or (
                not columns & headed and headed and (headed & keyed or _is_bare(tab, min(columns)))
            ):
                raise self.error(
                    say(
                        "In the tab “{tab}”, it is not clear which column is “{heading}”. Show "
                        "the hidden row 1: one cell there must name that column, and stand above "
                        "it.",
                        tab=tab.title,
                        heading=found["heading"],
                    )
                )
            table = tables.setdefault(found["assignment"], Table(found["assignment"], tab, {}))
            table.columns[found["key"]] = min(columns & headed or columns)
        if any("row" not in table.columns for table in tables.values()):
            raise self.error(
                say("The tab “{tab}” has lost its column of codes. Put it back.", tab=tab.title)
            )
        return list(tables.values())

    def rows(self, table: Table) -> list[tuple[str, int]]:
        """The code and the number of each row that has anything in the column of codes."""
        column = table.columns["row"]
        (cells,) = table.tab.iter_cols(column, column)
        texts = [(str(cell.value).strip(), cell.row) for cell in cells if cell.value is not None]
        return [(found[0] if (found := CODE.search(text)) else text, row) for text, row in texts]

    def value(self, table: Table, row: int, key: str) -> object:
        """A formula gives its result, or itself if no spreadsheet has worked it out yet."""
        if key not in table.columns:
            return None
        cell = table.tab.cell(row, table.columns[key])
        value = cell.value
        if cell.data_type == "f":
            if key == "total" and _only_adds_up(table, row, str(value)):
                return None
            result = self.results[table.tab.title][cell.coordinate]
            if result.value is not None or result.data_type == "str":
                value = result.value
        return (value.strip() or None) if isinstance(value, str) else value

    def reconcile(self, record: Record) -> None:
        """Make the record hold what the sheet has rows for, and no more."""
        if self.data and not self.tables and not record.submissions:
            raise self.error(say("It is not a grade sheet of this course."))
        coded = {(t.assignment, code) for t in self.tables for code, _ in self.rows(t)}
        for work in record.submissions:
            if (work.assignment, work.row) not in coded:
                self._check_row_is_gone(work, {other.row for other in record.submissions})
        known = {(w.assignment, w.row): w for w in record.submissions}
        for table in self.tables:
            for code, row in self.rows(table):
                if CODE.search(code):
                    path = str(self.value(table, row, "file") or code)
                    work = Submission(table.assignment, path, code[:8], label=path, row=code)
                    work.present = False
                    known.setdefault((table.assignment, code), work)
        record.submissions = [work for key, work in known.items() if key in coded]

    def _check_row_is_gone(self, work: Submission, codes: set[str]) -> None:
        """If it only cannot be found, its marks would be passed over."""
        signs = {work.row, work.filled_in.get("student"), work.filled_in.get("file")} - {None}
        for tab in self.book.worksheets:
            tables = [table for table in self.tables if table.tab is tab]
            others = {row for table in tables for code, row in self.rows(table) if code in codes}
            for row, values in enumerate(tab.iter_rows(values_only=True), start=1):
                if not tables and work.row in values and CODE.search(work.row):
                    raise self.error(
                        say(
                            "The tab “{tab}” has lost its hidden first row. Copy that row back "
                            "from a sheet in earlier/, or from a new sheet. If the tab is your "
                            "own, delete the code {code} from it.",
                            tab=tab.title,
                            code=work.row,
                        )
                    )
                is_ours = any(table.assignment == work.assignment for table in tables)
                if is_ours and row not in others and signs.intersection(values):
                    raise self.error(
                        say(
                            "Row {row} of the tab “{tab}” has lost its code, {code}. Type it "
                            "again in the column that has the other rows' codes.",
                            row=row,
                            tab=tab.title,
                            code=work.row,
                        )
                    )

    def typed(self, works: list[Submission]) -> dict[str, Typed]:
        """By code, whatever differs from what we filled in. `works` are of one assignment."""
        by_code = {work.row: work for work in works}
        seen: dict[tuple[str, str], tuple[object, str]] = {}
        typed: dict[str, Typed] = defaultdict(dict)
        for table in (t for t in self.tables if t.assignment == works[0].assignment):
            for code, row in self.rows(table):
                for key in table.columns.keys() - {"row", "file"} if code in by_code else ():
                    value, ours = self.value(table, row, key), by_code[code].filled_in.get(key)
                    if key in ("student", "number") and str(value or ours) == str(ours):
                        continue
                    place = say("row {row} of the tab “{tab}”", row=row, tab=table.tab.title)
                    first, first_place = seen.setdefault((code, key), (value, place))
                    if first != value:
                        raise self.error(
                            say(
                                "The submission {code} has different entries in {first_place} and "
                                "in {place}. Delete one of the rows, or its code.",
                                code=code,
                                first_place=first_place,
                                place=place,
                            )
                        )
                    if value is not None and value != ours:
                        typed[code][key] = value
        # A name that has left its own row for another's was sorted without its code.
        left = {w.filled_in.get("student") for w in works if "student" in typed.get(w.row, {})}
        left -= {w.filled_in.get("student") for w in works if "student" not in typed.get(w.row, {})}
        strays = [row["student"] for row in typed.values() if row.get("student", "") in left]
        if len(strays) > 1:
            raise self.error(
                say(
                    "The name “{name}” stands beside another student's code, as if only some "
                    "columns had been sorted. Undo that, and sort whole rows.",
                    name=strays[0],
                )
            )
        return dict(typed)

    def own_rows(self, assignment: str) -> list[tuple[Submission, Typed]]:
        """Rows with no code, but with a name and a typed mark: work that came on paper, say.

        A row of averages has formulas only, and is passed over.
        """
        found = []
        for table in (table for table in self.tables if table.assignment == assignment):
            coded = {row for _, row in self.rows(table)}
            keys = table.columns.keys() - {"row", "file"}
            marks = [table.columns[key] for key in keys - {"student", "number", "comment"}]
            for row in sorted(set(range(1, table.tab.max_row + 1)) - coded):
                typed = {k: v for k in keys if (v := self.value(table, row, k)) is not None}
                cells = (table.tab.cell(row, column) for column in marks)
                if "student" in typed and any(isinstance(c.value, int | float) for c in cells):
                    place, notes = f"{table.tab.title}!{row}", [Note("own_row")]
                    work = Submission(assignment, place, label=place, notes=notes, row=place)
                    found.append((work, typed))
        return found

    def add_rows(self, record: Record) -> bytes | None:
        """The file with a row for every submission and a column for every task, if any lack."""
        package, changed = Package(self.data) if self.data else None, False
        titles = [title.casefold() for title in self.book.sheetnames]
        for name in sorted(record.items):
            works = [work for work in record.submissions if work.assignment == name]
            works = sorted((w for w in works if w.present), key=lambda w: _name(w).casefold())
            items = record.items_of(name, current_language())
            tables = [table for table in self.tables if table.assignment == name]
            # A further tab takes a question that was added later, or whose column was deleted.
            lacking = [
                item
                for item in items
                if item.test is None and not any(f"mark {item.key}" in t.columns for t in tables)
            ]
            if works and (lacking or not tables):
                free = (name if n == 1 else f"{name[:26]} ({n})" for n in count(1))
                title = next(title for title in free if title.casefold() not in titles)
                titles.append(title.casefold())
                tables.append(_new_table(name, title, lacking if tables else items, not tables))
                new = Package(to_bytes(tables[-1].tab.parent))
                if package:
                    package.add_tab(title, new)
                package = package or new
            has: dict[str, set[str]] = defaultdict(set)
            for table in tables:
                for code, _ in self.rows(table):
                    has[code] |= table.columns.keys()
            for table in tables:
                filled = (
                    c.row for line in table.tab.iter_rows() for c in line if c.value is not None
                )
                merged = (area.max_row for area in table.tab.merged_cells.ranges)
                free_rows = count(max([*filled, *merged]) + 1)
                for work in (w for w in works if not table.columns.keys() <= has[w.row]):
                    assert package is not None
                    package.add_row(table.tab.title, next(free_rows), _new_row(work, table))
                    has[work.row] |= table.columns.keys()
                    changed = True
        return bytes(package) if package and changed else None

    def save(self, content: bytes) -> None:
        if self.path.exists():
            if self.path.read_bytes() != self.data:
                raise self.error(say("It was saved while it was being read. Grade again."))
            keep_copy(self.path)
        write_workbook(self.path, content)


def _only_adds_up(table: Table, row: int, formula: str) -> bool:
    """Whether this is the sum that a first-format sheet came with, and not the teacher's own."""
    if "file" in table.columns or not (found := ROW_SUM.fullmatch(formula)):
        return False
    parts = {c for key, c in table.columns.items() if key.startswith(("mark ", "adjustment"))}
    (cells,) = table.tab[found[1]]
    added = {c.column for c in cells if c.column in parts or (c.value and c.data_type != "s")}
    return added == parts


def _is_bare(tab: Worksheet, column: int) -> bool:
    (values,) = tab.iter_cols(column, column, values_only=True)
    return sum(value is not None for value in values) == 1


def keep_copy(path: Path) -> None:
    copies = (path.parent / "earlier" / f"{path.stem}-{n}.xlsx" for n in count(1))
    write_atomically(next(copy for copy in copies if not copy.exists()), path.read_bytes())


def write_workbook(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except PermissionError as error:
        raise PermissionError(
            say("Cannot write {path}. If it is open in Excel, close it.", path=path)
        ) from error


# ---- Which row is whose


def give_rows(new: list[Submission], old: list[Submission]) -> list[Submission]:
    """Give each new submission the row of an old one with the same content, or a row of its own.

    Returns the old ones that are left. A path only decides among files of equal content.
    """
    found = accounts(work.path for work in old + new)
    ids = {path: account.id for path, account in found.items() if account}
    pairs = [
        (work, before)
        for work in new
        for before in old
        if _same_content(work, before)
        and len({ids.get(work.path), ids.get(before.path)} - {None}) < 2
    ]
    times = Counter(id(work) for pair in pairs for work in pair)
    tests: list[Callable[[Submission, Submission], object]] = [
        lambda work, before: work.path == before.path,
        lambda work, before: work.label == before.label,
        # It was renamed, unless it has a twin. An untouched notebook could be anybody's.
        lambda work, before: (
            (work.attempted if before.digest else work.answered)
            and times[id(work)] == times[id(before)] == 1
        ),
    ]
    for test in tests:
        taken = {work.row for work in new}
        fitting = [(w, b) for w, b in pairs if not w.row and b.row not in taken and test(w, b)]
        rivals = Counter(id(work) for pair in fitting for work in pair)
        for work, before in fitting:
            if rivals[id(work)] == rivals[id(before)] == 1:
                work.row, work.filled_in = before.row, before.filled_in
    taken, codes = {work.row for work in new}, {work.row for work in old}
    for work in (work for work in new if not work.row):
        tries = (f"{work.digest[:8]}-{digest_of((work.path, n))[:3]}" for n in count())
        work.row = next(code for code in tries if code not in codes)
        codes.add(work.row)
    return [work for work in old if work.row not in taken]


def _same_content(work: Submission, before: Submission) -> bool:
    """Of a row of a first-format sheet, only the written answers are known."""
    if before.digest:
        return work.digest.startswith(before.digest)
    return bool(work.marks) and not before.notes and work.answer_digests == before.answer_digests


# ---- New tabs and rows


def _name(work: Submission) -> str:
    return str(work.filled_in.get("student", ""))


def _new_row(work: Submission, table: Table) -> dict[int, str]:
    texts = {key: str(work.filled_in.get(key, "")) for key in ("student", "number", "file")}
    # In a first-format sheet, the column of files holds the codes too.
    texts["row"] = work.row if "file" in table.columns else f"{printable(work.path)} {work.row}"
    if not CODE.search(work.row):
        texts["row"] = work.row
    return {column: texts.get(key, "") for key, column in table.columns.items()}


def _new_table(assignment: str, title: str, items: list[Item], whole: bool) -> Table:
    headings = {"student": say("Student"), "number": say("Student number"), "row": say("Code")}
    questions = [item for item in items if item.test is None]
    headings |= {f"mark {item.key}": f"{item.title} (/{item.points:g})" for item in questions}
    if whole:
        headings |= {"adjustment": say("Adjustment"), "comment": say("Your comment to the student")}
    to_fill = headings.keys() - {"student", "number", "row"}
    for item in (item for item in items if item.test is not None):
        task = f"{item.title} (/{item.points:g})"
        headings[f"mark {item.key}"] = say("Override: {task}", task=task)
    if whole:
        headings["total"] = say("Override: {task}", task=say("Total"))
    headings["file"] = say("File")

    tab = openpyxl.Workbook().active
    tab.title, columns = title, {key: column for column, key in enumerate(headings, start=1)}
    for key, column in columns.items():
        put(tab, 1, column, f"tfm-course/{assignment}/{key}/{headings[key]}")
        style = tab.column_dimensions[get_column_letter(column)]
        style.font = Font(name="Calibri", size=11)
        style.alignment = Alignment(vertical="center", wrap_text=key == "comment")
        if key in ("student", "number", "row", "file"):
            style.number_format = "@"  # or a spreadsheet would turn 007 into 7
        if key in to_fill:
            style.fill = TO_FILL
    tab.row_dimensions[1].hidden = True
    write_headings(tab, 2, [(text, WIDTHS.get(key, 14)) for key, text in headings.items()])
    for item in items:
        rule = DataValidation("decimal", formula1="0", formula2=str(item.points), allow_blank=True)
        rule.showErrorMessage = True
        rule.error = say("Type a number from 0 to {points}.", points=item.points)
        rule.add("{0}3:{0}5000".format(get_column_letter(columns[f"mark {item.key}"])))
        tab.add_data_validation(rule)
    return Table(assignment, tab, columns)


def put(tab: Worksheet, row: int, column: int, value: object) -> None:
    """Text stays text, even =1+1 or 007."""
    cell = tab.cell(row, column, printable(value) if isinstance(value, str) else value)
    if isinstance(value, str):
        cell.data_type, cell.quotePrefix = "s", True
    cell.font = Font(name="Calibri", size=11)
    cell.alignment = Alignment(vertical="top", wrap_text=True)


def write_headings(tab: Worksheet, row: int, headings: list[tuple[str, int]]) -> None:
    """Each heading comes with the width of its column."""
    for column, (text, room) in enumerate(headings, start=1):
        put(tab, row, column, text)
        cell = tab.cell(row, column)
        cell.font, cell.fill = Font(name="Calibri", size=11, bold=True), HEADING
        tab.column_dimensions[cell.column_letter].width = room
    lines = max(2 + width(text) // room for text, room in headings)
    tab.row_dimensions[row].height = 15 * lines
    tab.auto_filter.ref = f"A{row}:{get_column_letter(len(headings))}{row}"
    tab.freeze_panes = f"B{row + 1}"
    tab.page_setup.orientation = "landscape"
