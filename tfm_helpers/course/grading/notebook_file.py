"""Reading the cells of a returned notebook, which need be neither valid nor whole."""

import json
import re
from typing import Any, NamedTuple

from ...data.files.decoding import decode

CELLS = re.compile(r'"cells"\s*:\s*\[')
CELL_START = re.compile(r'\{\s*"(?:attachments|cell_type|id|metadata|source)"')


class Cell(NamedTuple):
    """Outputs are left out: nothing that a student's own run showed is believed."""

    kind: str
    text: str
    keys: tuple[str, ...] = ()  # its grade_id and its id, either of which an editor may drop
    points: float | None = None
    images: tuple[str, ...] = ()  # pasted pictures, as data: addresses


def read_cells(data: bytes) -> tuple[list[Cell], bool]:
    """The cells, if any, and whether the file was whole."""
    # A Word file is a zip, which starts with PK. UTF-16 has zeros between the letters.
    if data.startswith(b"PK") or b'"cells"' not in data.replace(b"\0", b""):
        return [], False
    try:
        text = decode(data, None)[0]
    except ValueError:  # cut in the middle of a character
        text = data.decode("utf-8", "replace")
    try:
        found, whole = list(json.loads(text, strict=False)["cells"]), True
    except (ValueError, KeyError, TypeError, RecursionError):
        found, whole = _salvage(text), False
    return [_cell(cell) for cell in found if isinstance(cell, dict) and "source" in cell], whole


def _salvage(text: str) -> list[Any]:
    """Every cell that is still valid JSON on its own."""
    cells, reader = [], json.JSONDecoder(strict=False)
    position = opening.end() if (opening := CELLS.search(text)) else len(text)
    while start := CELL_START.search(text, position):
        try:
            cell, position = reader.raw_decode(text, start.start())
            cells.append(cell)
        except (ValueError, RecursionError):
            position = start.end()
    return cells


def _cell(cell: dict[str, Any]) -> Cell:
    metadata = _table(cell.get("metadata"))
    marks = _table(metadata.get("nbgrader"))
    keys = [key for key in (marks.get("grade_id"), cell.get("id")) if isinstance(key, str)]
    images = [
        f"data:{kind};base64,{_text(content)}"
        for attachment in _table(cell.get("attachments")).values()
        for kind, content in _table(attachment).items()
        if kind in ("image/png", "image/jpeg")
    ]
    points = marks.get("points") if marks.get("grade") else None
    kind = _text(cell.get("cell_type")).strip().lower()
    return Cell(kind, _text(cell["source"]), tuple(keys), points, tuple(images))


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    lines = value if isinstance(value, list) else [value]
    text = "".join(line for line in lines if isinstance(line, str))
    return text.encode("utf-8", "replace").decode("utf-8").replace("\r\n", "\n")
