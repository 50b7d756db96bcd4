"""Writing cells and files so that Excel shows what was meant."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell.cell import Cell
from openpyxl.worksheet.worksheet import Worksheet

from ...atomic import write_atomically

NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
EMPTY_SUM = re.compile(r"<f>SUM\(([A-Z]+\d+:[A-Z]+\d+)\)</f><v\s*(?:/>|></v>)")


def printable(text: str) -> str:
    return NOT_IN_XML.sub("\ufffd", text)


def put(sheet: Worksheet, row: int, column: int, value: Any) -> Cell:
    """Text stays text, even =1+1 or 007."""
    cell = sheet.cell(row, column, printable(value) if isinstance(value, str) else value)
    if isinstance(value, str):
        cell.data_type, cell.quotePrefix = "s", True
    return cell


def save(book: Workbook, path: Path) -> None:
    """The sheet that was there is kept in earlier/, with whatever formatting it had been given."""
    content = _with_sums(book)
    if path.exists():
        copies = (path.parent / "earlier" / f"{path.stem}-{n}.xlsx" for n in range(1, 10**9))
        write_atomically(next(copy for copy in copies if not copy.exists()), path.read_bytes())
    try:
        write_atomically(path, content)
    except PermissionError as error:
        raise PermissionError(f"Cannot write {path}. If it is open in Excel, close it.") from error


def _with_sums(book: Workbook) -> bytes:
    """openpyxl stores no result with a formula, so a preview or pandas would show no totals."""
    plain, out = io.BytesIO(), io.BytesIO()
    book.save(plain)
    sheets = {sheet.path.lstrip("/"): sheet for sheet in book.worksheets}
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            content = old.read(name)
            if name in sheets:
                content = _fill_sums(content.decode("utf-8"), sheets[name]).encode("utf-8")
            new.writestr(name, content)
    return out.getvalue()


def _fill_sums(xml: str, sheet: Worksheet) -> str:
    def fill(found: re.Match[str]) -> str:
        cells = [cell for row in sheet[found[1]] for cell in row]
        if any(cell.data_type == "f" for cell in cells):
            return found[0]
        total = sum(cell.value for cell in cells if isinstance(cell.value, int | float))
        return f"<f>SUM({found[1]})</f><v>{total}</v>"

    return EMPTY_SUM.sub(fill, xml)
