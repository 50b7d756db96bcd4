"""Excel's .xlsx: choosing the sheet, and turning numbers, dates and formulas into strings."""

import datetime
import io
import re
import warnings
import zipfile
from typing import TYPE_CHECKING

from ...support.language import say
from .header import find_header
from .table import Column, Row, Table, Unreadable, clean

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell

MAX_UNPACKED = 1_000_000_000
ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F)_")  # how a workbook stores control characters
MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")
UNCALCULATED = Unreadable("a formula with no stored result (open the file in Excel and save it)")


def read_workbook(data: bytes, sheet: Column, wanted: dict[str, Column]) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # openpyxl's, about styles and extensions
            sheets, hidden = _read_sheets(data) if unpacked <= MAX_UNPACKED else ({}, [])
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib, openpyxl and two XML parsers each have their own
        raise ValueError(
            say(
                "It is a damaged workbook, or another kind of zip archive. Unpack it, or save the "
                "data again as .xlsx or .csv."
            )
        ) from error
    if unpacked > MAX_UNPACKED:
        raise ValueError(
            say("It unpacks to more than 1 GB, which is the limit. Save a part of it.")
        )
    if sheet is not None:
        name = dict(enumerate(sheets)).get(sheet) if isinstance(sheet, int) else sheet
        if name not in sheets:
            raise ValueError(
                say(
                    "It has no sheet={sheet!r}. Its sheets are {sheets}.",
                    sheet=sheet,
                    sheets=list(sheets),
                )
            )
        return Table(sheets[name], "row")
    used = [name for name, rows in sheets.items() if rows and name not in hidden]
    if len(used) < 2:
        return Table(sheets[used[0]] if used else [], "row")
    headed = [name for name in used if find_header(sheets[name], wanted) is not None]
    wide = [name for name in used if sum(row.filled >= len(wanted) for row in sheets[name]) > 1]
    likely = [name for name in headed if name in wide] or wide
    if len(likely) != 1:
        raise ValueError(
            say(
                "It has several sheets: {used}. Choose one, as in sheet={first!r}.",
                used=used,
                first=used[0],
            )
        )
    note = say(
        "Of the sheets {used}, only {chosen!r} was read. Choose with sheet=.",
        used=used,
        chosen=likely[0],
    )
    return Table(sheets[likely[0]], "row", notes=[note])


def _read_sheets(data: bytes) -> tuple[dict[str, list[Row]], list[str]]:
    """The rows of each sheet, and the names of the hidden sheets."""
    from openpyxl import load_workbook

    # openpyxl gives a formula or its stored result, never both, so formulas need a second pass.
    book, results = load_workbook(io.BytesIO(data), read_only=True), None
    sheets = {}
    for page in book.worksheets:
        page.reset_dimensions()  # some programs record the wrong size, which would hide rows
        rows = [Row(n, [_cell(c) for c in cells]) for n, cells in enumerate(page.iter_rows(), 1)]
        if any(cell is UNCALCULATED for row in rows for cell in row.cells):
            results = results or load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            results[page.title].reset_dimensions()
            for row, cells in zip(rows, results[page.title].iter_rows(), strict=True):
                for column, cell in enumerate(cells):
                    if cell.value is not None or cell.data_type == "str":
                        row.cells[column] = _cell(cell)
        with page._get_source() as xml:  # in its fast mode, openpyxl passes over the merges
            _fill_merged(rows, xml.read())
        sheets[page.title] = rows if any(row.filled for row in rows) else []
    return sheets, [page.title for page in book.worksheets if page.sheet_state != "visible"]


def _fill_merged(rows: list[Row], xml: bytes) -> None:
    """A cell merged down several rows is stored in the first, and belongs to each of them."""
    from openpyxl.utils import column_index_from_string

    for letters, top, bottom in MERGE.findall(xml):
        column, merged = (
            column_index_from_string(letters.decode()) - 1,
            rows[int(top) - 1 : int(bottom)],
        )
        for row in merged[1:]:
            if row.filled:
                row.cells.extend([""] * (column + 1 - len(row.cells)))
                row.cells[column] = merged[0].cell(column)


def _cell(cell: "ReadOnlyCell") -> str:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "f":
        return UNCALCULATED
    if cell.data_type == "e":
        return Unreadable("an Excel error value, such as #N/A")
    if isinstance(value, str):
        text = ESCAPED.sub(lambda code: chr(int(code[1], 16)), value)
        return clean(text.replace("\r\n", "\n"))
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if places := re.fullmatch(r"(0+)", cell.number_format or ""):  # 1, shown as 01
            return f"{value:0{len(places[1])}.15g}"
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
