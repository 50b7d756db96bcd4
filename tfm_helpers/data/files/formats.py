"""From a path to a Table. The contents decide the format, because file names often lie."""

import re
from pathlib import Path

from .decoding import NOT_TEXT, decode
from .delimited import read_delimited
from .json_rows import read_json
from .table import Column, Table
from .workbook import read_workbook

MAX_BYTES = 200_000_000
OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "It is an old .xls workbook, or has a password. Save it as plain .xlsx.",
    b"\x1f\x8b": "It is compressed with gzip. Unpack it first.",
    b"%PDF-": NOT_TEXT,
    b"{\\rtf": "It is rich text. Save it as plain text.",
}
JSON_START = re.compile(r'\s*(\{\s*"|\[\s*(\{\s*"|\[\s*["\d]|"[^"\n]*"\s*[,\]]))')
MARKUP_START = re.compile(r"\s*<(\?xml|!doctype html|html[ >]|table[ >])", re.IGNORECASE)


def read_table(path: Path, wanted: dict[str, Column], encoding: str | None, sheet: Column) -> Table:
    """`wanted` maps "text", and "label" if one is needed, to the column that the user named."""
    data, suffix = _read_bytes(path), path.suffix.lower()
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, sheet, wanted)
    for start, advice in OTHER_FORMATS.items():
        if data.startswith(start):
            raise ValueError(advice)
    if sheet is not None:
        raise ValueError("It is not a workbook, so it has no sheets. Leave out sheet=.")
    text, notes = decode(data, encoding)
    if MARKUP_START.match(text):
        raise ValueError("It is a web page or XML, not a table. Save the data as .csv or .xlsx.")
    tabbed = "\t" in text.partition("\n")[0].strip()
    if suffix in (".json", ".jsonl", ".ndjson") or (JSON_START.match(text) and not tabbed):
        table = read_json(text)
    else:
        table = read_delimited(text, suffix, wanted)
    table.notes += notes
    return table


def _read_bytes(path: Path) -> bytes:
    if not path.exists():
        raise FileNotFoundError(
            f"There is no file '{path}'. A relative path starts from '{Path.cwd()}'."
        )
    if not path.is_file():
        raise ValueError("It is a folder, or something else that is not a file. Name one file.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(
            f"It has {size:,} bytes, and the limit is {MAX_BYTES // 10**6} MB. "
            "Save a random sample of its rows, or only the text and label columns."
        )
    return path.read_bytes()
