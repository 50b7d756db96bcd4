"""Taking up a grades.xlsx of the first format, in place and with no change to what is there.

Its rows have no codes, and go by their File column. A hidden tab lists what was written in them:
assignment, file, key and value. With no file, the value is a heading.
"""

import re
from collections import Counter, defaultdict
from difflib import SequenceMatcher

from openpyxl.worksheet.worksheet import Worksheet

from ...support.language import say
from .download import digest_of
from .record import Item, Mark, Note, Record, Submission
from .sheet import Sheet, Table
from .students import accounts, label_files

HIDDEN = "tfm-course"

Written = dict[str, str | float]  # by key


def take_up(sheet: Sheet, record: Record) -> bool:
    """Add its tables to `sheet`, and its rows to `record`. Returns whether any row was new."""
    known = {(work.assignment, work.row) for work in record.submissions}
    before = len(record.submissions)
    for name, (table, headings, rows) in _tables(sheet).items():
        sheet.tables.append(table)
        files = [
            file for file, _ in sheet.rows(table) if file in rows and (name, file) not in known
        ]
        works = [_submission(name, file, rows[file]) for file in dict.fromkeys(files)]
        if works:
            label_files(works)
            _hold_back_moved_marks(sheet, table, works)
            record.submissions += works
            record.items.setdefault(name, {"": _items(headings, works[0])})
    return len(record.submissions) > before


def _tables(sheet: Sheet) -> dict[str, tuple[Table, Written, dict[str, Written]]]:
    if HIDDEN not in sheet.book:
        return {}
    written: dict[str, dict[str, Written]] = defaultdict(lambda: defaultdict(dict))
    for name, file, key, value in sheet.book[HIDDEN].iter_rows(max_col=4, values_only=True):
        if name:
            written[name][file or ""][key] = value
    headings = {
        name: {key: text for key, text in rows.pop("").items() if key != text}  # not the teacher's
        for name, rows in written.items()
    }
    candidates = defaultdict(list)
    for tab in sheet.book.worksheets:
        if tab.title == HIDDEN or not written or any(table.tab is tab for table in sheet.tables):
            continue
        values = {value for line in tab.iter_rows(values_only=True) for value in line}
        share = {name: len(values & {*own.values()}) / len(own) for name, own in headings.items()}
        name = tab.title if tab.title in written else max(share, key=lambda name: share[name])
        # The tab of files that were not graded also names files, but it is narrow.
        has_files = values & written[name].keys() and tab.max_column >= len(headings[name]) - 2
        if tab.title == name or (name not in sheet.book and (share[name] > 0.5 or has_files)):
            candidates[name].append(tab)
    tables = {}
    for name, (tab, *spare) in candidates.items():
        if spare:
            raise sheet.error(
                say(
                    "The tabs “{tab}” and “{other}” both seem to hold the marks of {name}. Give "
                    "the right one the name {name}.",
                    tab=tab.title,
                    other=spare[0].title,
                    name=name,
                )
            )
        table = _table(sheet, tab, name, headings[name], written[name])
        tables[name] = table, headings[name], written[name]
    return tables


def _table(
    sheet: Sheet, tab: Worksheet, name: str, headings: Written, rows: dict[str, Written]
) -> Table:
    lines = list(tab.iter_rows(values_only=True))
    texts, wanted = set(headings.values()), list(headings.values())
    top = max(lines, key=lambda line: len(texts.intersection(line)), default=())
    files = Counter(c for line in lines for c, value in enumerate(line, start=1) if value in rows)
    columns = {key: top.index(text) + 1 for key, text in headings.items() if top.count(text) == 1}
    # A heading was renamed if just as many unknown ones stand between the same neighbours.
    for kind, a, b, c, d in SequenceMatcher(None, wanted, top).get_opcodes():
        if kind == "replace" and b - a == d - c and not texts.intersection(top[c:d]):
            columns = dict(zip(list(headings)[a:b], range(c + 1, d + 1), strict=True)) | columns
    columns.pop("notes", None)
    columns.pop("file", None)
    needed = [key for key in headings if key not in (*columns, "notes", "file")]
    if needed or not files:
        raise sheet.error(
            say(
                "In the tab “{tab}”, the column “{heading}” cannot be found. Give it that heading "
                "again, or put the column back.",
                tab=tab.title,
                heading=headings[[*needed, "file"][0]],
            )
        )
    return Table(name, tab, columns | {"row": files.most_common(1)[0][0]})


def _submission(name: str, file: str, written: Written) -> Submission:
    work = Submission(name, file, present=False, row=file)
    for key, value in written.items():
        kind, _, task = key.partition(" ")
        if kind == "mark":
            work.marks[task] = Mark(float(value))
        if kind == "answer":
            work.answer_digests[task] = str(value)
        elif kind != "notes":
            work.filled_in[key] = value
    return work


def _items(headings: Written, work: Submission) -> list[Item]:
    items = []
    for key, heading in headings.items():
        if key.startswith("mark ") and (found := re.fullmatch(r"(.*) \(/(.*)\)", str(heading))):
            test = "" if key[5:] in work.marks else None
            items.append(Item(key[5:], found[1], float(found[2]), test=test))
    return items


def _hold_back_moved_marks(sheet: Sheet, table: Table, works: list[Submission]) -> None:
    """That format handed a row on to any file that seemed to be the same student's. The copies in
    earlier/ show whose work a row stood for when each of its marks was typed."""
    copies = (sheet.path.parent / "earlier").glob("grades-*.xlsx")
    history = []
    for path in sorted(copies, key=lambda path: (len(path.name), path.name), reverse=True):
        try:
            copy = Sheet(path)
            then, _, rows = _tables(copy)[table.assignment]
        except (ValueError, KeyError):
            continue
        state = [
            (_submission("", file, rows[file]), {k: copy.value(then, n, k) for k in then.columns})
            for file, n in copy.rows(then)
            if file in rows
        ]
        label_files([work for work, _ in state])
        history.append(state)
    numbers = dict(sheet.rows(table))
    for work in works:
        row = numbers[work.row]
        typed = {key: sheet.value(table, row, key) for key in table.columns.keys() - {"row"}}
        typed = {k: v for k, v in typed.items() if v not in (None, work.filled_in.get(k))}
        typed.pop("student", None)
        origin, last = None, work
        for state in history:
            student = last.filled_in.get("student")
            same = [s for s in state if s[0].path == last.path]
            same += [s for s in state if s[0].filled_in.get("student") == student]
            if not same:
                break
            last, values = same[0]
            typed = {k: v for k, v in typed.items() if values.get(k) == v != last.filled_in.get(k)}
            if typed and not _same_author(work, last):
                origin = last.path
        line = " ".join(str(cell.value) for cell in table.tab[row])
        flagged = any(flag in line for flag in ("has changed since you marked", "有了改动"))
        if origin or (flagged and not history):
            work.notes = [Note("moved", origin or "?")]


def _same_author(one: Submission, other: Submission) -> bool:
    """The same file, the same id on a platform, or the same written answers."""
    if one.path == other.path or one.label == other.label:
        return True
    first, second = accounts([one.path, other.path]).values()
    answered = any(digest != digest_of([]) for digest in one.answer_digests.values())
    same_id = bool(first and first == second and first.certain)
    return same_id or (answered and one.answer_digests == other.answer_digests)
