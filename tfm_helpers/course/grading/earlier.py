"""What the teacher typed into the grade sheet of an earlier run.

A hidden sheet records what that run wrote. Whatever differs from it is the teacher's, wherever
sorting or a new column has moved it.
"""

import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl import Workbook

RECORD = "tfm-course"  # its rows: sheet, file, key, value. With no file, the value is a heading.
OURS = ("file", "total", "notes")  # columns that are written afresh


class Typed(NamedTuple):
    value: Any
    formula: str | None = None
    origin: str = ""  # the cell in which the formula stood


@dataclass
class Row:
    """Both tables go by the key of a column. The key of the teacher's own column is its heading."""

    written: dict[str, Any] = field(default_factory=dict)
    typed: dict[str, Typed] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Any:
        return self.typed[key].value if key in self.typed else self.written.get(key)


def open_book(path: Path, values: bool = False) -> Workbook:
    if not path.exists():
        book = Workbook()
        book.active.title = RECORD
        return book
    try:
        book = openpyxl.load_workbook(path, data_only=values)
        book[RECORD]
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError):
        raise ValueError(
            f"{path} is damaged, or is not a grade sheet of this course. It was left as it is. "
            "Move it away, or choose another folder with --out."
        ) from None
    return book


def read_rows(book: Workbook, values: Workbook, name: str) -> tuple[list[Row], dict[str, str]]:
    """The rows of one assignment's sheet, and its headings by key."""
    if name not in book:
        return [], {}
    record: dict[str | None, dict[str, Any]] = defaultdict(dict)
    for sheet, file, key, value in book[RECORD].iter_rows(max_col=4, values_only=True):
        if sheet == name:
            record[file][key] = value
    key_of = {heading: key for key, heading in record.pop(None, {}).items()}
    by_student = {written.get("student"): written for written in record.values()}
    lines = list(book[name].iter_rows())
    # The teacher may have put a title above the table.
    top = next((n for n, line in enumerate(lines) if any(c.value in key_of for c in line)), 0)
    headings = [str(c.value or f"({c.column_letter})") for c in lines[top]] if lines else []
    keys: list[str] = []
    for heading in headings:
        key = key_of.get(heading, heading)
        keys.append(f"{heading} ({len(keys) + 1})" if key in keys else key)
    rows = []
    for line in lines[top + 1 :]:
        cells = {key: cell for key, cell in zip(keys, line, strict=True) if cell.value is not None}
        file, student = (cells[key].value if key in cells else None for key in ("file", "student"))
        row = Row(dict(record.get(file) or by_student.get(student) or {}))
        for key, cell in cells.items():
            if key not in OURS and cell.value != row.written.get(key):
                formula = cell.value if cell.data_type == "f" else None
                row.typed[key] = Typed(
                    values[name][cell.coordinate].value, formula, cell.coordinate
                )
        if cells:
            rows.append(row)
    known = {key: heading for heading, key in key_of.items()}
    return rows, {key: known.get(key, key) for key in keys}
