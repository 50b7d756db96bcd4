"""`read_labelled` and `read_texts`: collecting the rows, and reporting what was left out."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from .columns import NUMBER, find_columns, usual_width
from .formats import read_table
from .header import fold
from .table import Column, Row, Table, Unreadable, clean

Item = TypeVar("Item")

TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计", "合計", "總計")
TOO_WIDE = "more cells than the other rows (put quotes around a text that holds the delimiter)"


def read_labelled(
    path: str | os.PathLike[str],
    *,
    text: str | int | None = None,
    label: str | int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> list[tuple[str, str]]:
    """Read (text, label) pairs from a CSV, TSV, TXT, JSON, JSON Lines or xlsx file.

    The encoding, delimiter, header and columns are found from the file. Where that is ambiguous,
    a ValueError names the argument to pass: `text`, `label` and `sheet` take a name or a number
    counted from 0. Rows that cannot be used are left out, and a warning gives their lines.
    """
    return _read(path, {"text": text, "label": label}, encoding, sheet, _pairs)


def read_texts(
    path: str | os.PathLike[str],
    *,
    text: str | int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> list[str]:
    """Read the texts of a file that needs no labels. The arguments are `read_labelled`'s.

    There is one text for each row under the header, with "" for an empty one, so that the
    predictions line up with the file. In a .txt file without tabs, each line is one text.
    """
    return _read(path, {"text": text}, encoding, sheet, _texts)


def _read(
    path: str | os.PathLike[str],
    wanted: dict[str, Column],
    encoding: str | None,
    sheet: Column,
    collect: Callable[[Table, dict[str, int]], list[Item]],
) -> list[Item]:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f'path must name a file, such as "reviews.csv"; got {path!r:.60}.')
    if not isinstance(encoding, str | None):
        raise ValueError(f'encoding must be a name, such as "gb18030"; got {encoding!r:.60}.')
    for name, value in (wanted | {"sheet": sheet}).items():
        if not (isinstance(value, str | None) or (type(value) is int and value >= 0)):
            raise ValueError(f"{name} must be a name, or a number from 0 up; got {value!r:.60}.")
    file = Path(path).expanduser()
    try:
        table = read_table(file, wanted, encoding, sheet)
        items = collect(table, find_columns(table, wanted))
    except ValueError as error:
        raise ValueError(f"Cannot read '{file.name or file}'. {error}") from error.__cause__
    for note in table.notes:
        warnings.warn(f"{file.name}: {note}", stacklevel=3)
    return items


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
    if dropped:
        count = sum(map(len, dropped.values()))
        reasons = "; ".join(f"{table.where(lines)}: {why}" for why, lines in dropped.items())
        if not pairs:
            raise ValueError(f"No row can be used ({reasons}). Check text= and label=.")
        table.notes.append(f"Dropped {count:,} of {count + len(pairs):,} rows ({reasons}).")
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
        raise ValueError(f"On {table.where(wide)} there are {TOO_WIDE}.")
    texts, empty = [], defaultdict(list)
    for row, _ in rows:
        text = row.cell(found["text"])
        if not text or isinstance(text, Unreadable):
            empty[text or "no text"].append(row.line)
        texts.append("" if isinstance(text, Unreadable) else text)
    reasons = "; ".join(f"{table.where(lines)}: {why}" for why, lines in empty.items())
    if not any(texts):
        raise ValueError(f"No row has a text ({reasons}). Check text=.")
    if empty:
        table.notes.append(f"Some rows were read as empty texts, to keep their places ({reasons}).")
    return texts


def _mend(table: Table, found: dict[str, int]) -> list[tuple[Row, bool]]:
    """Each row, and whether its cells can be trusted to be in the right columns.

    A text with an unquoted delimiter falls into several cells. They are joined again if every
    other cell then looks like the rest of its column: a known value, or a number among numbers.
    """
    width, text = usual_width(table), found["text"]
    label = found.get("label", text)
    if not table.delimiter or all(len(row.cells) <= width for row in table.rows):
        return [(row, True) for row in table.rows]
    sound = [row for row in table.rows if row.filled and len(row.cells) <= width]
    known = {c: {row.cell(c) for row in sound} for c in range(width) if c != text}
    if label == 0 and text != 0:  # a first cell is in its place however wide the row is
        known[0] |= {cell for cell, n in Counter(r.cell(0) for r in table.rows).items() if n > 1}
    numeric = {c for c in known if all(NUMBER.fullmatch(value) for value in known[c] if value)}

    def fits(cells: list[str]) -> bool:
        return all(
            cells[c] in known[c] or (c in numeric and NUMBER.fullmatch(cells[c])) for c in known
        )

    rows, mended = [], []
    for row in table.rows:
        if len(row.cells) <= width:
            rows.append((row, True))
            continue
        parts = row.raw.split(table.delimiter)
        end = len(parts) - (width - 1 - text)
        joined = [*parts[:text], table.delimiter.join(parts[text:end]), *parts[end:]]
        cells = [clean(cell) for cell in joined]
        if not any(row.cells[width:]) and row.cells[label] in known.get(label, row.cells):
            rows.append((row, True))  # it only ends in a spare delimiter
        elif len(parts) == len(row.cells) and fits(cells):
            rows.append((Row(row.line, cells), True))
            mended.append(row.line)
        else:
            rows.append((row, False))
    if mended:
        table.notes.append(
            f"There are too many cells on {table.where(mended)}. "
            f"The extra {table.delimiter!r} was taken to be part of the text."
        )
    return rows


def _note_look_alikes(table: Table, labels: Iterable[str]) -> None:
    spellings = defaultdict(list)
    for label in dict.fromkeys(labels):
        spellings[fold(label).removesuffix(".0")].append(label)
    if alike := [" and ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]:
        table.notes.append(
            f"Some labels differ only in case, width or a final .0, and were kept apart: "
            f"{'; '.join(alike[:10])}. If they mean the same, spell them the same."
        )
