"""Predictions as a file that Excel opens as it was meant."""

import csv
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ...support.atomic import write_atomically
from ...support.language import say
from ...support.rows import check_texts, refuse_table
from .table import clean

Rows = list[list[str | float]]

MAX_CELL, MAX_ROWS = 32_767, 1_048_576  # Excel's limits
# In a CSV file an apostrophe goes before what a spreadsheet would run, and before what would
# else seem to have been given one. Signs alone, such as the label +, and numbers are harmless.
FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")
HARMLESS = re.compile(r"[+\-/]+|[+-]\d+(\.\d+)?")
OUR_CSV = re.compile(rb'\xef\xbb\xbf("text","label"(,"confidence")?|text,label,confidence)\r?\n')
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_predictions(
    path: str | os.PathLike[str],
    texts: Iterable[str],
    labels: Iterable[str],
    confidence: Iterable[float] | None = None,
) -> None:
    """Write the columns text, label and, if given, confidence to a .xlsx or .csv file.

    In .xlsx every text and label is stored as text. CSV has no types: there an apostrophe goes
    before what Excel would run as a formula, and `read_labelled` takes it off again. A file
    already at `path` is replaced only by a whole new one.
    """
    file = Path(path).expanduser()
    if file.suffix.lower() not in (".csv", ".xlsx") or file.is_dir():
        raise ValueError(
            say("path must name a file that ends in .xlsx or .csv; got '{file}'.", file=file)
        )
    refuse_table(labels, "labels")
    refuse_table(confidence, "confidence")
    columns: dict[str, list[str] | list[float]] = {"text": check_texts(texts)}
    names = [] if isinstance(labels, str) else list(labels)
    if isinstance(labels, str) or not all(isinstance(label, str) for label in names):
        raise ValueError("labels must be a list of strings, such as the result of predict(texts).")
    columns["label"] = names
    if confidence is not None:
        try:
            columns["confidence"] = [round(float(value), 4) for value in confidence]
        except (TypeError, ValueError, RuntimeError):
            raise ValueError("confidence must hold one number for each text.") from None
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns must have the same length; got {lengths}.")
    rows: Rows = [list(columns), *map(list, zip(*columns.values(), strict=True))]
    _replace(file, _csv(rows) if file.suffix.lower() == ".csv" else _xlsx(rows))


def _csv(rows: Rows) -> bytes:
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)  # so that no ; or tab starts a new cell
    writer.writerows([_guard(v) if isinstance(v, str) else v for v in row] for row in rows)
    # Without the byte-order mark Excel assumes the local encoding, and garbles Chinese.
    return out.getvalue().encode("utf-8-sig", "backslashreplace")


def _guard(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) and not HARMLESS.fullmatch(cell) else cell


def unguard(cell: str) -> str:
    """A cell of a file that matches `OUR_CSV`, as it was before it was written."""
    return clean(cell[1:]) if cell.startswith("'") and FORMULA.match(cell, 1) else cell


def _xlsx(rows: Rows) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(rows) > MAX_ROWS:
        raise ValueError(
            say(
                "A sheet holds {rows:,} rows at most. Write a .csv file instead.", rows=MAX_ROWS - 1
            )
        )
    rows = [[_escape(v, n) if isinstance(v, str) else v for v in row] for n, row in enumerate(rows)]
    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    sheet.column_dimensions["A"].width = 60
    sheet.freeze_panes = "A2"
    for row in rows:
        cells = [WriteOnlyCell(sheet, value) for value in row]
        for cell in cells[:2]:
            cell.data_type, cell.number_format = "s", "@"  # text, and still text after an edit
        sheet.append(cells)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def _escape(cell: str, row: int) -> str:
    cell = NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", cell)
    if len(cell) > MAX_CELL:
        raise ValueError(
            say(
                "Row {row} of the predictions is longer than the {max_cell:,} characters that a "
                "cell can hold. Write a .csv file instead.",
                row=row,
                max_cell=MAX_CELL,
            )
        )
    return cell


def _replace(file: Path, content: bytes) -> None:
    try:
        write_atomically(file, content)
    except PermissionError as error:
        raise PermissionError(
            say(
                "Cannot write '{file}'. If it is open in Excel, close it; or choose another "
                "folder.",
                file=file,
            )
        ) from error
