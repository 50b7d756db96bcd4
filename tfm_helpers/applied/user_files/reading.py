"""`read_labelled` and `read_texts`: choosing the format, and collecting the rows."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median_low
from typing import TypeVar

from ...support.language import say
from .columns import NUMBER, find_columns, usual_width
from .delimited import read_delimited
from .header import fold
from .json_rows import read_json
from .opening import opened, to_text
from .table import Column, Row, Table, Unreadable, clean
from .workbook import read_workbook
from .writing import OUR_CSV, unguard

Item = TypeVar("Item")

JSON_START = re.compile(r'\s*(\{\s*"|\[\s*(\{\s*"|\[\s*["\d]|"[^"\n]*"\s*[,\]]))')
MARKUP_START = re.compile(r"\s*<(\?xml|!doctype html|html[ >]|table[ >])", re.IGNORECASE)
TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计", "合計", "總計")
TOO_WIDE = "more cells than the other rows (put quotes around a text that holds the delimiter)"


def read_labelled(
    path: str | os.PathLike[str],
    *,
    text: str | int | None = None,
    label: str | int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    delimiter: str | None = None,
) -> list[tuple[str, str]]:
    """Read (text, label) pairs from a CSV, TSV, TXT, JSON, JSON Lines or xlsx file.

    The encoding, delimiter, header and columns are found from the file. Where that is ambiguous,
    a ValueError names the argument to pass: `text`, `label` and `sheet` take a name or a number
    counted from 0, and `delimiter` any string. Rows that cannot be used are left out, and a
    warning gives their lines.
    """
    return _read(path, {"text": text, "label": label}, encoding, sheet, delimiter, _pairs)


def read_texts(
    path: str | os.PathLike[str],
    *,
    text: str | int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    delimiter: str | None = None,
) -> list[str]:
    """Read the texts of a file that needs no labels. The arguments are `read_labelled`'s.

    There is one text for each row under the header, with "" for an empty one, so that the
    predictions line up with the file. In a .txt file without tabs, each line is one text.
    """
    return _read(path, {"text": text}, encoding, sheet, delimiter, _texts)


def _read(
    path: str | os.PathLike[str],
    wanted: dict[str, Column],
    encoding: str | None,
    sheet: Column,
    delimiter: str | None,
    collect: Callable[[Table, dict[str, int]], list[Item]],
) -> list[Item]:
    check_columns(wanted)
    with opened(path) as (file, data):
        table = read_table(file, data, wanted, encoding, sheet, delimiter)
        items = collect(table, find_columns(table, wanted))
    for note in table.notes:
        warnings.warn(f"{file.name}: {note}", stacklevel=3)
    return items


def check_columns(wanted: dict[str, Column]) -> None:
    for name, value in wanted.items():
        if not (isinstance(value, str | None) or (type(value) is int and value >= 0)):
            raise ValueError(f"{name} must be a name, or a number from 0 up; got {value!r:.60}.")


def read_table(
    file: Path,
    data: bytes,
    wanted: dict[str, Column],
    encoding: str | None,
    sheet: Column,
    delimiter: str | None,
) -> Table:
    usable = isinstance(delimiter, str) and re.fullmatch('[^"\r\n]+', delimiter)
    if delimiter is not None and not usable:
        raise ValueError(
            'delimiter must be a string such as "_!_", with no quote or line break in it; '
            f"got {delimiter!r:.60}."
        )
    check_columns({"sheet": sheet})
    if data.startswith(b"PK\x03\x04"):  # the contents decide, because file names often lie
        table = read_workbook(data, sheet, wanted)
    elif sheet is not None:
        raise ValueError(say("It is not a workbook, so it has no sheets. Leave out sheet=."))
    else:
        table = _text_table(to_text(data, encoding), file.suffix.lower(), wanted, delimiter)
    if OUR_CSV.match(data):
        table.rows = [row._replace(cells=list(map(unguard, row.cells))) for row in table.rows]
    return table


def _text_table(text: str, suffix: str, wanted: dict[str, Column], delimiter: str | None) -> Table:
    if delimiter is None:
        if MARKUP_START.match(text):
            raise ValueError(
                say("It is a web page or XML, not a table. Save the data as .csv or .xlsx.")
            )
        tabbed = "\t" in text.partition("\n")[0].strip()
        if suffix in (".json", ".jsonl", ".ndjson") or (JSON_START.match(text) and not tabbed):
            return read_json(text)
    return read_delimited(text, suffix, wanted, delimiter)


def _pairs(table: Table, found: dict[str, int]) -> list[tuple[str, str]]:
    pairs, dropped = [], defaultdict(list)
    names = [fold(name) for name in table.names or ()]
    total = _total_line(table, found["label"])
    for row, sound in _mend(table, found):
        if not row.filled:
            continue
        text, label = row.cell(found["text"]), row.cell(found["label"])
        if not sound:
            reason = TOO_WIDE
        elif isinstance(text, Unreadable) or isinstance(label, Unreadable):
            reason = text if isinstance(text, Unreadable) else label
        elif not (text and label):
            reason = "no label" if text else "no text"
        elif fold(label) in names and [fold(cell) for cell in row.cells] == names:
            reason = "the header again"
        elif row.line == total:
            reason = "a row of totals"
        else:
            pairs.append((text, label))
            continue
        dropped[reason].append(row.line)
    if dropped and not pairs:
        reasons = table.reasons(dropped)
        raise ValueError(
            say("No row can be used ({reasons}). Check text= and label=.", reasons=reasons)
        )
    table.note_dropped(dropped, kept=len(pairs))
    _note_look_alikes(table, (label for _, label in pairs))
    return pairs


def _total_line(table: Table, label: int) -> int | None:
    """A last row that starts with "Total" and has a label of its own is a sum, not a text."""
    *rest, last = (row for row in table.rows if row.filled)
    summed = fold(next(filter(None, last.cells))).rstrip(":") in TOTALS
    return last.line if summed and all(r.cell(label) != last.cell(label) for r in rest) else None


def _texts(table: Table, found: dict[str, int]) -> list[str]:
    rows = _mend(table, found)
    while not rows[-1][0].filled:
        rows.pop()
    if wide := [row.line for row, sound in rows if not sound]:
        raise ValueError(
            say("On {where} there are {too_wide}.", where=table.where(wide), too_wide=say(TOO_WIDE))
        )
    texts = []
    empty: dict[str, list[int]] = defaultdict(list)
    for row, _ in rows:
        text = row.cell(found["text"])
        if row.cells == table.names and row.filled > 1:
            text = Unreadable("the header again")
        if not text or isinstance(text, Unreadable):
            empty[text or "no text"].append(row.line)
        texts.append("" if isinstance(text, Unreadable) else text)
    reasons = table.reasons(empty)
    if not any(texts):
        raise ValueError(say("No row has a text ({reasons}). Check text=.", reasons=reasons))
    if empty:
        table.notes.append(
            say(
                "Some rows were read as empty texts, to keep their places ({reasons}).",
                reasons=reasons,
            )
        )
    return texts


def _mend(table: Table, found: dict[str, int]) -> list[tuple[Row, bool]]:
    """Each row, and whether its cells can be trusted to be in the right columns.

    A text with an unquoted delimiter falls into several cells. They are joined again if every
    other cell then looks like the rest of its column: a known value, or a number among numbers.
    """
    width, text, names = usual_width(table), found["text"], Row(0, table.names or [])
    label, sample = found.get("label", text), table.sample()
    # A spreadsheet pads every row to the widest, so a column with no name may only hold spills.
    while width - 1 > max(text, label) and not names.cell(width - 1):
        if 2 * sum(bool(row.cell(width - 1)) for row in sample) > len(sample):
            break
        width -= 1
    if table.delimiter == "," and text + 1 < width:
        _note_cut_texts(table, text, width)
    if all(len(row.cells) <= width for row in table.rows):
        return [(row, True) for row in table.rows]
    widths = Counter(len(row.cells) for row in sample if not any(row.cells[width:]))
    padded = max([width, *(size for size, _ in widths.most_common(1))])
    sound = [row for row in table.rows if len(row.cells) <= padded and not any(row.cells[width:])]
    known = {c: {row.cell(c) for row in sound if row.filled} for c in range(width) if c != text}
    if label == 0 and text != 0:  # a first cell is in its place however wide the row is
        known[0] |= {cell for cell, n in Counter(r.cell(0) for r in table.rows).items() if n > 1}
    numeric = {c for c in known if all(NUMBER.fullmatch(value) for value in known[c] if value)}

    def fits(cells: list[str]) -> bool:
        return table.delimiter == " " or all(
            cells[c] in known[c] or (c in numeric and NUMBER.fullmatch(cells[c])) for c in known
        )

    rows, mended, beyond = [], [], []
    for row in table.rows:
        in_place = row.cell(label) in known.get(label, [row.cell(label)])
        if not any(row.cells[width:]) and (len(row.cells) <= padded or in_place):
            rows.append((row, True))
        elif table.delimiter and fits(cells := _rejoin(row, table.delimiter, text, width, padded)):
            rows.append((Row(row.line, cells), True))
            mended.append(row.line)
        elif not table.delimiter or (len(row.cells) <= padded and label != text and in_place):
            rows.append((row, True))
            beyond.append(row.line)
        else:
            rows.append((row, False))
    if mended and table.delimiter != " ":
        table.notes.append(
            say(
                "There are too many cells on {where}. The extra {delimiter!r} was taken to be "
                "part of the text.",
                where=table.where(mended),
                delimiter=table.delimiter,
            )
        )
    if beyond:
        table.notes.append(
            say(
                "On {where}, cells to the right of the table were not read. Check that they are "
                "not the rest of a text.",
                where=table.where(beyond),
            )
        )
    return rows


def _note_cut_texts(table: Table, text: int, width: int) -> None:
    """If a row lacks its last cell, a comma in its text leaves it no wider than the header.

    It shows in a space after the comma, or in a row that is wider than most.
    """
    usual = median_low(len(row.cells) for row in table.sample())
    known = {row.cell(text + 1) for row in table.rows if len(row.cells) <= usual}

    def seems_cut(row: Row) -> bool:
        start, end = row.cell(text), row.cell(text + 1)
        wider = len(row.cells) > usual and end not in known and f"{start},{end}" in row.raw
        return bool(end) and len(row.cells) <= width and (wider or f"{start}, {end}" in row.raw)

    cut = [row.line for row in table.rows if seems_cut(row)]
    if 0 < 4 * len(cut) < len(table.rows):
        table.notes.append(
            say(
                "The text on {where} may have been cut at a comma, with its end in the next "
                "column. If so, put quotes around it.",
                where=table.where(cut),
            )
        )


def _rejoin(row: Row, delimiter: str, text: int, width: int, padded: int) -> list[str]:
    """The row as `width` cells, with all that is spare in the text."""
    parts = row.raw.split(delimiter)
    ends_in_text = text + 1 == width == padded  # so a final delimiter is the text's own
    while len(parts) > width + 1 and not parts[-1].strip() and not ends_in_text:
        parts.pop()
    end = len(parts) - (width - 1 - text)
    return [clean(c) for c in (*parts[:text], delimiter.join(parts[text:end]), *parts[end:])]


def _note_look_alikes(table: Table, labels: Iterable[str]) -> None:
    spellings = defaultdict(list)
    for label in dict.fromkeys(labels):
        spellings[fold(label).removesuffix(".0")].append(label)
    if alike := [
        say(" and ").join(map(repr, group)) for group in spellings.values() if len(group) > 1
    ]:
        table.notes.append(
            say(
                "Some labels differ only in case, width or a final .0, and were kept apart: "
                "{labels}. If they mean the same, spell them the same.",
                labels="; ".join(alike[:10]),
            )
        )
